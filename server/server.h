// A whole server: its store, its service and its fronts.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/service/service.h"
#include "server/transport/front.h"

namespace steelyard::server {

// An empty string leaves a thing out.
struct ServerOptions {
  std::string listen = "127.0.0.1:7411";
  std::string http = {};
  std::string data_dir = {};
  ServiceOptions service = {};

  std::string tls_certificate = {};
  std::string tls_key = {};
  std::string tokens = {};
  // An address that other machines can reach needs TLS and tokens, unless these waive them.
  // Without tokens, `no_tokens` also lets in this machine's other accounts.
  bool no_tls = false;
  bool no_tokens = false;
};

class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);

  // Saves the runs, gives calls under way a moment to end, and cancels the rest.
  ~Server();

  // With the ports that were taken. The second is a URL, or empty.
  std::string address() const { return address_.Text(); }
  std::string http_url() const;

 private:
  Server(std::unique_ptr<Store> store, const ServiceOptions& options)
      : service_(std::move(store), options), backend_{.service = service_} {}

  Service service_;
  Backend backend_;
  Address address_;
  std::optional<Address> http_address_;
  // HTTP stops last, so that probes see the server stopping.
  std::unique_ptr<Front> http_;
  std::unique_ptr<Front> grpc_;
};

}  // namespace steelyard::server
