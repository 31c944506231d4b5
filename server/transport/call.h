// One gRPC call, from its arrival to its end: who made it, its place in a queue, its
// cancellation, and blocking reads and writes. It deletes itself.
#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <atomic>
#include <functional>
#include <stop_token>

#include "server/service/service.h"
#include "server/system/access.h"
#include "server/transport/dispatcher.h"
#include "server/transport/monitor.h"

namespace steelyard::server {

// What the calls of one method share.
struct Method {
  grpc::ServerCompletionQueue& completions;
  Dispatcher& dispatcher;
  CallQueue& queue;
  const Access& access;
  Monitor::Recorder record;
  // Makes the Call that waits for the next arrival.
  std::function<void()> expect = {};
};

class Call {
 public:
  virtual ~Call() { method_.dispatcher.CallEnded(); }

 protected:
  explicit Call(const Method& method);

  virtual absl::Status Handle(const Caller& caller) = 0;
  virtual void Finish(const grpc::Status& status, void* tag) = 0;

  // Starts an operation, and returns whether it succeeded. Cancels a call that has stalled.
  bool Await(absl::FunctionRef<void(void* tag)> start);
  static absl::Status CallerGone() { return absl::CancelledError("the caller is gone"); }

  grpc::ServerContext& context() { return context_; }
  void* arrival() { return arrived_.Tag(); }

 private:
  void Arrive(bool ok);
  void Run();
  void End(const absl::Status& status);
  void Release();

  const Method& method_;
  grpc::ServerContext context_;
  Completion arrived_;
  Completion finished_;
  Completion closed_;
  // Until both `finished_` and `closed_` have come.
  std::atomic<int> holds_ = 2;
  std::stop_source stop_;
  const User* user_ = nullptr;
  Clock::time_point arrival_time_;
};

// In each of these, `ask` is the generated RequestMETHOD with its service and queues bound.

template <typename Request, typename Response>
class UnaryCall : public Call {
 public:
  using Handler = std::function<absl::StatusOr<Response>(const Caller&, const Request&)>;

  UnaryCall(const Method& method, const auto& ask, const Handler& handler)
      : Call(method), handler_(handler) {
    ask(arrival(), &context(), &request_, &writer_);
  }

 private:
  absl::Status Handle(const Caller& caller) override {
    ASSIGN_OR_RETURN(response_, handler_(caller, request_));
    return absl::OkStatus();
  }
  void Finish(const grpc::Status& status, void* tag) override {
    writer_.Finish(response_, status, tag);
  }

  const Handler& handler_;
  Request request_;
  Response response_;
  grpc::ServerAsyncResponseWriter<Response> writer_{&context()};
};

template <typename Request, typename Response>
class SendingCall : public Call {
 public:
  using Handler = std::function<absl::Status(const Caller&, const Request&, Send<Response>)>;

  SendingCall(const Method& method, const auto& ask, const Handler& handler)
      : Call(method), handler_(handler) {
    ask(arrival(), &context(), &request_, &writer_);
  }

 private:
  absl::Status Handle(const Caller& caller) override {
    return handler_(caller, request_, [this](const Response& response) {
      const bool sent = Await([&](void* tag) { writer_.Write(response, tag); });
      return sent ? absl::OkStatus() : CallerGone();
    });
  }
  void Finish(const grpc::Status& status, void* tag) override { writer_.Finish(status, tag); }

  const Handler& handler_;
  Request request_;
  grpc::ServerAsyncWriter<Response> writer_{&context()};
};

template <typename Request, typename Response>
class ReceivingCall : public Call {
 public:
  using Handler = std::function<absl::StatusOr<Response>(const Caller&, Receive<Request>)>;

  ReceivingCall(const Method& method, const auto& ask, const Handler& handler)
      : Call(method), handler_(handler) {
    ask(arrival(), &context(), &reader_);
  }

 private:
  absl::Status Handle(const Caller& caller) override {
    ASSIGN_OR_RETURN(response_, handler_(caller, [this](Request& part) { return Read(part); }));
    return absl::OkStatus();
  }
  absl::StatusOr<bool> Read(Request& part) {
    if (Await([&](void* tag) { reader_.Read(&part, tag); })) return true;
    // A stream that broke looks like one that ended. Only a write tells them apart, and half an
    // upload must not become a table.
    if (Await([&](void* tag) { reader_.SendInitialMetadata(tag); })) return false;
    return CallerGone();
  }
  void Finish(const grpc::Status& status, void* tag) override {
    reader_.Finish(response_, status, tag);
  }

  const Handler& handler_;
  Response response_;
  grpc::ServerAsyncReader<Response, Request> reader_{&context()};
};

}  // namespace steelyard::server
