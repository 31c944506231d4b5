#include "core/base/buffer.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <new>
#include <utility>

namespace steelyard {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestKept = size_t{1} << 19;

// Scratch lives on the call stack, so a stack of buffers gives each user its own back.
struct Spares {
  std::array<Buffer, 8> buffers;
  size_t count = 0;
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

Scratch::Scratch(size_t size) {
  if (spares.count > 0) buffer_ = std::move(spares.buffers[--spares.count]);
  if (buffer_.size() < size) buffer_ = Buffer(size);
}

Scratch::~Scratch() {
  if (buffer_.size() <= kLargestKept && spares.count < spares.buffers.size()) {
    spares.buffers[spares.count++] = std::move(buffer_);
  }
}

}  // namespace steelyard
