#include "server/http/http_server.h"

#include <array>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <list>
#include <utility>

#include "core/base/text.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Strand = asio::strand<asio::io_context::executor_type>;
using Socket = asio::basic_stream_socket<tcp, Strand>;
using Time = std::chrono::steady_clock::time_point;

// For the head, and for a line of a chunked body.
constexpr size_t kLongestHead = 16 << 10;
// A body of this size counts against no limit, so that no crowd of large ones keeps out a point.
constexpr size_t kSmallBody = 16 << 10;
// A body that is somewhat too large still gets its refusal.
constexpr size_t kMostDrainedBytes = 4 * kLargestHttpBody;
constexpr size_t kReadBytes = 4 << 10;
// How often stalled connections are looked for, and accepting is tried again after a failure.
constexpr std::chrono::seconds kSweepInterval(1);

Address AddressOf(const tcp::endpoint& endpoint) {
  asio::ip::address host = endpoint.address();
  if (host.is_v6() && host.to_v6().is_v4_mapped()) {
    host = asio::ip::make_address_v4(asio::ip::v4_mapped, host.to_v6());
  }
  return {.host = host.to_string(), .port = endpoint.port()};
}

class Connection;

// What connections share. All of it, and every connection, is used on the strand alone.
struct Site {
  const HttpLimits limits;
  const std::function<HttpDecision(const HttpRequest&)> decide;
  std::optional<asio::ssl::context> tls = {};
  asio::io_context events = asio::io_context();
  Strand strand = asio::make_strand(events);
  // Those that wait for their client, the longest wait first.
  std::list<std::shared_ptr<Connection>> waiting = {};
  size_t connections = 0;
  size_t body_bytes = 0;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, Socket socket) : site_(site), socket_(std::move(socket)) {}

  void Start() {
    ++site_.connections;
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);  // NOLINT(bugprone-unused-return-value)
    request_.client = AddressOf(socket_.remote_endpoint(ignored));
    request_.server = AddressOf(socket_.local_endpoint(ignored));
    if (!site_.tls) return BeginRequest();
    tls_.emplace(socket_, *site_.tls);
    tls_->async_handshake(
        asio::ssl::stream_base::server,
        [next = Await([this](size_t) { BeginRequest(); })](error_code error) { next(error, 0); });
  }

  Time waiting_since() const { return waiting_since_; }

  void Close() {
    if (!socket_.is_open()) return;
    error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    --site_.connections;
    ChargeBody(0);
    StopWaiting();
  }

 private:
  // One type for every operation, so that Asio's templates are compiled once.
  using Completion = std::function<void(error_code, size_t)>;

  Completion Await(std::function<void(size_t bytes)> next) {
    waiting_since_ = std::chrono::steady_clock::now();
    place_ = site_.waiting.insert(site_.waiting.end(), shared_from_this());
    return [self = shared_from_this(), next = std::move(next)](error_code error, size_t bytes) {
      self->StopWaiting();
      error || !self->socket_.is_open() ? self->Close() : next(bytes);
    };
  }

  void StopWaiting() {
    if (const auto place = std::exchange(place_, std::nullopt)) site_.waiting.erase(*place);
  }

  void Read(std::function<void(size_t)> next) {
    const auto buffer = asio::buffer(piece_);
    tls_ ? tls_->async_read_some(buffer, Await(std::move(next)))
         : socket_.async_read_some(buffer, Await(std::move(next)));
  }

  void Write(std::string bytes, std::function<void(size_t)> next) {
    output_ = std::move(bytes);
    tls_ ? asio::async_write(*tls_, asio::buffer(output_), Await(std::move(next)))
         : asio::async_write(socket_, asio::buffer(output_), Await(std::move(next)));
  }

  void ChargeBody(size_t bytes) { site_.body_bytes += bytes - std::exchange(body_bytes_, bytes); }

  void BeginRequest() {
    parser_ = std::make_unique<http::request_parser<http::string_body>>();
    parser_->header_limit(kLongestHead);
    // The length is checked here, so that the caller is known before a body is refused.
    parser_->body_limit(UINT64_MAX);
    decision_ = {};
    Parse();
  }

  void Parse() {
    while (!parser_->is_done() && !input_.empty()) {
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == http::error::need_more && input_.size() <= kLongestHead) break;
      if (error && !decision_.handle) return Send({.status = 400, .body = "bad request\n"});
      if (error == http::error::body_limit) return Handle(TooLarge());
      if (error) return Handle(BadInput("the request's body is malformed"));
      if (parser_->is_header_done() && !decision_.handle) return Decide();
    }
    if (parser_->is_done()) return Handle(std::move(parser_->get().body()));
    Read([this](size_t bytes) {
      // A large body that trickles in would keep the room of others for ever.
      if (body_bytes_ > 0 && std::chrono::steady_clock::now() > body_due_) return Close();
      input_.append(piece_.data(), bytes);
      Parse();
    });
  }

  static absl::Status TooLarge() {
    return OverLimit("a request may have ", FormatBytes(kLargestHttpBody));
  }

  void Decide() {
    const auto& head = parser_->get();
    request_.method = std::string(head.method_string());
    request_.path = std::string(head.target().substr(0, head.target().find('?')));
    request_.host = std::string(head[http::field::host]);
    request_.origin = std::string(head[http::field::origin]);
    request_.authorization = std::string(head[http::field::authorization]);
    request_.content_encoding = std::string(head[http::field::content_encoding]);
    decision_ = site_.decide(request_);
    if (decision_.reply) return Send(*decision_.reply);

    const uint64_t length =
        parser_->chunked() ? kLargestHttpBody : parser_->content_length().value_or(0);
    if (length > kLargestHttpBody) return Handle(TooLarge());
    parser_->body_limit(kLargestHttpBody);
    if (length > kSmallBody) {
      if (site_.body_bytes + length > site_.limits.body_bytes) {
        return Handle(absl::UnavailableError("the server is busy with other large requests"));
      }
      ChargeBody(length);
      body_due_ = std::chrono::steady_clock::now() + kStreamPatience;
    }
    if (parser_->is_done() || !boost::beast::iequals(head[http::field::expect], "100-continue")) {
      return Parse();
    }
    Write("HTTP/1.1 100 Continue\r\n\r\n", [this](size_t) { Parse(); });
  }

  // It leaves the strand, since the handler may block.
  void Handle(absl::StatusOr<std::string> body) {
    const auto respond = [self = shared_from_this()](HttpReply reply) {
      asio::post(self->site_.strand, [self, reply = std::move(reply)] { self->Send(reply); });
    };
    asio::post(site_.events,
               [handle = std::exchange(decision_.handle, nullptr), body = std::move(body),
                respond]() mutable { handle(std::move(body), respond); });
  }

  void Send(const HttpReply& reply) {
    ChargeBody(0);
    const bool keep_alive = parser_->is_done() && parser_->keep_alive();
    const auto reason = http::obsolete_reason(http::int_to_status(reply.status));
    Write(Cat("HTTP/1.1 ", reply.status, " ", std::string(reason), "\r\nContent-Type: ", reply.type,
              "\r\nContent-Length: ", reply.body.size(),
              "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
              reply.status == 401 ? "\r\nWWW-Authenticate: Basic realm=\"steelyard\"" : "",
              "\r\n\r\n", request_.method == "HEAD" ? "" : reply.body),
          [this, keep_alive](size_t) {
            output_ = std::string();
            if (keep_alive) return BeginRequest();
            error_code ignored;
            // NOLINTNEXTLINE(bugprone-unused-return-value)
            socket_.shutdown(tcp::socket::shutdown_send, ignored);
            Drain(0);
          });
  }

  // To close with a body unread would reset the connection, and the client would lose the reply.
  void Drain(size_t drained) {
    if (drained > kMostDrainedBytes) return Close();
    Read([this, drained](size_t bytes) { Drain(drained + bytes); });
  }

  Site& site_;
  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  std::optional<std::list<std::shared_ptr<Connection>>::iterator> place_;
  Time waiting_since_;
  std::array<char, kReadBytes> piece_;
  std::string input_;
  std::string output_;
  std::unique_ptr<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  HttpDecision decision_;
  size_t body_bytes_ = 0;
  Time body_due_;
};

class AsioServer : public HttpServer {
 public:
  AsioServer(const HttpLimits& limits, std::function<HttpDecision(const HttpRequest&)> decide)
      : site_{.limits = limits, .decide = std::move(decide)} {}

  // Throws if the address cannot be had.
  void Open(Address& address, const std::optional<Tls>& tls) {
    if (tls) {
      asio::ssl::context& context = site_.tls.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
      context.use_certificate_chain(asio::buffer(tls->certificate));
      context.use_private_key(asio::buffer(tls->key), asio::ssl::context::pem);
    }
    const tcp::endpoint endpoint =
        *tcp::resolver(site_.events)
             .resolve(address.host, Cat(address.port), tcp::resolver::passive)
             .begin();
    acceptor_ = decltype(acceptor_)(site_.strand, endpoint);
    address.port = acceptor_.local_endpoint().port();
    Sweep();
  }

  bool HandleEvent() override { return site_.events.run_one() > 0; }
  void Stop() override { site_.events.stop(); }

 private:
  void CloseLongestWaiting() { std::shared_ptr(site_.waiting.front())->Close(); }

  void Accept() {
    accepting_ = true;
    acceptor_.async_accept(site_.strand, [this](error_code error, Socket socket) {
      accepting_ = false;
      const bool crowded = site_.connections >= site_.limits.connections;
      if ((error || crowded) && !site_.waiting.empty()) CloseLongestWaiting();
      if (error) return;
      if (site_.connections < site_.limits.connections) {
        std::make_shared<Connection>(site_, std::move(socket))->Start();
      }
      Accept();
    });
  }

  void Sweep() {
    const Time stalled = std::chrono::steady_clock::now() - kStreamPatience;
    while (!site_.waiting.empty() && site_.waiting.front()->waiting_since() < stalled) {
      CloseLongestWaiting();
    }
    if (!accepting_) Accept();
    timer_.expires_after(kSweepInterval);
    timer_.async_wait(asio::bind_executor(site_.strand, [this](error_code) { Sweep(); }));
  }

  Site site_;
  asio::basic_socket_acceptor<tcp, Strand> acceptor_{site_.strand};
  asio::steady_timer timer_{site_.events};
  bool accepting_ = false;
};

}  // namespace

std::unique_ptr<HttpServer> HttpServer::Listen(
    Address& address, const std::optional<Tls>& tls, const HttpLimits& limits,
    std::function<HttpDecision(const HttpRequest&)> decide) {
  auto server = std::make_unique<AsioServer>(limits, std::move(decide));
  try {
    server->Open(address, tls);
  } catch (const boost::system::system_error&) {
    return nullptr;
  }
  return server;
}

}  // namespace steelyard::server
