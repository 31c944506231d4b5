#include <algorithm>
#include <utility>

#include "core/base/numbers.h"
#include "core/formula/kernels/instruction.h"
#include "core/formula/runtime/gather.h"
#include "core/simd/arrays.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/formula/runtime/gather_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

// Calls body(row, length, member) for the start of each run.
template <typename Body>
HWY_INLINE void ForEachRun(const MemberIndex::Tile& tile, Body body) {
  const size_t end = tile.first + tile.count;
  const MemberIndex::Run* run = tile.runs;
  for (size_t row = tile.first; row < end; row = run++->end) {
    body(row - tile.first, std::min<size_t>(run->end, end) - row,
         run->last_member - (tile.ascending ? run->end - 1 - row : 0));
  }
}

}  // namespace

void GatherMembers(MemberIndex::Tile tile, const double* members, double* rows) {
  if (tile.runs == nullptr) {
    // Single loads are as quick as the gather instructions, which some processors slow tenfold.
#pragma GCC unroll 8
    for (size_t row = 0; row < tile.count; ++row) rows[row] = members[tile.positions[row]];
  } else if (tile.ascending) {
    ForEachRun(tile, [=](size_t row, size_t length, size_t member) {
      std::copy_n(members + member, length, rows + row);
    });
  } else {
    ForEachRun(tile, [=](size_t row, size_t length, size_t member) HWY_ATTR {
      const Vec value = Splat(members[member]);
      // A store that straddles two cache lines costs twice as much, so only the first may.
      Put(value, rows + row);
      for (size_t i = row / kWidth * kWidth + kWidth; i < row + length; i += kWidth)
        Put(value, rows + i);
    });
  }
  for (size_t row = tile.count; row % kLanes != 0; ++row) rows[row] = rows[tile.count - 1];
}

void ScatterAdjoints(MemberIndex::Tile tile, const double* adjoints, double* totals) {
  if (tile.runs == nullptr) {
#pragma GCC unroll 8
    for (size_t row = 0; row < tile.count; ++row) totals[tile.positions[row]] += adjoints[row];
  } else if (tile.ascending) {
    ForEachRun(tile, [=](size_t row, size_t length, size_t member) {
      steelyard::AddScaled(1, {adjoints + row, length}, {totals + member, length});
    });
  } else {
    ForEachRun(tile, [=](size_t row, size_t length, size_t member) HWY_ATTR {
      const size_t whole = length / kWidth * kWidth;
      Vec sum =
          hn::IfThenElseZero(hn::FirstN(kDoubles, length - whole), Get(adjoints + row + whole));
      for (size_t i = 0; i < whole; i += kWidth) sum += Get(adjoints + row + i);
      totals[member] += LaneSum(sum);
    });
  }
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(GatherMembers);
HWY_EXPORT(ScatterAdjoints);

// A tile's first run is sought from that of a multiple of this many rows.
constexpr size_t kRowsOfAFirstRun = 128;

MemberIndex::MemberIndex(std::vector<uint32_t> positions) : positions_(std::move(positions)) {
  // A run costs about as much as this many rows that are taken one by one.
  constexpr size_t kRowsOfARun = 6;
  const size_t rows = positions_.size();
  size_t repeats = 0;
  size_t ascents = 0;
  for (size_t row = 1; row < rows; ++row) {
    repeats += positions_[row] == positions_[row - 1] ? 1 : 0;
    ascents += positions_[row] == positions_[row - 1] + 1 ? 1 : 0;
  }
  if ((rows - std::max(repeats, ascents)) * kRowsOfARun > rows) return;
  ascending_ = ascents > repeats;
  for (size_t row = 0; row < rows; ++row) {
    if (row % kRowsOfAFirstRun == 0) first_runs_.push_back(runs_.size());
    if (row + 1 == rows || positions_[row + 1] != positions_[row] + (ascending_ ? 1 : 0))
      runs_.push_back({static_cast<uint32_t>(row + 1), positions_[row]});
  }
  positions_ = std::vector<uint32_t>();
}

MemberIndex::Tile MemberIndex::TileAt(size_t first, size_t count) const {
  if (runs_.empty()) return {&positions_[first], nullptr, false, first, count};
  const Run* run = &runs_[first_runs_[first / kRowsOfAFirstRun]];
  while (run->end <= first) ++run;
  return {nullptr, run, ascending_, first, count};
}

const double* MemberIndex::Gather(const double* members, size_t first, size_t count,
                                  double* tile) const {
  const Tile rows = TileAt(first, count);
  if (ascending_ && rows.runs->end >= first + RoundUp(count, kLanes))
    return members + (rows.runs->last_member - (rows.runs->end - 1 - first));
  HWY_DYNAMIC_DISPATCH(GatherMembers)(rows, members, tile);
  return tile;
}

void MemberIndex::Scatter(const double* adjoints, size_t first, size_t count,
                          double* totals) const {
  HWY_DYNAMIC_DISPATCH(ScatterAdjoints)(TileAt(first, count), adjoints, totals);
}

}  // namespace steelyard
#endif
