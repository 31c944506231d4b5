// The instructions of a TileProgram, compiled for each instruction set and chosen at run time.

#include <algorithm>
#include <optional>

#include "core/formula/fuser.h"
#include "core/formula/tile_program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/formula/kernels_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/formula/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

// Vectors in flight, enough to hide the latency of a multiply-add.
constexpr size_t kUnroll = kWidth == 8 ? 8 : 4;

// One instruction on one tile.
struct Task {
  const Instruction& instruction;
  const TileState& state;
  size_t count;

  size_t padded() const { return RoundUp(count, kLanes); }
  bool by_row(size_t operand) const {
    return instruction.operands[operand].kind == Operand::Kind::kRows;
  }
  const double* rows(size_t operand) const {
    return state.rows[instruction.operands[operand].slot];
  }
  const double& scalar(size_t operand) const {
    return state.scalars[instruction.operands[operand].slot];
  }
  double at(size_t operand, size_t row) const {
    return by_row(operand) ? rows(operand)[row] : scalar(operand);
  }
  double* result() const { return state.rows[instruction.result]; }
};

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
  const Mask special = hn::IsNaN(exponent);
  if (HWY_LIKELY(hn::AllFalse(kDoubles, special))) return Exp(exponent);
  return hn::IfThenElse(special, EachLane([](double x, double y) { return std::pow(x, y); }, a, b),
                        Exp(exponent));
}

HWY_INLINE Vec LogAddExp(Vec a, Vec b) {
  return Greatest(a, b) + Log1p(Exp(hn::IfThenZeroElse(a == b, hn::Neg(hn::Abs(a - b)))));
}

// sum + a b, where in an adjoint a NaN product counts as 0.
template <bool kAdjoint>
HWY_INLINE Vec AddProduct(Vec a, Vec b, Vec sum) {
  if constexpr (!kAdjoint) return hn::MulAdd(a, b, sum);
  const Vec product = a * b;
  return sum +
         hn::IfThenElseZero(product == product, product);  // NOLINT(misc-redundant-expression)
}

// Where a sum's terms are, in the order of its operands. `b` is null if there is one factor.
struct Summand {
  double scale;
  const double* a;
  const double* b;
};

// Keeps the terms in registers, and goes down the rows. The last kProducts terms have two factors.
template <bool kAdjoint, size_t kTerms, unsigned kProducts>
HWY_NOINLINE void ShortSum(double offset, const Summand* summands, size_t end, double* result) {
  std::array<Summand, kTerms> terms;
  std::copy_n(summands, kTerms, terms.begin());
#pragma GCC unroll 2
  for (size_t i = 0; i < end; i += kWidth) {
    Vec sum = Splat(offset);
#pragma GCC unroll 4
    for (size_t k = 0; k < kTerms; ++k) {
      const Vec scale = Splat(terms[k].scale);
      const Vec a = Get(terms[k].a + i);
      sum = k + kProducts < kTerms ? AddProduct<kAdjoint>(scale, a, sum)
                                   : AddProduct<kAdjoint>(scale * a, Get(terms[k].b + i), sum);
    }
    Put(sum, result + i);
  }
}

// Keeps some rows in registers, and goes through the terms.
template <bool kAdjoint, size_t kVectors>
HWY_INLINE void LongSum(double offset, std::span<const Summand> terms, size_t first,
                        double* result) {
  std::array<Vec, kVectors> sums;
#pragma GCC unroll 8
  for (Vec& sum : sums) sum = Splat(offset);
  for (const Summand& term : terms) {
    const Vec scale = Splat(term.scale);
    const double* const a = term.a + first;
    if (term.b == nullptr) {
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v)
        sums[v] = AddProduct<kAdjoint>(scale, Get(a + v * kWidth), sums[v]);
    } else {
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) {
        sums[v] = AddProduct<kAdjoint>(scale * Get(a + v * kWidth),
                                       Get(term.b + first + v * kWidth), sums[v]);
      }
    }
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) Put(sums[v], result + first + v * kWidth);
}

template <bool kAdjoint, size_t... kShapes>
constexpr auto ShortSums(std::index_sequence<kShapes...>) {
  return std::array{&ShortSum<kAdjoint, kShapes / 5, std::min(kShapes % 5, kShapes / 5)>...};
}

template <bool kAdjoint>
HWY_NOINLINE void Sum(const Task& task) {
  const size_t count = task.instruction.operands.size() / 3;
  std::array<Summand, kMostProducts> terms;
  size_t products = 0;
  for (size_t k = 0; k < count; ++k) {
    const bool product = task.by_row(3 * k + 3);
    terms[k] = {task.scalar(3 * k + 1), task.rows(3 * k + 2),
                product ? task.rows(3 * k + 3) : nullptr};
    products += product ? 1 : 0;
  }
  const size_t end = task.padded();
  if (count <= 4) {
    static constexpr auto kShortSums = ShortSums<kAdjoint>(std::make_index_sequence<25>());
    return kShortSums[5 * count + products](task.scalar(0), terms.data(), end, task.result());
  }
  size_t i = 0;
  for (; i + 8 * kWidth <= end; i += 8 * kWidth)
    LongSum<kAdjoint, 8>(task.scalar(0), {terms.data(), count}, i, task.result());
  for (; i < end; i += kWidth)
    LongSum<kAdjoint, 1>(task.scalar(0), {terms.data(), count}, i, task.result());
}

template <bool kProduct>
HWY_INLINE double Dot(const double* a, const double* b, size_t count, auto add) {
  std::array<Vec, 4> sums = {Splat(0), Splat(0), Splat(0), Splat(0)};
  size_t i = 0;
  for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
#pragma GCC unroll 4
    for (size_t v = 0; v < 4; ++v) {
      sums[v] =
          add(Get(a + i + v * kWidth), kProduct ? Get(b + i + v * kWidth) : Splat(1), sums[v]);
    }
  }
  for (; i < count; i += kWidth)
    sums[0] = add(Get(a + i), kProduct ? Get(b + i) : Splat(1), sums[0]);
  return LaneSum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

HWY_NOINLINE void Total(const Task& task) {
  const auto plain = [](Vec a, Vec b, Vec sum) HWY_ATTR { return AddProduct<false>(a, b, sum); };
  const auto careful = [](Vec a, Vec b, Vec sum) HWY_ATTR { return AddProduct<true>(a, b, sum); };
  const double* const a = task.rows(0);
  const size_t count = task.padded();
  double total =
      task.by_row(1) ? Dot<true>(a, task.rows(1), count, plain) : Dot<false>(a, a, count, plain);
  if (std::isnan(total) && task.by_row(1)) total = Dot<true>(a, task.rows(1), count, careful);
  task.state.totals[task.instruction.result] += total;
}

HWY_NOINLINE void GroupTotals(const Task& task) {
  const double* const values = task.rows(0);
  const double* const groups = task.rows(1);
  double* const totals = task.state.totals + task.instruction.result;
  const double count = task.instruction.index;
  if (count <= 2 * kWidth) {
    for (size_t group = 0; group < count; ++group) {
      const auto add = [group](Vec value, Vec of, Vec sum)
                           HWY_ATTR { return sum + hn::IfThenElseZero(of == Splat(group), value); };
      totals[group] += Dot<true>(values, groups, task.padded(), add);
    }
    return;
  }
  for (size_t i = 0; i < task.count; ++i) {
    if (groups[i] >= 0 && groups[i] < count) totals[static_cast<int>(groups[i])] += values[i];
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

// Clenshaw's recurrence, in u = 2 t.
template <size_t kVectors>
HWY_INLINE void SeriesRows(std::span<const double> c, Vec slope, Vec intercept, const double* xs,
                           double* result) {
  std::array<Vec, kVectors> u;
  std::array<Vec, kVectors> b1;
  std::array<Vec, kVectors> b2;
  size_t k = c.size() - 1;
  // The steps below go in pairs, so that b1 and b2 never change registers.
  const bool odd = k % 2 == 1;
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    u[v] = hn::MulAdd(Get(xs + v * kWidth), slope, intercept);
    b2[v] = Splat(odd ? 0 : c[k]);
    b1[v] = odd ? Splat(c[k]) : hn::MulAdd(u[v], b2[v], Splat(c[k - 1]));
  }
  for (k -= odd ? 1 : 2; k > 0; k -= 2) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) b2[v] = hn::MulAdd(u[v], b1[v], Splat(c[k]) - b2[v]);
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) b1[v] = hn::MulAdd(u[v], b2[v], Splat(c[k - 1]) - b1[v]);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v)
    Put(hn::MulAdd(u[v] * Splat(0.5), b1[v], Splat(c[0]) - b2[v]), result + v * kWidth);
}

// False if the series did not converge.
HWY_NOINLINE bool SumSeries(const Task& task, const Series& series) {
  const std::span<const double> c = series.coefficients(task.instruction.index);
  if (c.empty()) return false;
  const Vec slope = Splat(2 / series.half_width());
  const Vec intercept = Splat(-2 * series.middle() / series.half_width());
  const double* const xs = task.rows(0);
  double* const result = task.result();
  const size_t end = task.padded();
  size_t i = 0;
  for (; i + kUnroll * kWidth <= end; i += kUnroll * kWidth)
    SeriesRows<kUnroll>(c, slope, intercept, xs + i, result + i);
  for (; i < end; i += kWidth) SeriesRows<1>(c, slope, intercept, xs + i, result + i);
  return true;
}

HWY_NOINLINE void EvaluateCurve(const Task& task) {
  constexpr size_t kFewestForSeries = 24;
  const Instruction& instruction = task.instruction;
  if (instruction.series && SumSeries(task, task.state.series[*instruction.series])) return;

  absl::InlinedVector<double, Curve::kMostArguments> arguments(instruction.operands.size() - 1);
  bool same_arguments = true;
  for (size_t k = 0; k < arguments.size(); ++k) {
    arguments[k] = task.at(k + 1, 0);
    same_arguments = same_arguments && !task.by_row(k + 1);
  }
  if (same_arguments && task.count >= kFewestForSeries) {
    const auto [low, high] = FiniteRange({task.rows(0), task.count});
    if (SumSeries(task, Series(*instruction.curve, arguments, low, high,
                               Series::Wanted().set(instruction.index))))
      return;
  }
  double* const result = task.result();
  for (size_t i = 0; i < task.count; ++i) {
    for (size_t k = 0; k < arguments.size(); ++k) arguments[k] = task.at(k + 1, i);
    result[i] = instruction.curve->At(task.at(0, i), arguments, instruction.index);
  }
  std::fill(result + task.count, result + task.padded(), result[0]);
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
      STEELYARD_MAP(kLogAddExp, LogAddExp(a, b));
      STEELYARD_MAP(kIsFinite, Truth(hn::Abs(a) < Splat(kInfinity)));
    default:
      return MapEachRow(task);
  }
}

#undef STEELYARD_MAP

}  // namespace

void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count) {
  // Between instructions, a part of the next tile is asked for, so that memory works meanwhile.
  const Upcoming& upcoming = state.upcoming;
  const size_t part =
      RoundUp(DivideUp(upcoming.rows, std::max<size_t>(instructions.size(), 1)), kLanes);
  size_t fetched = 0;
  for (const Instruction& instruction : instructions) {
    Run({instruction, state, count});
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
