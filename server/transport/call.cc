#include "server/transport/call.h"

#include <future>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "server/system/errors.h"
#include "server/system/limits.h"
#include "server/system/peer.h"

namespace steelyard::server {
namespace {

// Most writes end sooner than the core could be given up and got back.
constexpr std::chrono::milliseconds kQuickWrite(1);
// A stream is looked at this often, to see whether it has stalled.
constexpr auto kStallCheckInterval = kStreamPatience / 12;

// What to do when an operation on the completion queue ends.
struct Completion {
  std::shared_ptr<Call> call;
  std::function<void(bool ok)> next;
  // gRPC orders what came before the operation ahead of its end, but in a library where a race
  // detector cannot see it. This repeats that order.
  std::atomic<bool> started = false;
};

std::string_view AuthorizationOf(const grpc::ServerContext& context) {
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

// gRPC writes `ipv4:127.0.0.1:PORT` or `ipv6:%5B::1%5D:PORT`.
Address PeerOf(const grpc::ServerContext& context) {
  const std::string peer = absl::StrReplaceAll(context.peer(), {{"%5B", "["}, {"%5D", "]"}});
  return Address::Parse(peer.substr(peer.find(':') + 1)).value_or(Address());
}

}  // namespace

bool HandleCompletion(grpc::CompletionQueue& completions) {
  void* tag = nullptr;
  bool ok = false;
  if (!completions.Next(&tag, &ok)) return false;
  const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
  static_cast<void>(completion->started.load(std::memory_order_acquire));
  completion->next(ok);
  return true;
}

Call::Call(const Method& method) : open_(method.setting.open_calls.Open()), method_(method) {}

void* Call::Tag(Continuation next) {
  auto* completion = new Completion{shared_from_this(), std::move(next)};
  completion->started.store(true, std::memory_order_release);
  return completion;
}

void* Call::ArrivalTag() {
  void* closed = Tag([this](bool) { Close(); });
  context_.AsyncNotifyWhenDone(closed);
  return Tag([this, closed](bool arrived) {
    // The server has shut down, and no other completion will come.
    if (!arrived) return delete static_cast<Completion*>(closed);
    arrival_time_ = Clock::now();
    method_.expect();
    const absl::Status admitted = method_.queue ? Admit(*method_.queue) : absl::OkStatus();
    admitted.ok() ? Begin() : End(admitted);
  });
}

absl::Status Call::Admit(Queue queue) {
  const CallSetting& setting = method_.setting;
  const Access& access = setting.backend.access;
  // Only its owner can open a Unix socket.
  if (access.owner_only() && !setting.address.is_unix()) {
    RETURN_IF_ERROR(CheckSameAccount(PeerOf(context_), setting.address));
  }
  ASSIGN_OR_RETURN(user_, access.Identify(access.needs_token() ? AuthorizationOf(context_) : ""));
  ASSIGN_OR_RETURN(job_, service().scheduler().NewJob(user_->name, queue));
  return absl::OkStatus();
}

void Call::Close() {
  if (context_.IsCancelled()) stop_.request_stop();
  std::unique_lock lock(mutex_);
  closed_ = true;
  if (alarm_) alarm_->Cancel();
  const std::function<void()> wake = std::exchange(on_cancel_, nullptr);
  lock.unlock();
  if (wake) wake();
}

void Call::OnCancel(std::function<void()> wake) {
  std::unique_lock lock(mutex_);
  if (!closed_) return on_cancel_.swap(wake);
  lock.unlock();
  wake();
}

void Call::End(const absl::Status& status) {
  if (job_) job_->meter().Rest();
  Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
         Tag([](bool) {}));
  method_.record(user_, status, Clock::now() - arrival_time_);
}

absl::Status Call::Handle(const std::function<absl::Status(const Caller&)>& handle) {
  if (cancelled()) return CallerGone();
  const Caller caller = {*user_, *job_, {.pool = job_.get(), .stop = stop_.get_token()}};
  return job_->WithinBudget(
      subject_, caller.execution.stop, [&] { return handle(caller); }, [&] { return !has_sent_; });
}

void Call::Compute(std::function<absl::Status(const Caller&)> handle, std::function<void()> next) {
  job_->Post([self = shared_from_this(), handle = std::move(handle), next = std::move(next)] {
    const absl::Status status = self->Handle(handle);
    status.ok() ? next() : self->End(status);
  });
}

void Call::Answer(size_t request_bytes, std::function<absl::Status(const Caller&)> handle) {
  absl::Status status = job_->HoldRequest(request_bytes);
  if (!status.ok()) return End(status);
  if (method_.queue == Queue::kEvaluations &&
      method_.setting.listeners.RunHere(*job_, [&] { status = Handle(handle); })) {
    return End(status);
  }
  Compute(std::move(handle), [this] { End(absl::OkStatus()); });
}

void* Call::StreamTag(Continuation next) {
  const std::scoped_lock lock(mutex_);
  waiting_since_ = Clock::now();
  if (!alarm_) {
    alarm_.emplace();
    SetAlarm();
  }
  return Tag([this, next = std::move(next)](bool ok) {
    std::unique_lock ended(mutex_);
    waiting_since_.reset();
    ended.unlock();
    next(ok);
  });
}

void Call::SetAlarm() {
  if (closed_) return;
  const auto check = [this](bool rang) {
    const std::scoped_lock lock(mutex_);
    if (!rang) return;
    if (waiting_since_ && Clock::now() - *waiting_since_ > kStreamPatience) context_.TryCancel();
    SetAlarm();
  };
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): StreamTag() has made it.
  alarm_->Set(&method_.setting.completions, std::chrono::system_clock::now() + kStallCheckInterval,
              Tag(check));
}

absl::Status Call::AwaitWrite(absl::FunctionRef<void(void*)> start) {
  const Exempt exempt;
  has_sent_ = true;
  const auto written = std::make_shared<std::promise<bool>>();
  std::future<bool> result = written->get_future();
  start(StreamTag([written](bool ok) { written->set_value(ok); }));
  if (result.wait_for(kQuickWrite) != std::future_status::ready) {
    const Turn::Waiting waiting;
    result.wait();
  }
  Turn::Poll();
  return result.get() ? absl::OkStatus() : CallerGone();
}

}  // namespace steelyard::server
