// Stands before the C library's allocator, in the way that its manual gives under "Replacing
// malloc". So Heap sees what Eigen, gRPC and SQLite allocate as well as what `new` does.
//
// A sanitizer replaces malloc itself. Under one nothing is counted, and the budget is not enforced.

#include <malloc.h>

#include <cerrno>
#include <cstdlib>

#include "server/sharing/heap.h"

namespace steelyard::server {

int64_t Heap::bytes() {
  int64_t total = 0;
  for (const Counter& counter : counters_) total += counter.bytes.load(std::memory_order_relaxed);
  return total;
}

}  // namespace steelyard::server

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define STEELYARD_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define STEELYARD_SANITIZED
#endif
#endif

#if defined(__GLIBC__) && !defined(STEELYARD_SANITIZED)

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* memory);
}

namespace {

using steelyard::server::Heap;

// With the word before each block, which is a large part of a small one.
int64_t BlockBytes(void* memory) {
  return memory == nullptr ? 0 : static_cast<int64_t>(malloc_usable_size(memory) + sizeof(size_t));
}

// `allocate` takes `bytes` more, in place of a block of `old_bytes`.
template <typename Allocate>
void* Counted(size_t bytes, int64_t old_bytes, Allocate allocate) {
  void* result = Heap::IfAdmitted(bytes, [&] {
    void* memory = allocate();
    if (memory != nullptr) Heap::Count(BlockBytes(memory) - old_bytes);
    return memory;
  });
  if (result == nullptr) errno = ENOMEM;
  return result;
}

}  // namespace

extern "C" {

void* malloc(size_t bytes) noexcept {
  return Counted(bytes, 0, [=] { return __libc_malloc(bytes); });
}

void free(void* memory) noexcept {
  if (memory == nullptr) return;
  Heap::Count(-BlockBytes(memory));
  __libc_free(memory);
}

// The C library notices a product that overflows.
void* calloc(size_t count, size_t size) noexcept {
  return Counted(count * size, 0, [=] { return __libc_calloc(count, size); });
}

void* realloc(void* memory, size_t bytes) noexcept {
  if (memory != nullptr && bytes == 0) {
    free(memory);
    return nullptr;
  }
  const size_t old_bytes = BlockBytes(memory);
  return Counted(bytes > old_bytes ? bytes - old_bytes : 0, old_bytes,
                 [=] { return __libc_realloc(memory, bytes); });
}

void* memalign(size_t alignment, size_t bytes) noexcept {
  return Counted(bytes, 0, [=] { return __libc_memalign(alignment, bytes); });
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }

int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  void* memory = memalign(alignment, bytes);
  if (memory == nullptr) return ENOMEM;
  *result = memory;
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

#endif
