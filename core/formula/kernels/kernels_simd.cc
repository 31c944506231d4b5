// The interpreter: a kernel for each instruction, compiled for each instruction set and chosen at
// run time. It runs what machine code does not.

#include <algorithm>

#include "core/formula/kernels/instruction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/formula/kernels/kernels_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/formula/kernels/branch_kernels-inl.h"
#include "core/formula/kernels/branchless-inl.h"
#include "core/formula/kernels/curve_kernels-inl.h"
#include "core/formula/kernels/sum_kernels-inl.h"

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

HWY_INLINE Vec Power(Vec a, Vec b, Vec log_a) {
  const Vec exponent = b * log_a;
  const Mask special = hn::Not(exponent < Splat(kInfinity));
  if (HWY_LIKELY(hn::AllFalse(kDoubles, special))) return Exp(exponent);
  return hn::IfThenElse(special, EachLane([](double x, double y) { return std::pow(x, y); }, a, b),
                        Exp(exponent));
}

// Exact, like std::fmod, to which it leaves quotients that are too large to be whole.
HWY_INLINE Vec Mod(Vec a, Vec b) {
  const Vec quotient = hn::Floor(a / b);
  const Vec rest = hn::NegMulAdd(quotient, b, a);
  if (HWY_NATIVE_FMA && HWY_LIKELY(All(hn::And(hn::Abs(quotient) < Splat(kLargestWhole / 2),
                                               hn::Abs(b) < Splat(kInfinity))))) {
    // The division may have rounded up to the next integer.
    const Mask overshot = hn::Xor(rest, hn::And(b, Splat(-0.0))) < Splat(0);
    return hn::CopySign(rest + hn::IfThenElseZero(overshot, b), b);
  }
  return EachLane([](double x, double y) { return OperationOf(Op::kMod).value(x, y, 0); }, a, b);
}

HWY_INLINE Vec BitAnd(Vec a, Vec b) {
  const hn::RebindToSigned<Doubles> integers;
  const Mask valid = hn::And(hn::And(a == hn::Floor(a), b == hn::Floor(b)),
                             hn::Max(hn::Abs(a), hn::Abs(b)) <= Splat(kLargestWhole));
  const auto bits = hn::And(hn::ConvertTo(integers, hn::IfThenElseZero(valid, a)),
                            hn::ConvertTo(integers, hn::IfThenElseZero(valid, b)));
  return hn::IfThenElse(valid, hn::ConvertTo(kDoubles, bits), Splat(kNaN));
}

HWY_NOINLINE void Lookup(const Task& task) {
  const std::span<const Operand> choices = std::span(task.instruction.operands).subspan(1);
  const double* const positions = task.rows(0);
  double* const result = task.result();
  const double count = choices.size();
  for (size_t i = 0; i < task.padded(); ++i) {
    const double position = positions[i];
    result[i] = position >= 0 && position < count
                    ? task.state.scalars[choices[static_cast<int>(position)].slot]
                    : kNaN;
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
    for (const Operand& edge : edges)
      passed = passed - hn::IfThenElseZero(x < Splat(value(edge)), Splat(1));
    Put(passed, result + i);
  }
}

HWY_NOINLINE void RunRoutine(const Task& task) {
  const Instruction& instruction = task.instruction;
  std::array<Routine::Argument, Routine::kMostArguments> arguments;
  for (size_t i = 0; i < instruction.operands.size(); ++i)
    arguments[i] = {task.by_row(i) ? task.rows(i) : &task.scalar(i), task.by_row(i)};
  Routine::Outputs outputs = {task.result()};
  for (const auto& [output, slot] : instruction.derivatives)
    outputs[output] = task.state.rows[slot];
  instruction.routine->Run(std::span(arguments).first(instruction.operands.size()), task.count,
                           outputs);
  for (double* rows : outputs) {
    if (rows != nullptr) std::fill(rows + task.count, rows + task.padded(), rows[0]);
  }
}

// SLEEF works in twice the precision, so a result that a double can hold comes out exactly.
#ifdef STEELYARD_SLEEF
extern "C" decltype(Vec::raw) STEELYARD_SLEEF(pow, u10)(decltype(Vec::raw), decltype(Vec::raw));
extern "C" decltype(Vec::raw) STEELYARD_SLEEF(log10, u10)(decltype(Vec::raw));

HWY_NOINLINE void MapPrecisely(const Task& task) {
  if (task.instruction.op == Op::kPower)
    return Map(task, [](Vec a, Vec b, Vec)
                         HWY_ATTR { return Vec{STEELYARD_SLEEF(pow, u10)(a.raw, b.raw)}; });
  Map(task, [](Vec a, Vec, Vec) HWY_ATTR { return Vec{STEELYARD_SLEEF(log10, u10)(a.raw)}; });
}
#else
HWY_INLINE void MapPrecisely(const Task& task) { MapEachRow(task); }
#endif

#define STEELYARD_MAP(op, expression)                                                           \
  case Op::op:                                                                                  \
    return Map(task, []([[maybe_unused]] Vec a, [[maybe_unused]] Vec b, [[maybe_unused]] Vec c) \
                         HWY_ATTR { return expression; })

HWY_INLINE void Run(const Task& task) {
  const Op op = task.instruction.op;
  if (task.instruction.exact && IsElementwise(op) && (op == Op::kPower || op >= Op::kExp))
    return MapEachRow(task);
  if (task.instruction.precise) return MapPrecisely(task);
  switch (op) {
    case Op::kLoop:
      return task.instruction.loop(task.state, task.padded());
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
    case Op::kRoutine:
      return task.instruction.series ? SumPiecewise(task) : RunRoutine(task);
    case Op::kCurve:
      return EvaluateCurve(task);
      STEELYARD_MAP(kPower, Power(a, b, c));
      STEELYARD_MAP(kMod, Mod(a, b));
      STEELYARD_MAP(kBitAnd, BitAnd(a, b));
      STEELYARD_MAP(kExpm1, Expm1(a));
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
    default:
      if (!WithBranchless<Vec>(op, [&](auto function) HWY_ATTR { Map(task, function); }))
        MapEachRow(task);
  }
}

#undef STEELYARD_MAP

}  // namespace
}  // namespace kernels

void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count) {
  for (auto next = instructions.begin(); next != instructions.end(); ++next) {
    const kernels::Task task{*next, state, count};
    if (next->op != Op::kBranch) {
      kernels::Run(task);
      continue;
    }
    const auto first = next + 1;
    next = std::ranges::find(first, instructions.end(), Op::kJoin, &Instruction::op);
    kernels::RunBranch(task, *next, [&](size_t rows) HWY_ATTR {
      steelyard::RunInstructions({first, next}, state, rows);
    });
  }
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(RunInstructions);

void RunInstructions(std::span<const Instruction> instructions, const TileState& state,
                     size_t count) {
  HWY_DYNAMIC_DISPATCH(RunInstructions)(instructions, state, count);
}

}  // namespace steelyard
#endif
