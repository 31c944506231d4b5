#include "core/io/tables/large_buffers.h"

#include <sys/mman.h>

#include <memory>
#include <new>

namespace steelyard {
namespace {

void AdviseHugePages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr) {
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

void AllocateNumbers(std::vector<double>& numbers, size_t rows) {
  numbers.reserve(rows);
  AdviseHugePages(numbers.data(), rows * sizeof(double));
  numbers.resize(rows);
}

void AppendBytes(std::string& bytes, std::string_view piece, size_t most_bytes) {
  constexpr size_t kLargeFile = size_t{16} << 20;
  if (bytes.size() >= kLargeFile && bytes.size() + piece.size() > bytes.capacity()) {
    try {
      bytes.reserve(most_bytes);
      AdviseHugePages(bytes.data(), bytes.capacity());
    } catch (const std::bad_alloc&) {
      bytes.reserve(2 * bytes.size());  // Addresses are limited here.
    }
  }
  bytes += piece;
}

}  // namespace steelyard
