// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace steelyard::server {

// By the affinity mask and the cgroup's CPU quota.
int UsableCores();

// By the machine's memory, the cgroup's limit and `ulimit -v`, less a margin for what the
// server does not count.
size_t DefaultMemoryBudget();

struct CgroupLimits {
  std::optional<double> cores;
  std::optional<double> bytes;
};

// The tightest limits on the way from the process's group to the root, in cgroups v1 or v2.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& membership = "/proc/self/cgroup",
                              const std::filesystem::path& mount = "/sys/fs/cgroup");

// Hands memory that was freed back to the system, which malloc does not do by itself.
void ReturnFreedMemory();

}  // namespace steelyard::server
