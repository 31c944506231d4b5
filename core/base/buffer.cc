#include "core/base/buffer.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

namespace steelyard {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMostLargeSpareBytes = size_t{256} << 20;

std::atomic<size_t> large_spare_bytes = 0;

// Scratch lives on the call stack, so a stack of buffers gives each user its own back.
class Spares {
 public:
  ~Spares() {
    while (count_ > 0) Take();
  }

  Buffer Take() {
    if (count_ == 0) return {};
    if (const size_t bytes = LargeBytes(buffers_[--count_])) large_spare_bytes -= bytes;
    return std::move(buffers_[count_]);
  }

  void Keep(Buffer buffer) {
    if (count_ == buffers_.size()) return;
    const size_t bytes = LargeBytes(buffer);
    if (bytes > 0 && large_spare_bytes.fetch_add(bytes) + bytes > kMostLargeSpareBytes) {
      large_spare_bytes -= bytes;
    } else {
      buffers_[count_++] = std::move(buffer);
    }
  }

 private:
  // Small buffers go uncounted, so that quick evaluations share no cache line.
  static size_t LargeBytes(const Buffer& buffer) {
    const size_t bytes = buffer.size() * sizeof(double);
    return bytes >= kHugePage ? bytes : 0;
  }

  std::array<Buffer, 8> buffers_;
  size_t count_ = 0;
};

thread_local Spares spares;

}  // namespace

Buffer::Buffer(size_t size) : size_(size) {
  const size_t bytes = size * sizeof(double);
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
  // Prefetching stops at the end of a page, and a bank is streamed from end to end.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  data_.reset(static_cast<double*>(memory));
}

void Buffer::Free::operator()(double* data) const { std::free(data); }

Scratch::Scratch(size_t size) : buffer_(spares.Take()) {
  if (buffer_.size() < size) buffer_ = Buffer(size);
}

Scratch::~Scratch() { spares.Keep(std::move(buffer_)); }

}  // namespace steelyard
