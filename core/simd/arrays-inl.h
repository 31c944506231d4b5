// Loops over arrays of any length, whose bodies are written once for vectors and for the doubles
// that are left at the end.

#if defined(STEELYARD_ARRAYS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_ARRAYS_INL_H_
#undef STEELYARD_ARRAYS_INL_H_
#else
#define STEELYARD_ARRAYS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>

#include "core/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// A place in the arrays, where a vector starts.
struct AtVector {
  HWY_INLINE Vec operator()(const double* array) const { return Get(array + index); }
  HWY_INLINE Vec operator()(double scalar) const { return Splat(scalar); }
  HWY_INLINE void Set(double* array, Vec value) const { Put(value, array + index); }

  size_t index;
};

struct AtDouble {
  HWY_INLINE double operator()(const double* array) const { return array[index]; }
  HWY_INLINE double operator()(double scalar) const { return scalar; }
  HWY_INLINE void Set(double* array, double value) const { array[index] = value; }

  size_t index;
};

// Calls body(at), with an AtVector for as long as one fits, and then with an AtDouble.
template <typename Body>
HWY_INLINE void ForEachElement(size_t count, Body body) {
  size_t i = 0;
  for (; i + kWidth <= count; i += kWidth) body(AtVector{i});
  for (; i < count; ++i) body(AtDouble{i});
}

// A sum that such a body adds to.
class Tally {
 public:
  HWY_INLINE Tally() : lanes_(Splat(0)) {}

  HWY_INLINE void operator+=(Vec values) { lanes_ += values; }
  HWY_INLINE void operator+=(double value) { rest_ += value; }
  HWY_INLINE double total() const { return LaneSum(lanes_) + rest_; }

 private:
  Vec lanes_;
  double rest_ = 0;
};

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
