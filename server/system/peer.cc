#include "server/system/peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "server/system/descriptor.h"

namespace steelyard::server {
namespace {

// See sock_diag(7).
std::optional<uid_t> OwnerOfSocket(const Address& from, const Address& to) {
  thread_local Descriptor kernel;
  if (!kernel.is_open()) {
    kernel = Descriptor(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  }
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request = {};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  const uint8_t family = from.host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  request.query.sdiag_family = family;
  request.query.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.query.id;
  id.idiag_sport = htons(from.port);
  id.idiag_dport = htons(to.port);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } reply = {};
  const bool answered = inet_pton(family, from.host.c_str(), id.idiag_src) == 1 &&
                        inet_pton(family, to.host.c_str(), id.idiag_dst) == 1 &&
                        send(kernel.number(), &request, sizeof request, 0) == sizeof request &&
                        recv(kernel.number(), &reply, sizeof reply, 0) == sizeof reply &&
                        reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // Failing a connection, the kernel describes a socket that listens on the same port. And one
  // that its program has closed has no inode, and may be said to belong to root.
  if (!answered || reply.socket.id.idiag_dport != id.idiag_dport || reply.socket.idiag_inode == 0) {
    return std::nullopt;
  }
  return reply.socket.idiag_uid;
}

}  // namespace

absl::Status CheckSameAccount(const Address& client, const Address& server) {
  const std::optional<uid_t> account = OwnerOfSocket(client, server);
  if (account == geteuid()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("this server admits only the account that runs it",
          account ? "" : ", and the system does not say whose this connection is",
          ". To let others in, start it with --tokens FILE, or with --no-tokens"));
}

}  // namespace steelyard::server
