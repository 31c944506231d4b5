// What every kernel is given.
#if defined(STEELYARD_TASK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_TASK_INL_H_
#undef STEELYARD_TASK_INL_H_
#else
#define STEELYARD_TASK_INL_H_
#endif

#include "core/formula/kernels/instruction.h"
#include "core/simd/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

// One instruction on one tile.
struct Task {
  const Instruction& instruction;
  const TileState& state;
  size_t count;

  size_t padded() const { return RoundUp(count, kLanes); }
  bool by_row(size_t operand) const { return instruction.operands[operand].by_row; }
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

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
