#include <httplib.h>
#include <sys/socket.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "core/base/text.h"
#include "server/system/errors.h"
#include "server/transport/front.h"
#include "server/transport/umbridge.h"

namespace steelyard::server {
namespace {

constexpr size_t kHttpThreads = 16;
// Being served, or waiting for a thread. As many again may wait in the kernel.
constexpr int kMostConnections = 256;
constexpr size_t kLargestBody = 4 << 20;
// httplib compresses a bare application/json, which takes longer than sending one number.
constexpr const char* kJson = "application/json; charset=utf-8";

// httplib's own queue has no bound. This one stops accepting while it is full.
class BoundedTasks : public httplib::TaskQueue {
 public:
  // Void or bool, by the version of httplib.
  using Accepted = decltype(std::declval<httplib::TaskQueue>().enqueue({}));

  Accepted enqueue(std::function<void()> connection) override {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return connections_ < kMostConnections; });
    ++connections_;
    return threads_.enqueue([this, connection = std::move(connection)] {
      connection();
      const std::scoped_lock ended(mutex_);
      --connections_;
      room_.notify_one();
    });
  }

  void shutdown() override { threads_.shutdown(); }

 private:
  std::mutex mutex_;
  std::condition_variable room_;
  int connections_ = 0;
  httplib::ThreadPool threads_{kHttpThreads};
};

// httplib's own limit does not hold for a body that is chunked or compressed.
absl::StatusOr<std::string> ReadBody(const httplib::Request& request,
                                     const httplib::ContentReader& read) {
  if (request.is_multipart_form_data()) return BadInput("the body is not a JSON object");
  std::string body;
  const bool whole = read([&](const char* data, size_t size) {
    return body.append(data, size).size() <= kLargestBody;
  });
  if (body.size() > kLargestBody)
    return OverLimit("a request may have ", FormatBytes(kLargestBody));
  if (!whole) return BadInput("the request ended early");
  return body;
}

class HttpFront : public Front {
 public:
  explicit HttpFront(Backend& backend)
      : backend_(backend),
        server_(backend.tls
                    ? std::make_unique<httplib::SSLServer>(backend.tls->certificate_path.c_str(),
                                                           backend.tls->key_path.c_str())
                    : std::make_unique<httplib::Server>()) {}

  ~HttpFront() override {
    stop_.request_stop();
    // stop() is lost on a server that has yet to start.
    while (listener_.joinable() && !server_->is_running() && !ended_) std::this_thread::yield();
    server_->stop();
  }

  absl::Status Start(Address& address) {
    if (address.is_unix()) return BadInput("--http needs HOST:PORT");
    trusts_host_ = address.is_local() && !backend_.access.needs_token();
    AddRoutes();
    server_->new_task_queue = [] { return new BoundedTasks; };
    server_->set_tcp_nodelay(true).set_keep_alive_max_count(1000).set_keep_alive_timeout(1);
    // In place of the default, under which two servers would share the port.
    server_->set_socket_options([this](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
      socket_ = socket;
    });
    int port = address.port;
    if (port == 0) {
      port = server_->bind_to_any_port(address.host);
    } else if (!server_->bind_to_port(address.host, port)) {
      port = -1;
    }
    // httplib's backlog of 5 would drop the connections of a few samplers at once.
    if (port < 0 || listen(socket_, kMostConnections) != 0) return CannotListen(address);
    address.port = port;
    listener_ = std::jthread([this] {
      server_->listen_after_bind();
      ended_ = true;
    });
    return absl::OkStatus();
  }

 private:
  using Work = absl::FunctionRef<absl::StatusOr<std::string>(const Caller&)>;

  void AddRoutes() {
    Get("/healthz",
        [](const auto&, auto& response) { response.set_content("ok\n", "text/plain"); });
    Get("/readyz", [this](const auto&, auto& response) {
      response.status = backend_.ready ? 200 : 503;
      response.set_content(backend_.ready ? "ready\n" : "not ready\n", "text/plain");
    });
    Get("/metrics", [this, record = backend_.monitor.RecorderFor("/metrics", true)](
                        const auto& request, auto& response) {
      Respond(request, response, record, "text/plain; version=0.0.4",
              [&](const Caller&) { return Metrics(); });
    });
    for (const std::string_view call : kUmBridgeCalls) AddUmBridgeRoute(call);
    // Before httplib reads a body, of any size, that no handler wants.
    server_->set_pre_routing_handler([this](const auto& request, auto& response) {
      using Outcome = httplib::Server::HandlerResponse;
      if (routes_.contains({request.method, request.path})) return Outcome::Unhandled;
      response.status = 404;
      response.set_header("Connection", "close");
      return Outcome::Handled;
    });
  }

  void Get(const std::string& path, const httplib::Server::Handler& handler) {
    routes_.insert({{"GET", path}, {"HEAD", path}});
    server_->Get(path, handler);
  }

  void AddUmBridgeRoute(std::string_view call) {
    const std::string path = Cat("/", call);
    const auto answer = [this, call, record = backend_.monitor.RecorderFor(path, true)](
                            const httplib::Request& request, httplib::Response& response,
                            const absl::StatusOr<std::string>& body) {
      if (!body.ok()) response.set_header("Connection", "close");
      Respond(request, response, record, kJson, [&](const Caller& caller) {
        return body.ok() ? AnswerUmBridge(backend_.service, caller, call, *body) : body;
      });
    };
    if (call == "Info") {
      return Get(path,
                 [answer](const auto& request, auto& response) { answer(request, response, ""); });
    }
    routes_.insert({"POST", path});
    server_->Post(path, [answer](const httplib::Request& request, httplib::Response& response,
                                 const httplib::ContentReader& read) {
      answer(request, response, ReadBody(request, read));
    });
  }

  absl::StatusOr<const User*> Identify(const httplib::Request& request) const {
    // A web page can reach loopback by pointing its own host name at it.
    if (trusts_host_ && request.has_header("Host")) {
      const std::string host = request.get_header_value("Host");
      absl::StatusOr<Address> address = Address::Parse(host);
      if (!address.ok()) address = Address::Parse(host + ":80");
      if (!address.ok() || !address->is_local()) {
        return absl::PermissionDeniedError("without tokens, call this server 127.0.0.1");
      }
    }
    return backend_.access.Identify(request.get_header_value("Authorization"));
  }

  void Respond(const httplib::Request& request, httplib::Response& response,
               const Monitor::Recorder& record, const char* type, Work work) const {
    const Clock::time_point start = Clock::now();
    const User* user = nullptr;
    const absl::Status status = Guarded([&] {
      ASSIGN_OR_RETURN(user, Identify(request));
      ASSIGN_OR_RETURN(const std::string body, work({.user = *user, .stop = stop_.get_token()}));
      response.set_content(body, type);
      return absl::OkStatus();
    });
    record(user, status, Clock::now() - start);
    if (status.ok()) return;
    const HttpError error = ToHttpError(absl::IsCancelled(status) ? Stopping() : status);
    response.status = error.status;
    response.set_content(error.json, kJson);
    if (absl::IsUnauthenticated(status)) {
      response.set_header("WWW-Authenticate", "Basic realm=\"steelyard\"");
    }
  }

  std::string Metrics() {
    Service& service = backend_.service;
    return backend_.monitor.Metrics({
        .memory_bytes = static_cast<double>(service.budget().used()),
        .memory_budget_bytes = static_cast<double>(service.budget().limit()),
        .active_runs = static_cast<double>(service.runs().CountActive()),
    });
  }

  Backend& backend_;
  // Whoever can connect is let in, since only this machine can.
  bool trusts_host_ = false;
  // Method and path.
  std::set<std::pair<std::string, std::string>> routes_;
  std::unique_ptr<httplib::Server> server_;
  int socket_ = -1;
  std::stop_source stop_;
  std::atomic<bool> ended_ = false;
  std::jthread listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Front>> ServeHttp(Backend& backend, Address& address) {
  auto front = std::make_unique<HttpFront>(backend);
  RETURN_IF_ERROR(front->Start(address));
  return front;
}

}  // namespace steelyard::server
