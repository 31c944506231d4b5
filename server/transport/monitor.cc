#include "server/transport/monitor.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "server/system/log.h"

namespace steelyard::server {
namespace {

constexpr const char* kMemoryGauge = "steelyard_memory_bytes";

Level LevelOf(const absl::Status& status, bool frequent) {
  if (absl::IsInternal(status) || absl::IsDataLoss(status)) return Level::kError;
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
      absl::IsResourceExhausted(status))
    return Level::kWarning;
  // To log each refusal would add to an overload.
  return frequent && (status.ok() || absl::IsUnavailable(status)) ? Level::kDebug : Level::kInfo;
}

}  // namespace

struct Monitor::Families {
  prometheus::Gauge& AddGauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("steelyard_calls_total")
                                                       .Help("Calls that have ended")
                                                       .Register(registry);
  prometheus::Family<prometheus::Histogram>& seconds =
      prometheus::BuildHistogram()
          .Name("steelyard_call_seconds")
          .Help("Time from a call's arrival to its reply")
          .Register(registry);
  prometheus::Gauge& memory = AddGauge(kMemoryGauge, "Memory in use, of the budget");
  prometheus::Gauge& budget = AddGauge("steelyard_memory_budget_bytes", "The memory budget");
  prometheus::Gauge& runs = AddGauge("steelyard_active_runs", "Runs that are queued or sampling");
};

Monitor::Monitor() : families_(std::make_unique<Families>()) {}
Monitor::~Monitor() = default;

Monitor::Recorder Monitor::RecorderFor(const std::string& method, bool frequent) {
  auto* calls = &families_->calls;
  auto* successes = &calls->Add({{"method", method}, {"code", "OK"}});
  auto* seconds = &families_->seconds.Add(
      {{"method", method}},
      prometheus::Histogram::BucketBoundaries{1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.1, 1, 10, 100});
  return [=](const User* user, const absl::Status& status, std::chrono::duration<double> time) {
    seconds->Observe(time.count());
    const std::string code = absl::StatusCodeToString(status.code());
    (status.ok() ? *successes : calls->Add({{"method", method}, {"code", code}})).Increment();
    const Level level = LevelOf(status, frequent);
    if (!IsLogged(level)) return;
    Log(level, "call",
        {{"method", method},
         {"user", user == nullptr ? "" : user->name},
         {"code", code},
         {"seconds", Cat(time.count())},
         {"error", std::string(status.message())}});
  };
}

std::string Monitor::Metrics(const User& reader, const Gauges& gauges) {
  families_->memory.Set(gauges.memory_bytes);
  families_->budget.Set(gauges.memory_budget_bytes);
  families_->runs.Set(gauges.active_runs);
  std::vector<prometheus::MetricFamily> families = families_->registry.Collect();
  // Equal tables share their memory, so an upload that adds none shows that another user holds it.
  if (!reader.admin) {
    std::erase_if(families, [](const auto& family) { return family.name == kMemoryGauge; });
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace steelyard::server
