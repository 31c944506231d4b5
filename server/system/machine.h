// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "server/system/descriptor.h"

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

// Keeps the freed memory that malloc holds back to a small part of a budget. Call it before any
// thread starts.
void TuneAllocator(size_t budget, int cores);

// The process's resident memory, apart from mapped files. Reading it allocates nothing.
class ResidentMemory {
 public:
  ResidentMemory();
  // 0 if it is unknown.
  int64_t Read() const;

 private:
  Descriptor file_;
};

std::string HostName();

// Allows as many open files as the system will, and returns how many.
size_t RaiseOpenFileLimit();

}  // namespace steelyard::server
