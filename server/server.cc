#include "server/server.h"

#include <utility>

namespace steelyard::server {
namespace {

absl::StatusOr<Address> GuardedAddress(const std::string& text, const ServerOptions& options) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  const bool lacks_tls = options.tls_certificate.empty() && !options.no_tls;
  const bool lacks_tokens = options.tokens.empty() && !options.no_tokens;
  if (address.is_local() || !(lacks_tls || lacks_tokens)) return address;
  return BadInput("other machines can reach ", address.Text(), ", so it needs ",
                  lacks_tls ? "--tls-cert and --tls-key (or --no-tls)" : "",
                  lacks_tls && lacks_tokens ? ", and " : "",
                  lacks_tokens ? "--tokens (or --no-tokens)" : "");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  // Whatever is wrong with the options is found before the store is touched.
  ASSIGN_OR_RETURN(const Address address, GuardedAddress(options.listen, options));
  std::optional<Address> http_address;
  if (!options.http.empty()) {
    ASSIGN_OR_RETURN(http_address, GuardedAddress(options.http, options));
  }
  if (options.tls_certificate.empty() != options.tls_key.empty()) {
    return BadInput("--tls-cert and --tls-key go together");
  }
  std::optional<Tls> tls;
  if (!options.tls_key.empty()) {
    ASSIGN_OR_RETURN(tls, LoadTls(options.tls_certificate, options.tls_key));
  }
  Access access(options.no_tokens ? Access::kEveryAccount : Access::kOwnerOnly);
  if (!options.tokens.empty()) {
    ASSIGN_OR_RETURN(access, LoadTokens(options.tokens));
  }

  ASSIGN_OR_RETURN(auto store, Store::Open(options.data_dir));
  std::unique_ptr<Server> server(new Server(std::move(store), options.service));
  Backend& backend = server->backend_;
  backend.access = std::move(access);
  backend.tls = std::move(tls);
  RETURN_IF_ERROR(server->service_.Recover());

  server->address_ = address;
  ASSIGN_OR_RETURN(server->grpc_, ServeGrpc(backend, server->address_));
  if (http_address) {
    ASSIGN_OR_RETURN(server->http_, ServeHttp(backend, *http_address));
    server->http_address_ = http_address;
  }
  if (server->service_.runs().CountActive() == 0) server->service_.budget().NoteIdleSize();
  backend.ready = true;
  return server;
}

Server::~Server() {
  backend_.ready = false;
  // First, since this is what ends the calls that watch runs.
  service_.runs().Suspend();
}

std::string Server::http_url() const {
  if (!http_address_) return "";
  return Cat(backend_.tls ? "https://" : "http://", http_address_->Text());
}

}  // namespace steelyard::server
