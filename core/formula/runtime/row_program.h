#pragma once

#include "core/formula/runtime/staging.h"
#include "core/formula/runtime/tile_program.h"

namespace steelyard {

// Columns smaller than this stay in the cache, where prefetching only costs.
inline constexpr size_t kLikelyCached = size_t{8} << 20;

// A Version with its gradient, compiled.
struct RowProgram {
  // A curve or a routine of one stored column, which one series serves in every tile.
  struct SharedSeries {
    Node node;
    std::pair<double, double> range;
    std::vector<uint32_t> argument_slots = {};
    // A bit for each output that is read, without and with the gradient.
    std::array<uint32_t, 2> wanted = {};
  };

  // Up to this many, a tile's totals are checked before they count.
  static constexpr size_t kMostCheckedTotals = 128;

  // `graph` is that of `staging`, with any further nodes that `version` needs.
  static absl::StatusOr<RowProgram> Compile(const Staging& staging, Graph graph,
                                            const Version& version);

  // Of the values that value_part left.
  bool AssumptionsHold(const ScalarProgram::Values& values) const;
  bool checks_totals() const { return totals <= kMostCheckedTotals; }

  ScalarProgram scalars;
  // Before the rows, for the value and then for the gradient; and after them.
  ScalarProgram::Part value_part;
  ScalarProgram::Part gradient_part;
  ScalarProgram::Part closing_part;
  std::vector<std::pair<uint32_t, Assumption::Kind>> assumed_slots;
  std::vector<ScalarProgram::Derivative> derivatives;
  uint32_t first_total = 0;
  size_t totals = 0;
  // Further totals, of the adjoints of inputs and gathers, which serve only to show a NaN.
  size_t check_totals = 0;

  std::vector<SharedSeries> curves;
  std::vector<SharedSeries> routines;
  // Without and with the gradient.
  std::array<TileProgram, 2> tiles;

 private:
  void Share(const Staging& staging, const Node& node, bool gradient, Instruction& instruction);
};

}  // namespace steelyard
