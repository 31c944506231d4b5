// A Call for each shape of method. In each, `ask` is the generated RequestMETHOD with its service
// and queues bound.
#pragma once

#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <atomic>
#include <functional>
#include <memory>

#include "server/jobs/run_watch.h"
#include "server/system/errors.h"
#include "server/transport/call.h"

namespace steelyard::server {

template <typename Request, typename Response>
class OneReplyCall : public Call {
 public:
  using Call::Call;
  void Expect(const auto& ask) { ask(ArrivalTag(), &context(), &request, &writer_); }

 protected:
  Request request;
  Response response;

 private:
  void Finish(const grpc::Status& status, void* tag) override {
    writer_.Finish(response, status, tag);
  }

  grpc::ServerAsyncResponseWriter<Response> writer_{&context()};
};

template <typename Request, typename Response>
class UnaryCall : public OneReplyCall<Request, Response> {
 public:
  using Handler = absl::StatusOr<Response> (Service::*)(const Caller&, const Request&);

  UnaryCall(const Method& method, Handler handler)
      : OneReplyCall<Request, Response>(method), handler_(handler) {}

 private:
  void Begin() override {
    this->Answer(this->request.ByteSizeLong(), [this](const Caller& caller) {
      ASSIGN_OR_RETURN(this->response, (this->service().*handler_)(caller, this->request));
      return absl::OkStatus();
    });
  }

  const Handler handler_;
};

template <typename Request, typename Response>
class ManyRepliesCall : public Call {
 public:
  using Call::Call;
  void Expect(const auto& ask) { ask(ArrivalTag(), &context(), &request, &writer); }

 protected:
  Request request;
  grpc::ServerAsyncWriter<Response> writer{&context()};

 private:
  void Finish(const grpc::Status& status, void* tag) override { writer.Finish(status, tag); }
};

// Its handler keeps its thread while the client is slow to read, but not its core.
template <typename Request, typename Response>
class SendingCall : public ManyRepliesCall<Request, Response> {
 public:
  using Handler = absl::Status (Service::*)(const Caller&, const Request&, Send<Response>);

  SendingCall(const Method& method, Handler handler)
      : ManyRepliesCall<Request, Response>(method), handler_(handler) {}

 private:
  void Begin() override {
    this->Answer(this->request.ByteSizeLong(), [this](const Caller& caller) {
      return (this->service().*handler_)(caller, this->request, [this](const Response& response) {
        return this->AwaitWrite([&](void* tag) { this->writer.Write(response, tag); });
      });
    });
  }

  const Handler handler_;
};

// Has no thread while it waits for the run or for the client.
class WatchCall : public ManyRepliesCall<v1::WatchRunRequest, v1::WatchRunResponse> {
 public:
  using ManyRepliesCall::ManyRepliesCall;

 private:
  void Begin() override;
  void Step();
  absl::Status SendOrWait();

  std::unique_ptr<RunWatch> watch_;
};

// Has no thread while it waits for the client.
class UploadCall : public Call {
 public:
  using Call::Call;
  void Expect(const auto& ask) { ask(ArrivalTag(), &context(), &reader_); }

 private:
  void Begin() override;
  void ReadPart();
  // Each part is added while the next arrives. Both steps end here, and the later one goes on.
  void Advance();
  void ReadTable();
  void Finish(const grpc::Status& status, void* tag) override;

  std::unique_ptr<Tables::Incoming> table_;
  v1::UploadTableRequest part_;
  v1::UploadTableRequest arriving_;
  bool more_ = false;
  std::atomic<int> steps_under_way_ = 1;
  v1::TableInfo response_;
  grpc::ServerAsyncReader<v1::TableInfo, v1::UploadTableRequest> reader_{&context()};
};

}  // namespace steelyard::server
