// One gRPC call, from its arrival to its end: who made it, its job, and its cancellation. It lives
// for as long as an operation or a task refers to it.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "server/transport/front.h"
#include "server/transport/listeners.h"

namespace steelyard::server {

// Waits for one operation on the queue to end, and does what follows it. False after shutdown.
bool HandleCompletion(grpc::CompletionQueue& completions);

// What the calls of one front share.
struct CallSetting {
  Backend& backend;
  const Address address;
  grpc::ServerCompletionQueue& completions;
  Listeners& listeners;
  OpenCalls& open_calls;
};

// What the calls of one method share.
struct Method {
  const CallSetting& setting;
  // Empty for a probe, which is open to all and needs no job.
  std::optional<Queue> queue;
  Monitor::Recorder record;
  // Makes the Call that waits for the next arrival.
  std::function<void()> expect = {};
};

class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(const Method& method);
  virtual ~Call() = default;

 protected:
  using Continuation = std::function<void(bool ok)>;

  // The tag with which to ask gRPC for the call. Begin() follows, if the caller is admitted.
  void* ArrivalTag();
  virtual void Begin() = 0;
  virtual void Finish(const grpc::Status& status, void* tag) = 0;
  void End(const absl::Status& status);

  // The tag of a read or a write. The call is cancelled if its client stalls.
  void* StreamTag(Continuation next);
  // Starts a write, and blocks until it has ended.
  absl::Status AwaitWrite(absl::FunctionRef<void(void* tag)> start);

  // Calls `handle` within the budget as a task of the call's job, and then `next` if that
  // succeeded.
  void Compute(std::function<absl::Status(const Caller&)> handle, std::function<void()> next);
  // The same for the whole of a call, which then ends.
  void Answer(size_t request_bytes, std::function<absl::Status(const Caller&)> handle);

  // Calls `wake` when the call is cancelled, in place of any earlier one.
  void OnCancel(std::function<void()> wake);
  static absl::Status CallerGone() { return absl::CancelledError("the caller is gone"); }

  grpc::ServerContext& context() { return context_; }
  Service& service() { return method_.setting.backend.service; }
  const User& user() const { return *user_; }
  Job& job() { return *job_; }
  bool cancelled() const { return stop_.stop_requested(); }
  void set_subject(const char* subject) { subject_ = subject; }

 private:
  void* Tag(Continuation next);
  absl::Status Admit(Queue queue);
  void Close();
  absl::Status Handle(const std::function<absl::Status(const Caller&)>& handle);
  // Needs the mutex.
  void SetAlarm();

  // First, so that it outlasts all that refers to the front.
  const std::shared_ptr<void> open_;
  const Method& method_;
  grpc::ServerContext context_;
  std::stop_source stop_;
  const User* user_ = nullptr;
  std::shared_ptr<Job> job_;
  Clock::time_point arrival_time_;
  // What a refusal for want of memory calls the work.
  const char* subject_ = "the call";
  // What has been sent cannot be taken back, so the work cannot start again.
  bool has_sent_ = false;

  Mutex mutex_;
  bool closed_ = false;
  std::function<void()> on_cancel_;
  std::optional<grpc::Alarm> alarm_;
  // When the read or write that is under way began.
  std::optional<Clock::time_point> waiting_since_;
};

}  // namespace steelyard::server
