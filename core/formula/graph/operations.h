// The one table of primitive operations: name, value, derivative and help.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/simd/least_weight.h"

namespace steelyard {

enum class Op : uint8_t {
  // Elementwise, in the order of the table.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kNegate,
  kPower,
  kLess,
  kLessOrEqual,
  kEqual,
  kNotEqual,
  kAnd,
  kOr,
  kIf,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLog10,
  kSqrt,
  kAbs,
  kFloor,
  kCeil,
  kRound,
  kSign,
  kMod,
  kBitAnd,
  kMin,
  kMax,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kAtan2,
  kSinh,
  kCosh,
  kTanh,
  kErf,
  kErfc,
  kLgamma,
  kLogistic,
  kLogAddExp,
  kIsFinite,
  kDigamma,
  kChain,
  kWeight,
  kWithin,
  kRarely,
  kMulAdd,
  kLog1pSquare,
  kOverOnePlusSquare,
  kNormalQuantile,
  kStudentQuantile,
  kSkewQuantile,
  kGammaQuantile,
  kBetaQuantile,
  kPoissonQuantile,

  // For kPower and kLog10, an `index` of 1 asks that exact results come out exactly.

  // The rest shape a graph, and have no entry in the table. `index` is a field of the node.
  kConstant,
  kParameter,  // Element `index` of the point.
  kColumn,     // The numbers of column `index`.
  kCode,       // The label codes of text column `index`.
  kDate,       // The cells of column `index`, as modified Julian dates.
  kInput,      // Values that the caller supplies for each tile of rows.
  kVariable,   // That of an integral, while its integrand is bound.
  kMember,     // (i): element `index` + i of the point, or NaN unless i is from 0 to `value` - 1.
  kGathered,   // A kMember once it is staged: the rows of gather number `index`.
  kLookup,     // (i, values...): values[i], or else NaN. `index` is 1 if i is always in range.
  kSearch,     // (x, values...): how many of the increasing values are at most x.
  kCurve,  // (x, arguments...): a Curve if `index` is 0, else its derivative by argument index - 1.
  kRoutine,  // (arguments...): a Routine's value.
  kSum,  // (offset, s, a, b, ...): offset + sum of s a b, with offset and each s the same in all
         // rows.
  kAdjointSum,   // The same, but zero times anything is zero, as in kChain.
  kTotal,        // (a, b): the sum over rows of a b, by the same rule.
  kGroupTotals,  // (a, i): the sums of a over the rows where i is 0, 1, ... `index` - 1.
  kElement,      // (group totals or routine): number `index` of its outputs.
  kLoop,         // No node: machine code in the place of some instructions.
  kBranch,  // No node: the instructions up to the next kJoin run only on the rows that need them.
  kJoin,
};

struct Operation {
  Op op;
  // As in "atan2(a, b)". Formulas cannot call a name that begins with an underscore.
  std::string_view signature;
  double (*value)(double, double, double);
  // By each argument, as formulas of the arguments and of the result y. Empty where none is known.
  std::array<std::string_view, 3> derivatives;
  std::string_view help = {};
};

// Up to here a double holds every whole number.
inline constexpr double kLargestWhole = 0x1p53;

constexpr bool IsElementwise(Op op) { return op < Op::kConstant; }
constexpr bool IsReduction(Op op) { return op == Op::kTotal || op == Op::kGroupTotals; }

std::span<const Operation> Operations();
inline const Operation& OperationOf(Op op) { return Operations()[static_cast<size_t>(op)]; }

// One link of the chain rule: sum + adjoint * partial. The branch that `if` did not take has
// a zero adjoint but may have a NaN or infinite partial, and must add nothing.
inline double AddLink(double adjoint, double partial, double sum) {
  return adjoint == 0 || partial == 0 ? sum : sum + adjoint * partial;
}

}  // namespace steelyard
