#include "core/io/tables/large_buffers.h"

#include <sys/mman.h>

#include <memory>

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

}  // namespace steelyard
