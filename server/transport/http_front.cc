#include <zlib.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "core/base/text.h"
#include "server/http/http_server.h"
#include "server/system/errors.h"
#include "server/system/machine.h"
#include "server/system/peer.h"
#include "server/transport/front.h"
#include "server/transport/listeners.h"
#include "server/transport/umbridge.h"

namespace steelyard::server {
namespace {

constexpr size_t kMostConnections = 4096;
// Requests may hold this part of the memory budget, and always room for two.
constexpr size_t kBodiesInABudget = 16;
constexpr const char* kJson = "application/json; charset=utf-8";

absl::StatusOr<std::string> Decompressed(const std::string& body) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  z_stream stream = {};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::string plain(kLargestHttpBody + 1, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(body.data()));
  stream.avail_in = body.size();
  stream.next_out = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_out = plain.size();
  const int result = inflate(&stream, Z_FINISH);
  if (stream.avail_out == 0) return OverLimit("a request may have ", FormatBytes(kLargestHttpBody));
  if (result != Z_STREAM_END) return BadInput("the body is neither plain nor gzip");
  plain.resize(stream.total_out);
  return plain;
}

// From `HOST` or `HOST:PORT`. It has no host if it is neither.
Address AuthorityOf(const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  const bool has_port = lower.find(':', lower.rfind(']') + 1) != std::string::npos;
  return Address::Parse(has_port ? lower : lower + ":80").value_or(Address());
}

// Without tokens, a web page in the owner's browser could call the server. A browser names the page
// in `Origin`. A page that points its own host name at loopback is still named in `Host`.
absl::Status CheckNotFromWebPage(const HttpRequest& request, const Address& listening) {
  if (request.server.is_local() && !request.host.empty()) {
    const Address host = AuthorityOf(request.host);
    const bool own_name = !listening.is_local() && (host.host == listening.host ||
                                                    host.host == absl::AsciiStrToLower(HostName()));
    if (!host.is_local() && !own_name) {
      return absl::PermissionDeniedError("without tokens, call this server 127.0.0.1");
    }
  }
  if (request.origin.empty()) return absl::OkStatus();
  const size_t scheme_end = request.origin.find("://");
  if (scheme_end != std::string::npos) {
    const Address origin = AuthorityOf(request.origin.substr(scheme_end + 3));
    if (request.server.is_local() && origin.Text() == request.server.Text()) return {};
  }
  return absl::PermissionDeniedError("without tokens, a web page may not call this server");
}

HttpReply ErrorReply(const absl::Status& status) {
  HttpError error = ToHttpError(absl::IsCancelled(status) ? Stopping() : status);
  return {.status = error.status, .type = kJson, .body = std::move(error.json)};
}

class HttpFront : public Front {
 public:
  explicit HttpFront(Backend& backend)
      : backend_(backend), listeners_(backend.service.scheduler().threads(), [this] {
          return server_->HandleEvent();
        }) {
    AddRoute("GET", "/metrics", Queue::kRecords, "text/plain; version=0.0.4",
             [this](const Caller& caller, std::string_view) { return Metrics(caller.user); });
    for (const std::string_view call : kUmBridgeCalls) {
      const bool lists = call == "Info";
      AddRoute(lists ? "GET" : "POST", Cat("/", call),
               lists ? Queue::kRecords : Queue::kEvaluations, kJson,
               [this, call](const Caller& caller, std::string_view body) {
                 return AnswerUmBridge(backend_.service, caller, call, body);
               });
    }
  }

  ~HttpFront() override {
    open_calls_.AwaitNone(Clock::now() + kGracePeriod);
    stop_.request_stop();
    if (server_) server_->Stop();
    listeners_.AwaitEnd();
    open_calls_.AwaitNone();
  }

  absl::Status Start(Address& address) {
    if (address.is_unix()) return BadInput("--http needs HOST:PORT");
    const HttpLimits limits = {
        // The other half is left to gRPC and the store.
        .connections = std::min(kMostConnections, RaiseOpenFileLimit() / 2),
        .body_bytes =
            std::max(2 * kLargestHttpBody, backend_.service.budget().limit() / kBodiesInABudget)};
    server_ = HttpServer::Listen(address, backend_.tls, limits,
                                 [this](const HttpRequest& request) { return Decide(request); });
    if (server_ == nullptr) return CannotListen(address);
    address_ = address;
    return listeners_.Start() ? absl::OkStatus() : NoThreads();
  }

 private:
  using Handler = std::function<absl::StatusOr<std::string>(const Caller&, std::string_view body)>;

  struct Route {
    Queue queue;
    const char* type;
    Handler handler;
    Monitor::Recorder record;
  };

  // One request, from its admission to its reply.
  struct Exchange {
    const Route& route;
    const User& user;
    const Clock::time_point start;
    const bool compressed;
    std::shared_ptr<void> open = {};
    std::shared_ptr<Job> job = {};
    std::string body = {};
    HttpDecision::Respond respond = {};
    std::string answer = {};
  };

  void AddRoute(const char* method, const std::string& path, Queue queue, const char* type,
                Handler handler) {
    routes_[{method, path}] = {queue, type, std::move(handler),
                               backend_.monitor.RecorderFor(path, /*frequent=*/true)};
  }

  // Probes are answered here, so they wait for nothing.
  HttpDecision Decide(const HttpRequest& request) {
    const std::string method = request.method == "HEAD" ? "GET" : request.method;
    if (method == "GET" && request.path == "/healthz") return {.reply = {{.body = "ok\n"}}};
    if (method == "GET" && request.path == "/readyz") {
      if (backend_.ready) return {.reply = {{.body = "ready\n"}}};
      return {.reply = {{.status = 503, .body = "not ready\n"}}};
    }
    const auto found = routes_.find({method, request.path});
    if (found == routes_.end()) return {.reply = {{.status = 404}}};
    const Route& route = found->second;
    const absl::StatusOr<const User*> user = Identify(request);
    if (!user.ok()) {
      route.record(nullptr, user.status(), {});
      return {.reply = ErrorReply(user.status())};
    }
    const bool compressed =
        !request.content_encoding.empty() && request.content_encoding != "identity";
    const Exchange admitted = {route, **user, Clock::now(), compressed};
    return {.handle = [this, admitted](absl::StatusOr<std::string> body, auto respond) {
      const auto exchange = std::make_shared<Exchange>(admitted);
      exchange->open = open_calls_.Open();
      exchange->respond = std::move(respond);
      if (const absl::Status status = Begin(exchange, std::move(body)); !status.ok()) {
        Reply(*exchange, status);
      }
    }};
  }

  absl::StatusOr<const User*> Identify(const HttpRequest& request) const {
    const Access& access = backend_.access;
    if (access.owner_only()) RETURN_IF_ERROR(CheckSameAccount(request.client, request.server));
    if (!access.needs_token()) RETURN_IF_ERROR(CheckNotFromWebPage(request, address_));
    return access.Identify(request.authorization);
  }

  absl::Status Begin(const std::shared_ptr<Exchange>& exchange, absl::StatusOr<std::string> body) {
    ASSIGN_OR_RETURN(exchange->body, std::move(body));
    const Queue queue = exchange->route.queue;
    ASSIGN_OR_RETURN(exchange->job,
                     backend_.service.scheduler().NewJob(exchange->user.name, queue));
    absl::Status status;
    if (queue == Queue::kEvaluations &&
        listeners_.RunHere(*exchange->job, [&] { status = Answer(*exchange); })) {
      Reply(*exchange, status);
    } else {
      exchange->job->Post([this, exchange] { Reply(*exchange, Answer(*exchange)); });
    }
    return absl::OkStatus();
  }

  absl::Status Answer(Exchange& exchange) const {
    Job& job = *exchange.job;
    const Caller caller = {exchange.user, job, {.pool = &job, .stop = stop_.get_token()}};
    return job.WithinBudget("the call", caller.execution.stop, [&] {
      std::string plain;
      if (exchange.compressed) {
        ASSIGN_OR_RETURN(plain, Decompressed(exchange.body));
      }
      ASSIGN_OR_RETURN(exchange.answer,
                       exchange.route.handler(caller, exchange.compressed ? plain : exchange.body));
      return absl::OkStatus();
    });
  }

  static void Reply(Exchange& exchange, const absl::Status& status) {
    if (exchange.job) exchange.job->meter().Rest();
    exchange.route.record(&exchange.user, status, Clock::now() - exchange.start);
    exchange.respond(
        status.ok() ? HttpReply{.type = exchange.route.type, .body = std::move(exchange.answer)}
                    : ErrorReply(status));
  }

  std::string Metrics(const User& reader) {
    Service& service = backend_.service;
    return backend_.monitor.Metrics(
        reader, {.memory_bytes = static_cast<double>(service.budget().used()),
                 .memory_budget_bytes = static_cast<double>(service.budget().limit()),
                 .active_runs = static_cast<double>(service.runs().CountActive())});
  }

  Backend& backend_;
  Address address_;
  // By method and path.
  std::map<std::pair<std::string, std::string>, Route> routes_;
  std::stop_source stop_;
  OpenCalls open_calls_;
  std::unique_ptr<HttpServer> server_;
  Listeners listeners_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Front>> ServeHttp(Backend& backend, Address& address) {
  auto front = std::make_unique<HttpFront>(backend);
  RETURN_IF_ERROR(front->Start(address));
  return front;
}

}  // namespace steelyard::server
