// Logs and counts calls, for gRPC and HTTP alike. Thread-safe.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "core/base/status.h"
#include "server/system/access.h"

namespace steelyard::server {

class Monitor {
 public:
  // Records one call that has ended. `user` is null if the caller was not identified.
  using Recorder = std::function<void(const User* user, const absl::Status& status,
                                      std::chrono::duration<double> time)>;

  struct Gauges {
    double memory_bytes = 0;
    double memory_budget_bytes = 0;
    double active_runs = 0;
  };

  Monitor();
  ~Monitor();

  // A method that is `frequent` would flood the log, so its successes are logged only for
  // debugging. The recorder may not outlive the monitor.
  Recorder RecorderFor(const std::string& method, bool frequent);

  // In Prometheus's text format.
  std::string Metrics(const User& reader, const Gauges& gauges);

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace steelyard::server
