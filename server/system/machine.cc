#include "server/system/machine.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace steelyard::server {
namespace {

// The numbers at the start of a file. "max" and -1, which mean no limit, end them.
std::vector<double> LeadingNumbers(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (double number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void Tighten(std::optional<double>& limit, double value) {
  limit = std::min(limit.value_or(value), value);
}

void ReadGroup(const std::filesystem::path& group, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const double bytes : LeadingNumbers(group / name)) Tighten(limits.bytes, bytes);
  }
  std::vector<double> quota_and_period;
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const double number : LeadingNumbers(group / name)) quota_and_period.push_back(number);
  }
  if (quota_and_period.size() == 2) {
    Tighten(limits.cores, quota_and_period[0] / quota_and_period[1]);
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::filesystem::path& membership,
                              const std::filesystem::path& mount) {
  CgroupLimits limits;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {
    // ID:CONTROLLERS:PATH, where v2 names no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::filesystem::path group = mount / fields[1];
    ReadGroup(group, limits);
    for (const auto& part : std::filesystem::path(fields[2]).relative_path()) {
      ReadGroup(group /= part, limits);
    }
  }
  return limits;
}

int UsableCores() {
  cpu_set_t mask;
  double cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                     ? CPU_COUNT(&mask)
                     : static_cast<int>(std::thread::hardware_concurrency());
  cores = std::min(cores, std::ceil(ReadCgroupLimits().cores.value_or(cores)));
  return std::max(1, static_cast<int>(cores));
}

size_t DefaultMemoryBudget() {
  double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  bytes = 0.75 * std::min(bytes, ReadCgroupLimits().bytes.value_or(bytes));
  // Stacks and malloc's arenas take much address space that holds no memory.
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0) {
    bytes = std::min(bytes, 0.3 * static_cast<double>(space.rlim_cur));
  }
  return static_cast<size_t>(bytes);
}

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace steelyard::server
