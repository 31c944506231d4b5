#include <algorithm>
#include <array>

#include "core/gp/kernels/transitions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/gp/kernels/transitions_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/gp/kernels/shapes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::gp::HWY_NAMESPACE {
namespace {

// Room for a tile of one factor's matrices.
constexpr size_t kFactorDoubles = Matern52::Matrix::kEntries * kEntryStride;

// A tile of one factor's matrices is a block, which may be larger than the factor needs.
template <size_t kSize>
HWY_INLINE size_t EntryOffset(const Square<kSize>& /*type*/, size_t entry, size_t block_size) {
  return (entry / kSize * block_size + entry % kSize) * kEntryStride;
}

void FillFactor(const Factor& factor, std::span<const double> arguments,
                std::span<const double> steps, size_t block_size, double* block) {
  WithShape(factor, arguments, [=](const auto shape) HWY_ATTR {
    const Vec rate = Splat(arguments[factor.rate]);
    for (size_t row = 0; row < steps.size(); row += kWidth) {
      const auto value = shape.Value(rate * Get(steps.data() + row));
      STEELYARD_UNROLL for (size_t entry = 0; entry < value.kEntries; ++entry) {
        Put(value[entry], block + EntryOffset(value, entry, block_size) + row);
      }
    }
  });
}

void PullBackFactor(const Factor& factor, std::span<const double> arguments,
                    std::span<const double> steps, size_t block_size, const double* block,
                    const double* adjoints, std::span<double> gradient, double* by_step) {
  WithShape(factor, arguments, [=]<typename Function>(const Function shape) HWY_ATTR {
    const Vec rate = Splat(arguments[factor.rate]);
    FactorGradient slopes;
    for (size_t row = 0; row < steps.size(); row += kWidth) {
      typename Function::Matrix value;
      typename Function::Matrix adjoint;
      STEELYARD_UNROLL for (size_t entry = 0; entry < value.kEntries; ++entry) {
        const size_t at = EntryOffset(value, entry, block_size) + row;
        value.entries[entry] = Get(block + at);
        adjoint.entries[entry] = Get(adjoints + at);
      }
      const Vec step = Get(steps.data() + row);
      const Vec by_time = slopes.Add(shape, step, rate * step, value, adjoint);
      if (by_step != nullptr) Put(hn::MulAdd(rate, by_time, Get(by_step + row)), by_step + row);
    }
    slopes.AddTo(factor, 1, gradient);
  });
}

// The transitions of a product with any number of factors.
class Kronecker {
 public:
  Kronecker(const Product& product, std::span<const double> arguments,
            std::span<const double> steps, size_t block_size)
      : factors_(product.factors),
        states_(product.states()),
        arguments_(arguments),
        steps_(steps),
        block_(StateLayout{1, block_size}) {
    for (size_t f = 0; f < factors_.size(); ++f) {
      FillFactor(factors_[f], arguments, steps, States(factors_[f].shape), values_[f]);
    }
  }

  void Fill(double* block) const {
    for (size_t i = 0; i < states_; ++i) {
      for (size_t j = 0; j < states_; ++j) {
        const Offsets offsets = Split(i, j);
        for (size_t row = 0; row < steps_.size(); row += kWidth) {
          Put(Multiply(offsets, row, kMostFactors), block + block_.Entry(0, i, j) + row);
        }
      }
    }
  }

  void PullBack(size_t f, const double* adjoints, std::span<double> gradient,
                double* by_step) const {
    HWY_ALIGN double own[kFactorDoubles] = {};
    for (size_t i = 0; i < states_; ++i) {
      for (size_t j = 0; j < states_; ++j) {
        const Offsets offsets = Split(i, j);
        for (size_t row = 0; row < steps_.size(); row += kWidth) {
          double* sum = own + offsets[f] + row;
          const Vec adjoint = Get(adjoints + block_.Entry(0, i, j) + row);
          Put(hn::MulAdd(adjoint, Multiply(offsets, row, f), Get(sum)), sum);
        }
      }
    }
    const Factor& factor = factors_[f];
    PullBackFactor(factor, arguments_, steps_, States(factor.shape), values_[f], own, gradient,
                   by_step);
  }

 private:
  using Offsets = std::array<size_t, kMostFactors>;

  // The entry of each factor that goes into entry (i, j) of the product.
  Offsets Split(size_t i, size_t j) const {
    Offsets offsets{};
    for (size_t f = 0; f < factors_.size(); ++f) {
      const size_t size = States(factors_[f].shape);
      offsets[f] = StateLayout{1, size}.Entry(0, i % size, j % size);
      i /= size;
      j /= size;
    }
    return offsets;
  }

  HWY_INLINE Vec Multiply(const Offsets& offsets, size_t row, size_t skipped) const {
    Vec product = Splat(1);
    for (size_t f = 0; f < factors_.size(); ++f) {
      if (f != skipped) product *= Get(values_[f] + offsets[f] + row);
    }
    return product;
  }

  HWY_ALIGN double values_[kMostFactors][kFactorDoubles];
  std::span<const Factor> factors_;
  size_t states_;
  std::span<const double> arguments_;
  std::span<const double> steps_;
  StateLayout block_;
};

}  // namespace

void FillTransitions(const Kernel& kernel, std::span<const double> arguments, StateLayout layout,
                     std::span<const double> steps, double* transitions) {
  for (size_t b = 0; b < layout.blocks; ++b) {
    const Product& product = kernel.products[b];
    double* block = transitions + layout.Entry(b, 0, 0);
    if (product.factors.size() == 1) {
      FillFactor(product.factors[0], arguments, steps, layout.block_size, block);
    } else {
      Kronecker(product, arguments, steps, layout.block_size).Fill(block);
    }
  }
}

void PullBackTransitions(const Kernel& kernel, std::span<const double> arguments,
                         StateLayout layout, std::span<const double> steps,
                         const double* transitions, const double* adjoints,
                         std::span<double> gradient, double* by_step) {
  for (size_t b = 0; b < layout.blocks; ++b) {
    const Product& product = kernel.products[b];
    const size_t at = layout.Entry(b, 0, 0);
    if (product.factors.size() == 1) {
      PullBackFactor(product.factors[0], arguments, steps, layout.block_size, transitions + at,
                     adjoints + at, gradient, by_step);
      continue;
    }
    const Kronecker kronecker(product, arguments, steps, layout.block_size);
    for (size_t f = 0; f < product.factors.size(); ++f) {
      kronecker.PullBack(f, adjoints + at, gradient, by_step);
    }
  }
}

}  // namespace steelyard::gp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard::gp {

HWY_EXPORT(FillTransitions);
HWY_EXPORT(PullBackTransitions);

void FillTransitions(const Kernel& kernel, std::span<const double> arguments, StateLayout layout,
                     std::span<const double> steps, double* transitions) {
  HWY_DYNAMIC_DISPATCH(FillTransitions)(kernel, arguments, layout, steps, transitions);
}

void PullBackTransitions(const Kernel& kernel, std::span<const double> arguments,
                         StateLayout layout, std::span<const double> steps,
                         const double* transitions, const double* adjoints,
                         std::span<double> gradient, double* by_step) {
  HWY_DYNAMIC_DISPATCH(PullBackTransitions)
  (kernel, arguments, layout, steps, transitions, adjoints, gradient, by_step);
}

}  // namespace steelyard::gp
#endif
