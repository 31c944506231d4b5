#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <optional>

#include "server/health.grpc.pb.h"
#include "server/system/errors.h"
#include "server/transport/call_kinds.h"
#include "server/transport/front.h"
#include "steelyard/v1/service.grpc.pb.h"

namespace steelyard::server {
namespace {

namespace health = grpc::health::v1;

// Only reflection runs on gRPC's own threads.
constexpr int kReflectionThreads = 8;
constexpr int kShortestPingIntervalMs = 100;
// gRPC widens a busy connection's window, and then keeps up to 8 MB of buffers for it. A smaller
// budget than this cannot spare them, and would refuse work by the luck of the timing.
constexpr size_t kLeastBudgetForWideWindows = 256'000'000;

// The kind of Call that a handler needs.
template <typename Request, typename Response>
UnaryCall<Request, Response> KindOf(absl::StatusOr<Response> (Service::*)(const Caller&,
                                                                          const Request&));
template <typename Request, typename Response>
SendingCall<Request, Response> KindOf(absl::Status (Service::*)(const Caller&, const Request&,
                                                                Send<Response>));

class HealthCall : public OneReplyCall<health::HealthCheckRequest, health::HealthCheckResponse> {
 public:
  HealthCall(const Method& method, const Backend* backend)
      : OneReplyCall(method), backend_(*backend) {}

 private:
  void Begin() override {
    const std::string& name = request.service();
    response.set_status(backend_.ready ? health::HealthCheckResponse::SERVING
                                       : health::HealthCheckResponse::NOT_SERVING);
    const bool known = name.empty() || name == v1::Steelyard::service_full_name();
    End(known ? absl::OkStatus() : Guarded([&] { return NoSuch("service", name); }));
  }

  const Backend& backend_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

void SetTransportOptions(size_t budget, grpc::ServerBuilder& builder) {
  if (budget < kLeastBudgetForWideWindows) builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // Or a second server would share the port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients' keepalive pings must not end a long silent call.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kShortestPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // Counters that nothing reads, on the path of every call.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
}

// It uses a completion queue, since gRPC's callback API sleeps for up to 0.1 s after an idle
// second.
class GrpcFront : public Front {
 public:
  explicit GrpcFront(Backend& backend)
      : backend_(backend), listeners_(backend.service.scheduler().threads(), [this] {
          return HandleCompletion(*completions_);
        }) {}

  ~GrpcFront() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kGracePeriod);
    open_calls_.AwaitNone();
    if (completions_) completions_->Shutdown();
  }

  absl::Status Start(Address& address) {
    if (address.is_unix()) RETURN_IF_ERROR(CheckSocketIsFree(address.path));
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    SetTransportOptions(backend_.service.budget().limit(), builder);
    int port = 0;
    builder.AddListeningPort(address.Text(), CredentialsOf(backend_.tls), &port);
    builder.RegisterService(&steelyard_);
    builder.RegisterService(&health_);
    completions_ = builder.AddCompletionQueue();
    if (!listeners_.Start()) return NoThreads();
    server_ = builder.BuildAndStart();
    if (!server_) return CannotListen(address);
    address.port = port;
    ServeMethods(
        setting_.emplace(CallSetting{backend_, address, *completions_, listeners_, open_calls_}));
    return absl::OkStatus();
  }

 private:
  // `request` is the generated RequestMETHOD of `service`, and `extras` go to Kind's constructor.
  template <typename Kind>
  void Serve(const CallSetting& setting, const char* name, std::optional<Queue> queue,
             auto& service, auto request, auto... extras) {
    const bool frequent = !queue || queue == Queue::kEvaluations;
    Method& method =
        methods_.emplace_back(Method{setting, queue, backend_.monitor.RecorderFor(name, frequent)});
    const auto ask = [&service, request, all = completions_.get()](void* tag, auto*... parts) {
      (service.*request)(parts..., all, all, tag);
    };
    method.expect = [&method, ask, extras...] {
      std::make_shared<Kind>(method, extras...)->Expect(ask);
    };
    method.expect();
  }

  void ServeMethods(const CallSetting& setting) {
    using Api = v1::Steelyard::AsyncService;
#define STEELYARD_SERVE(Name, queue)                                                \
  Serve<decltype(KindOf(&Service::Name))>(setting, #Name, Queue::queue, steelyard_, \
                                          &Api::Request##Name, &Service::Name)
    STEELYARD_SERVE(GetServerInfo, kEvaluations);
    STEELYARD_SERVE(Evaluate, kEvaluations);

    STEELYARD_SERVE(ListFunctions, kRecords);
    STEELYARD_SERVE(GetTable, kRecords);
    STEELYARD_SERVE(ListTables, kRecords);
    STEELYARD_SERVE(DeleteTable, kRecords);
    STEELYARD_SERVE(ParseModel, kRecords);
    STEELYARD_SERVE(GetModel, kRecords);
    STEELYARD_SERVE(ListModels, kRecords);
    STEELYARD_SERVE(DeleteModel, kRecords);
    STEELYARD_SERVE(GetRun, kRecords);
    STEELYARD_SERVE(ListRuns, kRecords);
    STEELYARD_SERVE(CancelRun, kRecords);
    STEELYARD_SERVE(DeleteRun, kRecords);

    STEELYARD_SERVE(SuggestModel, kLoads);
    STEELYARD_SERVE(CreateModel, kLoads);
    STEELYARD_SERVE(StartRun, kLoads);
    STEELYARD_SERVE(ResumeRun, kLoads);

    STEELYARD_SERVE(Simulate, kAnalyses);
    STEELYARD_SERVE(Optimize, kAnalyses);
    STEELYARD_SERVE(Scan, kAnalyses);
    STEELYARD_SERVE(Predict, kAnalyses);
    STEELYARD_SERVE(Calibrate, kAnalyses);
    STEELYARD_SERVE(SummarizeTrials, kAnalyses);
    STEELYARD_SERVE(Diagnose, kAnalyses);
    STEELYARD_SERVE(ProfileLikelihood, kAnalyses);
    STEELYARD_SERVE(Compare, kAnalyses);
    STEELYARD_SERVE(GetPointwise, kAnalyses);
    STEELYARD_SERVE(ExportRun, kAnalyses);
#undef STEELYARD_SERVE

    Serve<UploadCall>(setting, "UploadTable", Queue::kUploads, steelyard_,
                      &Api::RequestUploadTable);
    Serve<WatchCall>(setting, "WatchRun", Queue::kWatches, steelyard_, &Api::RequestWatchRun);
    Serve<HealthCall>(setting, "Check", std::nullopt, health_,
                      &health::Health::AsyncService::RequestCheck, &backend_);
  }

  Backend& backend_;
  v1::Steelyard::AsyncService steelyard_;
  health::Health::AsyncService health_;
  std::optional<CallSetting> setting_;
  std::deque<Method> methods_;
  OpenCalls open_calls_;
  std::unique_ptr<grpc::ServerCompletionQueue> completions_;
  std::unique_ptr<grpc::Server> server_;
  Listeners listeners_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Front>> ServeGrpc(Backend& backend, Address& address) {
  auto front = std::make_unique<GrpcFront>(backend);
  RETURN_IF_ERROR(front->Start(address));
  return front;
}

}  // namespace steelyard::server
