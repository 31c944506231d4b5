#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <deque>
#include <functional>

#include "server/health.grpc.pb.h"
#include "server/system/errors.h"
#include "server/transport/call.h"
#include "server/transport/front.h"
#include "steelyard/v1/service.grpc.pb.h"

namespace steelyard::server {
namespace {

namespace health = grpc::health::v1;

constexpr std::chrono::seconds kGracePeriod(2);

// The kind of Call that a handler needs.
template <typename Request, typename Response>
UnaryCall<Request, Response>* KindOf(absl::StatusOr<Response> (Service::*)(const Caller&,
                                                                           const Request&));
template <typename Request, typename Response>
SendingCall<Request, Response>* KindOf(absl::Status (Service::*)(const Caller&, const Request&,
                                                                 Send<Response>));
template <typename Request, typename Response>
ReceivingCall<Request, Response>* KindOf(absl::StatusOr<Response> (Service::*)(const Caller&,
                                                                               Receive<Request>));

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void SetTransportOptions(grpc::ServerBuilder& builder) {
  // Or a second server would share the port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients' keepalive pings must not end a long silent call.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 100);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // Counters that nothing reads, on the path of every call.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Only reflection runs on gRPC's own threads.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(8));
}

class GrpcFront : public Front {
 public:
  GrpcFront(Backend& backend, int threads)
      : backend_(backend), evaluations_(std::max(8, 2 * threads), 512, CallQueue::kOftenBrief) {}

  ~GrpcFront() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kGracePeriod);
  }

  absl::Status Start(Address& address) {
    if (address.is_unix()) RETURN_IF_ERROR(CheckSocketIsFree(address.path));
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    SetTransportOptions(builder);
    int port = 0;
    builder.AddListeningPort(address.Text(), CredentialsOf(backend_.tls), &port);
    builder.RegisterService(&steelyard_);
    builder.RegisterService(&health_);
    completions_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    dispatcher_.emplace(*completions_);
    if (!server_) return CannotListen(address);
    address.port = port;
    ServeSteelyard(*dispatcher_);
    ServeHealth(*dispatcher_);
    return absl::OkStatus();
  }

 private:
  // `request` is the generated RequestMETHOD of `service`.
  template <typename Kind>
  void Serve(Method made, auto& service, auto request, typename Kind::Handler handler) {
    Method& method = methods_.emplace_back(std::move(made));
    const auto ask = [&service, request, queue = completions_.get()](void* tag, auto*... parts) {
      (service.*request)(parts..., queue, queue, tag);
    };
    method.expect = [&method, ask, handler = std::move(handler)] {
      new Kind(method, ask, handler);
    };
    method.expect();
  }

  void ServeSteelyard(Dispatcher& dispatcher) {
#define STEELYARD_SERVE(Name, queue)                                    \
  Serve<std::remove_pointer_t<decltype(KindOf(&Service::Name))>>(       \
      {*completions_, dispatcher, queue, backend_.access,               \
       backend_.monitor.RecorderFor(#Name, &(queue) == &evaluations_)}, \
      steelyard_, &v1::Steelyard::AsyncService::Request##Name,          \
      std::bind_front(&Service::Name, &backend_.service))
    STEELYARD_SERVE(GetServerInfo, evaluations_);
    STEELYARD_SERVE(Evaluate, evaluations_);

    STEELYARD_SERVE(ListFunctions, records_);
    STEELYARD_SERVE(GetTable, records_);
    STEELYARD_SERVE(ListTables, records_);
    STEELYARD_SERVE(DeleteTable, records_);
    STEELYARD_SERVE(ParseModel, records_);
    STEELYARD_SERVE(GetModel, records_);
    STEELYARD_SERVE(ListModels, records_);
    STEELYARD_SERVE(DeleteModel, records_);
    STEELYARD_SERVE(GetRun, records_);
    STEELYARD_SERVE(ListRuns, records_);
    STEELYARD_SERVE(CancelRun, records_);
    STEELYARD_SERVE(DeleteRun, records_);

    STEELYARD_SERVE(UploadTable, loads_);
    STEELYARD_SERVE(SuggestModel, loads_);
    STEELYARD_SERVE(CreateModel, loads_);
    STEELYARD_SERVE(Simulate, loads_);
    STEELYARD_SERVE(StartRun, loads_);
    STEELYARD_SERVE(ResumeRun, loads_);
    STEELYARD_SERVE(ExportRun, loads_);

    STEELYARD_SERVE(Optimize, analyses_);
    STEELYARD_SERVE(Scan, analyses_);
    STEELYARD_SERVE(Predict, analyses_);
    STEELYARD_SERVE(Calibrate, analyses_);
    STEELYARD_SERVE(SummarizeTrials, records_);
    STEELYARD_SERVE(Diagnose, analyses_);

    STEELYARD_SERVE(WatchRun, watches_);
#undef STEELYARD_SERVE
  }

  // Probes carry no token.
  void ServeHealth(Dispatcher& dispatcher) {
    using Request = health::HealthCheckRequest;
    using Response = health::HealthCheckResponse;
    Serve<UnaryCall<Request, Response>>(
        {*completions_, dispatcher, probes_, anyone_, backend_.monitor.RecorderFor("Check", true)},
        health_, &health::Health::AsyncService::RequestCheck,
        [this](const Caller&, const Request& request) -> absl::StatusOr<Response> {
          const std::string& name = request.service();
          if (!name.empty() && name != v1::Steelyard::service_full_name()) {
            return NoSuch("service", name);
          }
          Response response;
          response.set_status(backend_.ready ? Response::SERVING : Response::NOT_SERVING);
          return response;
        });
  }

  Backend& backend_;
  const Access anyone_;
  // Threads, then calls that may wait for one.
  CallQueue evaluations_;
  CallQueue records_{4, 256};
  CallQueue loads_{8, 256};
  CallQueue analyses_{4, 64};
  CallQueue watches_{32, 256};
  CallQueue probes_{1, 64};

  v1::Steelyard::AsyncService steelyard_;
  health::Health::AsyncService health_;
  std::deque<Method> methods_;
  std::unique_ptr<grpc::ServerCompletionQueue> completions_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Dispatcher> dispatcher_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Front>> ServeGrpc(Backend& backend, Address& address, int threads) {
  auto front = std::make_unique<GrpcFront>(backend, threads);
  RETURN_IF_ERROR(front->Start(address));
  return front;
}

}  // namespace steelyard::server
