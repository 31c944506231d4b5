#include "server/store/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <sstream>
#include <utility>

#include "server/system/errors.h"
#include "server/system/log.h"
#include "server/system/machine.h"

namespace steelyard::server {
namespace {

constexpr std::chrono::seconds kRenewalInterval(1);
// A holder that misses this many renewals is taken for dead.
constexpr auto kLeaseTime = 10 * kRenewalInterval;
// Long enough for one small write to reach a file server.
constexpr std::chrono::milliseconds kSettlingTime(100);
// A holder's name is padded to this, so that replacing it needs no room on the disk.
constexpr size_t kHolderBytes = HOST_NAME_MAX + 16;

struct Lease {
  std::string host;
  pid_t process = 0;
  std::pair<time_t, long> renewed;

  std::string holder() const { return Cat(host, " ", process); }
};

// Opens the file afresh, since only that makes NFS look past its cache.
Lease ReadLease(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, kHolderBytes + 1> text = {};
  struct stat status = {};
  Lease lease;
  if (fstat(file.number(), &status) != 0 || read(file.number(), text.data(), kHolderBytes) <= 0) {
    return lease;
  }
  std::istringstream(text.data()) >> lease.host >> lease.process;
  lease.renewed = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return lease;
}

bool WriteHolder(const Descriptor& file, std::string holder) {
  holder.resize(kHolderBytes, ' ');
  return pwrite(file.number(), holder.data(), holder.size(), 0) > 0 && fsync(file.number()) == 0;
}

// Compares no clocks, since those of two machines may differ.
bool IsBeingRenewed(const std::filesystem::path& path, const Lease& lease) {
  for (auto waited = kSettlingTime; waited <= kLeaseTime; waited += kSettlingTime) {
    std::this_thread::sleep_for(kSettlingTime);
    const Lease now = ReadLease(path);
    if (now.process == 0) return false;
    if (now.renewed != lease.renewed) return true;
  }
  return false;
}

}  // namespace

FolderLock::FolderLock(std::filesystem::path path)
    : path_(std::move(path)),
      holder_(Cat(HostName(), " ", getpid())),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {}

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(const std::filesystem::path& folder) {
  std::unique_ptr<FolderLock> lock(new FolderLock(folder / "lock"));
  const Descriptor& file = lock->file_;
  if (!file.is_open()) return SystemError(Cat("write in ", folder.string()));
  const auto taken = [&] {
    const Lease lease = ReadLease(lock->path_);
    return absl::FailedPreconditionError(
        Cat("another server is using ", folder.string(),
            lease.process == 0 ? "" : Cat(": process ", lease.process, " on ", lease.host)));
  };
  // This comes first, since NFS makes the two kinds of lock conflict.
  lock->has_record_locks_ = lockf(file.number(), F_TEST, 0) == 0;
  const bool locked = flock(file.number(), LOCK_EX | LOCK_NB) == 0;
  if (!locked && errno == EWOULDBLOCK) return taken();

  const Lease lease = ReadLease(lock->path_);
  const bool known_dead =
      lease.process == 0 ||
      (lease.host == HostName() && (locked || (kill(lease.process, 0) != 0 && errno == ESRCH)));
  if (!known_dead && IsBeingRenewed(lock->path_, lease)) return taken();
  if (!WriteHolder(file, lock->holder_)) {
    // A full disk must not keep out the server that could free it.
    if (locked) return lock;
    return SystemError(Cat("write in ", folder.string()));
  }
  if (!locked) {
    // Of two servers that start together, the one that wrote last goes on.
    std::this_thread::sleep_for(kSettlingTime);
    if (ReadLease(lock->path_).holder() != lock->holder_) return taken();
  }
  lock->renewer_ = std::jthread(std::bind_front(&FolderLock::Renew, lock.get()));
  return lock;
}

FolderLock::~FolderLock() {
  if (!renewer_.joinable()) return;
  renewer_ = {};
  WriteHolder(file_, "");
}

void FolderLock::Renew(const std::stop_token& stop) const {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  while (!never.wait_for(lock, stop, kRenewalInterval, [&] { return stop.stop_requested(); })) {
    futimens(file_.number(), nullptr);
    const Lease lease = ReadLease(path_);
    if (lease.process == 0 || lease.holder() == holder_) continue;
    Log(Level::kError, "store_taken", {{"by", lease.holder()}});
    // An orderly stop would write to the store.
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace steelyard::server
