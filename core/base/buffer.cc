#include "core/base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <new>
#include <span>
#include <thread>
#include <tuple>
#include <utility>

namespace steelyard {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// From this size on, spare buffers are kept where any thread can use or free them. An evaluation
// that needs so much takes far longer than the lock does.
constexpr size_t kLargeSpareSize = (size_t{128} << 10) / sizeof(double);
constexpr size_t kMostLargeSpareSize = (size_t{256} << 20) / sizeof(double);

// Scratch lives on the call stack, so a stack of buffers gives each user its own back.
class SmallSpares {
 public:
  Buffer Take() { return count_ == 0 ? Buffer() : std::move(buffers_[--count_]); }

  void Keep(Buffer buffer) {
    if (count_ < buffers_.size()) buffers_[count_++] = std::move(buffer);
  }

 private:
  std::array<Buffer, 8> buffers_;
  size_t count_ = 0;
};

// Allocates nothing under its lock, since an allocation may itself ask for spares to be freed.
class LargeSpares {
 public:
  // The smallest that is large enough. This thread's own come first, since they are in its cache.
  Buffer Take(size_t size) {
    const auto rank = [size, me = std::this_thread::get_id()](const Spare& spare) {
      return std::tuple(!Suits(spare.buffer, size), spare.thread != me, spare.buffer.size());
    };
    const std::scoped_lock lock(mutex_);
    const auto best = std::ranges::min_element(spares(), {}, rank);
    return count_ > 0 && Suits(best->buffer, size) ? Remove(*best) : Buffer();
  }

  void Keep(Buffer buffer) {
    if (buffer.size() > kMostLargeSpareSize) return;
    const std::scoped_lock lock(mutex_);
    while (count_ == spares_.size() || size_ + buffer.size() > kMostLargeSpareSize) {
      Remove(spares_.front());
    }
    size_ += buffer.size();
    spares_[count_++] = {std::move(buffer), std::this_thread::get_id()};
  }

  Buffer TakeOldest() {
    const std::scoped_lock lock(mutex_);
    return count_ == 0 ? Buffer() : Remove(spares_.front());
  }

 private:
  struct Spare {
    Buffer buffer;
    std::thread::id thread;
  };

  static bool Suits(const Buffer& buffer, size_t size) {
    return buffer.size() >= size && buffer.size() <= 2 * size;
  }

  std::span<Spare> spares() { return {spares_.data(), count_}; }

  Buffer Remove(Spare& spare) {
    Buffer buffer = std::move(spare.buffer);
    std::move(&spare + 1, spares_.data() + count_--, &spare);
    size_ -= buffer.size();
    return buffer;
  }

  std::mutex mutex_;
  // Oldest first.
  std::array<Spare, 128> spares_;
  size_t count_ = 0;
  size_t size_ = 0;
};

thread_local SmallSpares small_spares;
LargeSpares large_spares;

}  // namespace

void AdviseHugePages(void* start, size_t bytes) {
  // Advice for only a part of a block would split its mapping, which realloc could then not move.
  const size_t offset = reinterpret_cast<uintptr_t>(start) % getpagesize();
  if (bytes >= kHugePage)
    madvise(static_cast<char*>(start) - offset, offset + bytes, MADV_HUGEPAGE);
}

void ReserveLarge(std::vector<double>& values, size_t size) {
  values.reserve(size);
  AdviseHugePages(values.data(), size * sizeof(double));
}

Buffer::Buffer(size_t size) : size_(size) {
  const size_t bytes = size * sizeof(double);
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
  // Prefetching stops at the end of a page, and a bank is streamed from end to end.
  AdviseHugePages(memory, bytes);
  data_.reset(static_cast<double*>(memory));
}

void Buffer::Free::operator()(double* data) const { std::free(data); }

Scratch::Scratch(size_t size)
    : buffer_(size < kLargeSpareSize ? small_spares.Take() : large_spares.Take(size)) {
  if (buffer_.size() < size) buffer_ = Buffer(size);
}

Scratch::~Scratch() {
  if (buffer_.size() < kLargeSpareSize) {
    small_spares.Keep(std::move(buffer_));
  } else {
    large_spares.Keep(std::move(buffer_));
  }
}

bool Scratch::FreeOneSpare() { return large_spares.TakeOldest().size() > 0; }

}  // namespace steelyard
