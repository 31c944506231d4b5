#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "core/formula/jit/tracer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/formula/jit/tracer_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/formula/kernels/branchless-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

using Kind = Step::Kind;

class Tracer {
 public:
  explicit Tracer(Trace& trace) : trace_(trace) {}

  void Add(const TracedInstruction& traced) {
    const Instruction& instruction = traced.instruction;
    if (instruction.op == Op::kTotal) return Total(instruction);
    if (instruction.op == Op::kGroupTotals) return GroupTotals(instruction);
    const Traced result = ResultOf(traced);
    written_.insert_or_assign(instruction.result, result);
    if (!traced.kept) return;
    if (loaded_.contains(instruction.result)) {
      late_stores_.emplace_back(instruction.result, result);
    } else {
      trace_.Record(Kind::kStore, {result}, instruction.result);
    }
  }

  // Rows are loaded where they are used, so a slot that is read is overwritten only at the end.
  void Finish() {
    for (const auto& [slot, value] : late_stores_) trace_.Record(Kind::kStore, {value}, slot);
  }

 private:
  Traced Of(const Operand& operand) {
    if (operand.constant) return trace_.Constant(*operand.constant);
    if (!operand.by_row) return trace_.Record(Kind::kScalar, {}, operand.slot);
    if (const auto known = written_.find(operand.slot); known != written_.end())
      return known->second;
    loaded_.insert(operand.slot);
    return trace_.Record(Kind::kRows, {}, operand.slot);
  }

  Traced ResultOf(const TracedInstruction& traced) {
    const std::span<const Operand> operands = traced.instruction.operands;
    switch (traced.instruction.op) {
      case Op::kSum:
      case Op::kAdjointSum:
        return Sum(operands,
                   traced.instruction.op == Op::kAdjointSum && !traced.instruction.unmasked);
      case Op::kLookup:
        return Lookup(Of(operands[0]), operands.subspan(1), traced.instruction.index != 0);
      case Op::kSearch:
        return Search(Of(operands[0]), operands.subspan(1));
      case Op::kCurve:
        return SumSeries(traced.instruction, traced.fallback_slot);
      default:
        Traced result;
        const std::array abc = {Of(operands.front()), Of(operands[operands.size() / 2]),
                                Of(operands.back())};
        kernels::WithBranchless<Traced>(traced.instruction.op, [&](auto function) {
          result = function(abc[0], abc[1], abc[2]);
        });
        return result;
    }
  }

  // Rounds as the interpreter does, but spends nothing on adding 0 or multiplying by 1. In the
  // chain rule, zero times anything is zero.
  Traced Sum(std::span<const Operand> operands, bool chain_rule) {
    std::optional<Traced> sum;
    if (operands[0].constant != 0 || operands.size() == 1) sum = Of(operands[0]);
    for (size_t i = 1; i < operands.size(); i += 3) {
      const Operand& scale = operands[i];
      std::vector<Traced> factors;
      for (const Operand& factor : operands.subspan(i, 3)) {
        if (factor.constant != 1) factors.push_back(Of(factor));
      }
      if (chain_rule) {
        // A plain number cannot be the zero, nor hide one.
        const size_t plain = scale.constant != 1 && std::isnormal(scale.constant.value_or(0));
        for (; factors.size() > plain + 1; factors.pop_back())
          factors.end()[-2] = kernels::ChainProduct(factors.end()[-2], factors.back());
      }
      if (factors.size() == 3) factors = {factors[0] * factors[1], factors[2]};
      if (factors.size() == 2) {
        sum = sum ? MulAdd(factors[0], factors[1], *sum) : factors[0] * factors[1];
      } else {
        sum = sum ? *sum + factors[0] : factors[0];
      }
    }
    return sum.value_or(Traced(0));
  }

  Traced Lookup(Traced position, std::span<const Operand> choices, bool in_range) {
    // Each further choice would take two steps, which soon costs more than a table does.
    constexpr size_t kMostCompared = STEELYARD_AVX512 ? 2 : 3;
    std::vector<Traced> table;
    for (const Operand& choice : choices) table.push_back(Of(choice));
    const Traced nan(kNaN);
    if (table.size() > kMostCompared) {
      // Adding this leaves a whole number in the lowest bits.
      const Traced chosen = (position + Traced(0x1p52)).Pick(table);
      if (in_range) return chosen;
      return IfThenElse(position < Traced(table.size()),
                        IfThenElse(Traced(0) <= position, chosen, nan), nan);
    }
    Traced chosen = in_range ? table[0] : nan;
    for (size_t i = in_range ? 1 : 0; i < table.size(); ++i)
      chosen = IfThenElse(position == Traced(i), table[i], chosen);
    return chosen;
  }

  Traced Search(Traced x, std::span<const Operand> edges) {
    Traced passed = trace_.Constant(0);
    for (size_t i = 0; i < edges.size(); ++i)
      passed = IfThenElse(x < Of(edges[i]), passed, Traced(i + 1));
    return passed;
  }

  Traced SumSeries(const Instruction& curve, uint32_t fallback_slot) {
    const uint32_t powers = Series::OffsetOfPowers(curve.series.value_or(0), curve.index);
    const Traced middle =
        trace_.Record(Kind::kSeriesField, {}, powers + offsetof(Series::Powers, middle));
    return trace_.Record(Kind::kPolynomial,
                         {Of(curve.operands[0]) - middle, Of({.slot = fallback_slot})}, powers);
  }

  void Total(const Instruction& total) {
    const Traced a = Of(total.operands[0]);
    if (!total.operands[1].by_row) {
      trace_.Record(Kind::kTotal, {a}, total.result);
    } else if (total.unmasked) {
      trace_.Record(Kind::kTotal, {a, Of(total.operands[1])}, total.result);
    } else {
      trace_.Record(Kind::kTotal, {kernels::ChainProduct(a, Of(total.operands[1]))}, total.result);
    }
  }

  void GroupTotals(const Instruction& totals) {
    for (uint32_t group = 0; group < totals.index; ++group) {
      const auto belongs = Of(totals.operands[1]) == Traced(group);
      trace_.Record(Kind::kTotal, {IfThenElseZero(belongs, Of(totals.operands[0]))},
                    totals.result + group);
    }
  }

  Trace& trace_;
  std::map<uint32_t, Traced> written_;
  std::set<uint32_t> loaded_;
  std::vector<std::pair<uint32_t, Traced>> late_stores_;
};

}  // namespace

size_t TracedWidth() { return STEELYARD_AVX ? kWidth : 0; }

bool IsTraceable(const Instruction& instruction) {
  if (instruction.exact || instruction.precise) return false;
  switch (instruction.op) {
    case Op::kSum:
    case Op::kAdjointSum:
    case Op::kTotal:
      return true;
    case Op::kCurve:
      return instruction.series.has_value();
    case Op::kGroupTotals:
      return instruction.index <= 2 * kWidth;
    case Op::kLookup:
    case Op::kSearch:
      return instruction.operands.size() <= 1 + 2 * kWidth &&
             std::ranges::count(instruction.operands, true, &Operand::by_row) == 1;
    default:
      return kernels::WithBranchless<Traced>(instruction.op, [](auto) {});
  }
}

Trace TraceOf(std::span<const TracedInstruction> run) {
  Trace trace;
  if constexpr (STEELYARD_AVX) {
    Tracer tracer(trace);
    for (const TracedInstruction& instruction : run) tracer.Add(instruction);
    tracer.Finish();
  }
  return trace;
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(TracedWidth);
HWY_EXPORT(IsTraceable);
HWY_EXPORT(TraceOf);

size_t TracedWidth() { return HWY_DYNAMIC_DISPATCH(TracedWidth)(); }
bool IsTraceable(const Instruction& instruction) {
  return HWY_DYNAMIC_DISPATCH(IsTraceable)(instruction);
}
Trace TraceOf(std::span<const TracedInstruction> run) { return HWY_DYNAMIC_DISPATCH(TraceOf)(run); }

}  // namespace steelyard
#endif
