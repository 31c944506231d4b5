#include "server/system/machine.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace steelyard::server {
namespace {

// The process may pass its budget by a fifth, and the system needs some memory for files.
constexpr double kBudgetPartOfMemory = 0.75;
// Stacks and malloc's arenas take much address space that holds no memory.
constexpr double kBudgetPartOfAddresses = 0.3;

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
  bytes = kBudgetPartOfMemory * std::min(bytes, ReadCgroupLimits().bytes.value_or(bytes));
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0) {
    bytes = std::min(bytes, kBudgetPartOfAddresses * static_cast<double>(space.rlim_cur));
  }
  return static_cast<size_t>(bytes);
}

void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void TuneAllocator([[maybe_unused]] size_t budget, [[maybe_unused]] int cores) {
#ifdef __GLIBC__
  // Each arena keeps freed memory at its top, up to the threshold, and no call can return that.
  constexpr size_t kArenaTopsInABudget = 16;
  // The range over which malloc would move the threshold itself.
  constexpr size_t kLeastThreshold = 128 << 10;
  constexpr size_t kMostThreshold = 64 << 20;
  // One for each core's worker and its listener, and two for the rest.
  const int arenas = 2 * cores + 2;
  const size_t threshold =
      std::clamp(budget / kArenaTopsInABudget / arenas, kLeastThreshold, kMostThreshold);
  mallopt(M_ARENA_MAX, arenas);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(threshold));
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(threshold / 2));
#endif
}

ResidentMemory::ResidentMemory() : file_(open("/proc/self/statm", O_RDONLY | O_CLOEXEC)) {}

int64_t ResidentMemory::Read() const {
  std::array<char, 128> text = {};
  if (pread(file_.number(), text.data(), text.size() - 1, 0) <= 0) return 0;
  // Pages of address space, resident pages, and those of them that are of files.
  std::array<int64_t, 3> pages = {};
  char* rest = text.data();
  for (int64_t& count : pages) count = std::strtoll(rest, &rest, 10);
  return (pages[1] - pages[2]) * sysconf(_SC_PAGESIZE);
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

size_t RaiseOpenFileLimit() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised = {files.rlim_max, files.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
}

}  // namespace steelyard::server
