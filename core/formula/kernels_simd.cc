// The instructions of a TileProgram, compiled for each instruction set and chosen at run time.

#include <algorithm>

#include "core/formula/tile_program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/formula/kernels_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/formula/curve_kernels-inl.h"
#include "core/formula/sum_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace kernels {
namespace {

// Reads an operand's rows, or the same vector again and again.
class Source {
 public:
  HWY_INLINE Source(const Task& task, size_t operand) {
    if (task.by_row(operand)) {
      data_ = task.rows(operand);
    } else {
      Put(Splat(task.scalar(operand)), same_.data());
      mask_ = 0;
    }
  }
  HWY_INLINE Vec operator[](size_t row) const { return Get(data_ + (row & mask_)); }

 private:
  alignas(64) std::array<double, kWidth> same_;
  const double* data_ = same_.data();
  size_t mask_ = ~size_t{0};
};

template <typename Function>
HWY_NOINLINE void Map(const Task& task, Function function) {
  const size_t arity = task.instruction.operands.size();
  const Source a(task, 0);
  const Source b(task, arity / 2);
  const Source c(task, arity - 1);
  double* const result = task.result();
  const size_t end = task.padded();
#pragma GCC unroll 2
  for (size_t i = 0; i < end; i += kWidth) Put(function(a[i], b[i], c[i]), result + i);
}

HWY_NOINLINE void MapEachRow(const Task& task) {
  const auto function = OperationOf(task.instruction.op).value;
  const size_t arity = task.instruction.operands.size();
  double* const result = task.result();
  for (size_t i = 0; i < task.padded(); ++i) {
    result[i] = function(task.at(0, i), task.at(arity / 2, i), task.at(arity - 1, i));
  }
}

HWY_INLINE Vec Truth(Mask mask) { return hn::IfThenElseZero(mask, Splat(1)); }
HWY_INLINE Mask IsZero(Vec x) { return x == Splat(0); }
HWY_INLINE Vec Least(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a <= b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vec Greatest(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a >= b, hn::IsNaN(a)), a, b); }

HWY_INLINE Vec Power(Vec a, Vec b, Vec log_a) {
  const Vec exponent = b * log_a;
  const Mask special = hn::Not(exponent < Splat(kInfinity));
  if (HWY_LIKELY(hn::AllFalse(kDoubles, special))) return Exp(exponent);
  return hn::IfThenElse(special, EachLane([](double x, double y) { return std::pow(x, y); }, a, b),
                        Exp(exponent));
}

// max(a, b) + log(1 + t), with t = exp(-|a - b|). Two short loops overlap better than one long.
HWY_NOINLINE void LogAddExp(const Task& task) {
  const Source a(task, 0);
  const Source b(task, 1);
  const size_t end = task.padded();
  alignas(64) std::array<double, kTileRows> lesser;
#pragma GCC unroll 2
  for (size_t i = 0; i < end; i += kWidth) {
    const Vec gap = hn::IfThenZeroElse(a[i] == b[i], hn::Abs(a[i] - b[i]));
    Put(hn::IfThenZeroElse(gap > Splat(kExpRange), ExpInRange(hn::Neg(gap))), &lesser[i]);
  }
  double* const result = task.result();
#pragma GCC unroll 2
  for (size_t i = 0; i < end; i += kWidth) {
    const Vec t = Get(&lesser[i]);
    const Vec halved = Truth(t > Splat(std::numbers::sqrt2 - 1));
    const Vec s = (t - halved) / (t + halved + Splat(2));
    // NaN comes through t.
    const Vec rest = hn::MulAdd(halved, Splat(std::numbers::ln2), hn::Max(a[i], b[i]));
    Put(hn::MulAdd(s, hn::MulAdd(s * s, AtanhTail(s * s), Splat(2)), rest), result + i);
  }
}

HWY_NOINLINE void Lookup(const Task& task) {
  const std::span<const Operand> choices = std::span(task.instruction.operands).subspan(1);
  const double* const positions = task.rows(0);
  double* const result = task.result();
  const size_t end = task.padded();
  if (choices.size() > 2 * kWidth) {
    const double count = choices.size();
    for (size_t i = 0; i < end; ++i) {
      const double position = positions[i];
      result[i] = position >= 0 && position < count
                      ? task.state.scalars[choices[static_cast<int>(position)].slot]
                      : kNaN;
    }
    return;
  }
  for (size_t i = 0; i < end; i += kWidth) {
    const Vec position = Get(positions + i);
    Vec chosen = Splat(kNaN);
    Vec candidate = Splat(0);
    for (const Operand& choice : choices) {
      chosen =
          hn::IfThenElse(position == candidate, Splat(task.state.scalars[choice.slot]), chosen);
      candidate = candidate + Splat(1);
    }
    Put(chosen, result + i);
  }
}

HWY_NOINLINE void Search(const Task& task) {
  const std::span<const Operand> edges = std::span(task.instruction.operands).subspan(1);
  const auto value = [&](const Operand& edge) { return task.state.scalars[edge.slot]; };
  const double* const xs = task.rows(0);
  double* const result = task.result();
  if (edges.size() > 8 * kWidth) {
    for (size_t i = 0; i < task.padded(); ++i)
      result[i] = std::ranges::upper_bound(edges, xs[i], {}, value) - edges.begin();
    return;
  }
  for (size_t i = 0; i < task.padded(); i += kWidth) {
    const Vec x = Get(xs + i);
    Vec passed = Splat(edges.size());
    for (const Operand& edge : edges) passed = passed - Truth(x < Splat(value(edge)));
    Put(passed, result + i);
  }
}

#define STEELYARD_MAP(op, expression)                                                           \
  case Op::op:                                                                                  \
    return Map(task, []([[maybe_unused]] Vec a, [[maybe_unused]] Vec b, [[maybe_unused]] Vec c) \
                         HWY_ATTR { return expression; })

HWY_INLINE void Run(const Task& task) {
  const Op op = task.instruction.op;
  if (task.instruction.exact && IsElementwise(op) && (op == Op::kPower || op >= Op::kExp))
    return MapEachRow(task);
  switch (op) {
    case Op::kSum:
      return Sum<false>(task);
    case Op::kAdjointSum:
      return Sum<true>(task);
    case Op::kLogAddExp:
      return LogAddExp(task);
    case Op::kTotal:
      return Total(task);
    case Op::kGroupTotals:
      return GroupTotals(task);
    case Op::kLookup:
      return Lookup(task);
    case Op::kSearch:
      return Search(task);
    case Op::kCurve:
      return EvaluateCurve(task);
      STEELYARD_MAP(kAdd, a + b);
      STEELYARD_MAP(kSubtract, a - b);
      STEELYARD_MAP(kMultiply, a * b);
      STEELYARD_MAP(kDivide, a / b);
      STEELYARD_MAP(kNegate, hn::Neg(a));
      STEELYARD_MAP(kPower, Power(a, b, c));
      STEELYARD_MAP(kLess, Truth(a < b));
      STEELYARD_MAP(kLessOrEqual, Truth(a <= b));
      STEELYARD_MAP(kEqual, Truth(a == b));
      STEELYARD_MAP(kNotEqual, Truth(hn::Not(a == b)));
      STEELYARD_MAP(kAnd, Truth(hn::Not(hn::Or(IsZero(a), IsZero(b)))));
      STEELYARD_MAP(kOr, Truth(hn::Not(hn::And(IsZero(a), IsZero(b)))));
      STEELYARD_MAP(kIf, hn::IfThenElse(IsZero(a), c, b));
      STEELYARD_MAP(kExp, Exp(a));
      STEELYARD_MAP(kExpm1, Expm1(a));
      STEELYARD_MAP(kLog, Log(a));
      STEELYARD_MAP(kLog1p, Log1p(a));
      STEELYARD_MAP(kLog10, Log(a) * Splat(std::numbers::log10e));
      STEELYARD_MAP(kSqrt, hn::Sqrt(a));
      STEELYARD_MAP(kAbs, hn::Abs(a));
      STEELYARD_MAP(kFloor, hn::Floor(a));
      STEELYARD_MAP(kMin, Least(a, b));
      STEELYARD_MAP(kMax, Greatest(a, b));
      STEELYARD_MAP(kSin, Sin(a));
      STEELYARD_MAP(kCos, Cos(a));
      STEELYARD_MAP(kTan, Tan(a));
      STEELYARD_MAP(kAsin, Asin(a));
      STEELYARD_MAP(kAcos, Acos(a));
      STEELYARD_MAP(kAtan, Atan(a));
      STEELYARD_MAP(kTanh, Tanh(a));
      STEELYARD_MAP(kErf, Erf(a));
      STEELYARD_MAP(kErfc, Erfc(a));
      STEELYARD_MAP(kLgamma, LogGamma(a));
      STEELYARD_MAP(kDigamma, Digamma(a));
      STEELYARD_MAP(kLogistic, Splat(1) / (Splat(1) + Exp(hn::Neg(a))));
      STEELYARD_MAP(kIsFinite, Truth(hn::Abs(a) < Splat(kInfinity)));
    default:
      return MapEachRow(task);
  }
}

#undef STEELYARD_MAP

}  // namespace
}  // namespace kernels

void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count) {
  // Between instructions, a part of the next tile is asked for, so that memory works meanwhile.
  const Upcoming& upcoming = state.upcoming;
  const size_t part =
      RoundUp(DivideUp(upcoming.rows, std::max<size_t>(instructions.size(), 1)), kLanes);
  size_t fetched = 0;
  for (const Instruction& instruction : instructions) {
    kernels::Run({instruction, state, count});
    const size_t end = std::min(fetched + part, upcoming.rows);
    for (size_t column = 0; column < upcoming.columns; ++column) {
      const double* const rows = upcoming.first + column * upcoming.stride;
      for (size_t row = fetched; row < end; row += kLanes) __builtin_prefetch(rows + row);
    }
    fetched = end;
  }
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(RunInstructions);
HWY_EXPORT(TargetName);

void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count) {
  HWY_DYNAMIC_DISPATCH(RunInstructions)(instructions, state, count);
}

std::string SimdTargetName() {
  const std::string name = HWY_DYNAMIC_DISPATCH(TargetName)();
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace steelyard
#endif
