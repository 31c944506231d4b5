#include "server/system/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "core/base/text.h"
#include "server/system/descriptor.h"

namespace steelyard::server {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  if (text.starts_with("unix:")) {
    text.remove_prefix(text.starts_with("unix:///") ? 7 : 5);
    if (text.empty() || text.size() >= sizeof(sockaddr_un::sun_path)) {
      return BadInput("a socket's path must have 1 to ", sizeof(sockaddr_un::sun_path) - 1,
                      " bytes");
    }
    return Address{.path = std::string(text)};
  }
  const size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  // A name with two addresses would let two servers have one each.
  Address address = {.host = std::string(host.empty() || host == "localhost" ? "127.0.0.1" : host)};
  if (!absl::SimpleAtoi(ToAbsl(text.substr(colon + 1)), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return BadInput(Quoted(text), " is not an address: expected HOST:PORT or unix:PATH");
  }
  return address;
}

bool Address::is_local() const {
  in_addr four = {};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  return is_unix() || host == "::1";
}

std::string Address::Text() const {
  if (is_unix()) return "unix:" + path;
  return Cat(host.find(':') == std::string::npos ? host : "[" + host + "]", ":", port);
}

absl::Status CheckSocketIsFree(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return absl::OkStatus();
  if (!std::filesystem::is_socket(path, error)) return BadInput(path, " is not a socket");
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(probe.number(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(Cat("another server is listening on unix:", path));
}

}  // namespace steelyard::server
