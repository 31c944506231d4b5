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
    return (positions_.size() + run_ends_.size() + first_runs_.size()) * sizeof(uint32_t);
  }

  // The members of `count` rows from `first` on, readable up to a multiple of kLanes. They are
  // copied to `tile`, which has room for kLanes more, unless they already lie side by side.
  const double* Gather(const double* members, size_t first, size_t count, double* tile) const;

  // Adds each of those rows' adjoints to its member's total. `adjoints` can be read kLanes further.
  void Scatter(const double* adjoints, size_t first, size_t count, double* totals) const;

  // What the kernels see of a tile.
  struct Tile {
    const uint32_t* positions;
    // Null if the rows are taken one by one. Otherwise, the row after each run, from the tile's
    // first.
    const uint32_t* run_ends;
    // In a run the members follow one another. If not, a run has one member.
    bool ascending;
    size_t first;
    size_t count;
  };

 private:
  Tile TileAt(size_t first, size_t count) const;

  std::vector<uint32_t> positions_;
  std::vector<uint32_t> run_ends_;
  // The run of every kLanes-th row.
  std::vector<uint32_t> first_runs_;
  bool ascending_ = false;
};

}  // namespace steelyard
