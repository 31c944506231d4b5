#include "client/cpp/connection.h"

#include <arpa/inet.h>

#include <algorithm>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cpp/files.h"
#include "client/cpp/retry.h"
#include "client/cpp/version.h"
#include "core/base/status.h"

namespace steelyard::client {
namespace {

using std::chrono::milliseconds;

// A mistyped address should not take a minute to fail.
constexpr milliseconds kFirstPatience(2'000);
constexpr milliseconds kFirstDeadline(20'000);

bool IsLocal(const std::string& address) {
  if (address.starts_with("unix:")) return true;
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr numeric;
  if (inet_pton(AF_INET, host.c_str(), &numeric) == 1) return ntohl(numeric.s_addr) >> 24 == 127;
  return host == "[::1]" || absl::EqualsIgnoreCase(host, "localhost");
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ConnectOptions& options) {
  const bool plain = options.insecure || options.address.starts_with("unix:") ||
                     (IsLocal(options.address) && options.tls_roots.empty());
  if (plain) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions tls;
  if (!options.tls_roots.empty()) {
    ASSIGN_OR_RETURN(tls.pem_root_certs, ReadSmallFile(options.tls_roots));
  }
  return grpc::SslCredentials(tls);
}

grpc::ChannelArguments ChannelArguments(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1'000);
  // Retry() does this, and gRPC's own layer would cost time in every call.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // The summary of a model with thousands of parameters is one message.
  arguments.SetMaxReceiveMessageSize(-1);
  if (IsLocal(address)) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  } else {
    // Notices a machine that vanishes in the middle of a long, silent call.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return arguments;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const ConnectOptions& given) {
  auto connection = std::make_shared<Connection>();
  ConnectOptions& options = connection->options_ = WithEnvironment(given);
  if (options.address.empty()) {
    ASSIGN_OR_RETURN(connection->private_server_, PrivateServer::Start(options));
    options.address = connection->private_server_->address();
    options.token.clear();
  }
  // gRPC aborts the process on such a header.
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return BadInput("the token holds a space, a line break or a character that is not ASCII");
  }
  ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  connection->channel_ =
      grpc::CreateCustomChannel(options.address, credentials, ChannelArguments(options.address));
  connection->stub_ = v1::Steelyard::NewStub(connection->channel_);

  const milliseconds patience =
      std::exchange(options.patience, std::min(options.patience, kFirstPatience));
  v1::ServerInfo info;
  RETURN_IF_ERROR(connection->Retry([&info](Stub& stub, grpc::ClientContext& context) {
    context.set_deadline(std::chrono::system_clock::now() + kFirstDeadline);
    const absl::Status status = FromGrpc(stub.GetServerInfo(&context, {}, &info));
    return absl::IsDeadlineExceeded(status) ? absl::UnavailableError("it is silent") : status;
  }));
  const std::string server =
      connection->is_private() ? FindServerProgram(options) : connection->ServerName();
  RETURN_IF_ERROR(CheckVersions(info, server));
  options.patience = patience;
  return connection;
}

absl::Status Connection::Retry(
    const std::function<absl::Status(Stub&, grpc::ClientContext&)>& attempt) const {
  std::chrono::steady_clock::time_point deadline;
  for (int retries = 0;; ++retries) {
    grpc::ClientContext context;
    if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
    absl::Status status = attempt(*stub_, context);
    if (!absl::IsUnavailable(status)) return status;
    const auto now = std::chrono::steady_clock::now();
    if (retries == 0) deadline = now + options_.patience;
    const std::optional<milliseconds> pause = PauseBeforeRetry(status, is_private(), retries);
    if (!pause || now >= deadline) return Lost(status.code(), status);
    std::this_thread::sleep_for(*pause);
  }
}

absl::Status Connection::FromGrpc(const grpc::Status& status) {
  const absl::Status same(static_cast<absl::StatusCode>(status.error_code()),
                          status.error_message());
  return IsTransient(same) ? absl::UnavailableError(same.message()) : same;
}

std::string Connection::ServerName() const {
  return is_private() ? "the private server" : "the server at " + address();
}

absl::Status Connection::Lost(absl::StatusCode code, const absl::Status& cause) const {
  return {code, Cat(ServerName(), " is not available: ", cause.message())};
}

}  // namespace steelyard::client
