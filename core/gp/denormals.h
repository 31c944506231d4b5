#pragma once

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace steelyard::gp {

// While it lives, results below 1e-308 on this thread become 0. Covariances between distant
// points decay through that range, where many processors are a hundred times slower.
class FlushDenormals {
#if defined(__SSE2__)
 public:
  FlushDenormals() {
    if (!was_on_) _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  }
  ~FlushDenormals() {
    if (!was_on_) _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_OFF);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  bool was_on_ = _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
#else
 public:
  // ARM's own mode would flush operands too, so there they are left alone.
  FlushDenormals() {}  // NOLINT(modernize-use-equals-default): a trivial one counts as unused.
#endif
};

}  // namespace steelyard::gp
