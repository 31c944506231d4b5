// Rows that each read one member of a block of parameters, and add to its derivative.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace steelyard {

// The member of each row. Immutable.
class MemberIndex {
 public:
  explicit MemberIndex(std::vector<uint32_t> positions);

  size_t bytes() const {
    return (positions_.size() + first_runs_.size()) * sizeof(uint32_t) + runs_.size() * sizeof(Run);
  }

  // The members of `count` rows from `first` on, readable up to a multiple of kLanes. They are
  // copied to `tile`, which has room for kLanes more, unless they already lie side by side.
  const double* Gather(const double* members, size_t first, size_t count, double* tile) const;

  // Adds each of those rows' adjoints to its member's total. `adjoints` can be read kLanes further.
  void Scatter(const double* adjoints, size_t first, size_t count, double* totals) const;

  // Rows that have one member, or whose members follow one another.
  struct Run {
    // The row after its last, and that last row's member.
    uint32_t end;
    uint32_t last_member;
  };

  // What the kernels see of a tile.
  struct Tile {
    // One of these is null: the members of its rows, or its runs.
    const uint32_t* positions;
    const Run* runs;
    bool ascending;
    size_t first;
    size_t count;
  };

 private:
  Tile TileAt(size_t first, size_t count) const;

  // Empty if there are runs.
  std::vector<uint32_t> positions_;
  std::vector<Run> runs_;
  // The runs of evenly spaced rows.
  std::vector<uint32_t> first_runs_;
  bool ascending_ = false;
};

}  // namespace steelyard
