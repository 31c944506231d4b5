// Runs a costly branch of an `if` on just those runs of kLanes rows in which some row takes it.
#if defined(STEELYARD_BRANCH_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_BRANCH_KERNELS_INL_H_
#undef STEELYARD_BRANCH_KERNELS_INL_H_
#else
#define STEELYARD_BRANCH_KERNELS_INL_H_
#endif

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "core/formula/kernels/task-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE::kernels {

static_assert(kTileRows / kLanes <= 64, "a tile's runs are the bits of one word");

// Past this share of the runs, copying them costs more than skipping the rest saves.
inline constexpr double kMostPackedShare = 0.75;

// A bit for each run in which a row has all the outcomes that the branch asks for.
HWY_INLINE uint64_t TakenRuns(const Task& branch) {
  const std::vector<bool>& outcomes = branch.instruction.outcomes;
  uint64_t runs = ~uint64_t{0};
  for (size_t test = 0; test < outcomes.size(); ++test) {
    const bool holds = outcomes[test];
    if (!branch.by_row(test)) {
      if ((branch.scalar(test) != 0) != holds) return 0;
      continue;
    }
    const double* const rows = branch.rows(test);
    uint64_t with_outcome = 0;
    size_t i = 0;
    for (; i + kWidth <= branch.count; i += kWidth) {
      const Mask fails = Get(rows + i) == Splat(0);
      with_outcome |= uint64_t{holds ? !All(fails) : !hn::AllFalse(kDoubles, fails)}
                      << (i / kLanes);
    }
    for (; i < branch.count; ++i) with_outcome |= uint64_t{(rows[i] != 0) == holds} << (i / kLanes);
    runs &= with_outcome;
  }
  return runs & (~uint64_t{0} >> (64 - branch.padded() / kLanes));
}

// Calls run_body(count). The branch then reads and writes packed rows, unless most are taken
// anyway.
template <typename RunBody>
HWY_NOINLINE void RunBranch(const Task& branch, const Instruction& join, RunBody run_body) {
  constexpr size_t kRunBytes = kLanes * sizeof(double);
  const uint64_t taken = TakenRuns(branch);
  const size_t runs = branch.padded() / kLanes;
  const size_t packed_runs = std::popcount(taken);
  if (packed_runs > kMostPackedShare * runs) return run_body(branch.count);

  double** const slots = branch.state.rows;
  const std::vector<uint32_t>& spares = branch.instruction.spares;
  const auto read = std::span(branch.instruction.operands).last(spares.size());
  if (taken != 0) {
    for (size_t i = 0; i < spares.size(); ++i) {
      double* packed = slots[spares[i]];
      for (uint64_t left = taken; left != 0; left &= left - 1, packed += kLanes)
        std::memcpy(packed, slots[read[i].slot] + std::countr_zero(left) * kLanes, kRunBytes);
      std::swap(slots[read[i].slot], slots[spares[i]]);
    }
    const size_t padding = taken >> (runs - 1) == 1 ? branch.padded() - branch.count : 0;
    run_body(packed_runs * kLanes - padding);
    for (size_t i = 0; i < spares.size(); ++i) std::swap(slots[read[i].slot], slots[spares[i]]);
  }
  // From the last run back, so that none is written over before it has moved.
  for (const Operand& written : join.operands) {
    double* const rows = slots[written.slot];
    for (size_t run = runs, packed = packed_runs; run-- > 0;) {
      const bool is_taken = (taken >> run) % 2 == 1;
      packed -= is_taken ? 1 : 0;
      for (size_t lane = 0; lane < kLanes; lane += kWidth)
        Put(is_taken ? Get(rows + packed * kLanes + lane) : Splat(0), rows + run * kLanes + lane);
    }
  }
}

}  // namespace steelyard::HWY_NAMESPACE::kernels
HWY_AFTER_NAMESPACE();

#endif
