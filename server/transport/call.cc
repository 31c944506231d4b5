#include "server/transport/call.h"

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "server/system/errors.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

std::string_view AuthorizationOf(const grpc::ServerContext& context) {
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace

Call::Call(const Method& method)
    : method_(method),
      arrived_([this](bool ok) { Arrive(ok); }),
      finished_([this](bool) { Release(); }),
      closed_([this](bool) {
        if (context_.IsCancelled()) stop_.request_stop();
        Release();
      }) {
  method.dispatcher.CallBegan();
  context_.AsyncNotifyWhenDone(closed_.Tag());
}

void Call::Arrive(bool ok) {
  // The server has shut down, and no other completion will come.
  if (!ok) {
    delete this;
    return;
  }
  arrival_time_ = Clock::now();
  method_.expect();
  const Access& access = method_.access;
  const absl::StatusOr<const User*> user =
      access.Identify(access.needs_token() ? AuthorizationOf(context_) : "");
  if (!user.ok()) return End(user.status());
  user_ = *user;
  if (!method_.dispatcher.Admit(method_.queue, [this] { Run(); })) {
    End(absl::UnavailableError("the server is busy: its queue is full"));
  }
}

void Call::Run() {
  const absl::Status status = Guarded([this] {
    return stop_.stop_requested() ? CallerGone()
                                  : Handle({.user = *user_, .stop = stop_.get_token()});
  });
  method_.queue.Answering();
  End(status);
}

void Call::End(const absl::Status& status) {
  // Once it is finished, another thread may delete the call.
  ++holds_;
  Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
         finished_.Tag());
  method_.record(user_, status, Clock::now() - arrival_time_);
  Release();
}

void Call::Release() {
  if (--holds_ == 0) delete this;
}

bool Call::Await(absl::FunctionRef<void(void*)> start) {
  std::mutex mutex;
  std::condition_variable ended;
  std::optional<bool> result;
  Completion completion([&](bool ok) {
    const std::scoped_lock lock(mutex);
    result = ok;
    ended.notify_one();
  });
  start(completion.Tag());
  std::unique_lock lock(mutex);
  const auto has_ended = [&] { return result.has_value(); };
  if (!ended.wait_for(lock, kStreamPatience, has_ended)) {
    context_.TryCancel();
    ended.wait(lock, has_ended);
  }
  return result.value_or(false);
}

}  // namespace steelyard::server
