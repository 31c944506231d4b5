// Sorts the rows of the data and of some banks into the bins of some axes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/model/term.h"
#include "core/terms/bank/group_formula.h"
#include "core/terms/bank/strands.h"

namespace steelyard {

struct Grid {
  // The strata's axes come first.
  std::vector<Axis> axes;

  // The cell's place on each axis.
  std::vector<size_t> Locate(uint32_t cell) const;
  // As in "z in [0.1, 0.2), survey = 4".
  std::string Describe(uint32_t cell) const;
};

struct Binning {
  Grid grid;
  // The bins in the likelihood, in order of their cells. Each has bank rows.
  std::vector<Group> bins;
  // For each stratum, the data in bins that have no bank row.
  std::vector<size_t> uncovered_data;
  // Those data.
  KeptRows uncovered;
  // For each kept row, its place in `bins`, or kNoGroup.
  std::vector<uint32_t> of_data;
  std::vector<std::vector<uint32_t>> of_banks;
};

using AxisSpecs = google::protobuf::RepeatedPtrField<v1::Axis>;

// Leaves out the rows outside the axes and the data in bins without bank rows, and counts them
// in the term's info. It refuses if over 1% of the data have no bank. Strata without data are
// left out too, unless `keep_empty_strata`.
absl::StatusOr<Binning> BinRows(const AxisSpecs& strata, const AxisSpecs& axes,
                                const KeptRows& data, std::span<const KeptRows* const> banks,
                                bool keep_empty_strata, const TermContext& context);

// The rows that Binning::of_data or of_banks gives a bin.
KeptRows RowsInBins(const KeptRows& kept, std::span<const uint32_t> bin_of_row);

// `bins` + 1 even edges, with the rounding of NumPy's linspace.
std::vector<double> EvenEdges(double min, double max, size_t bins);

// The bin that holds `value`: closed on the left, and the last on both sides. Or kNoGroup.
uint32_t FindBin(std::span<const double> edges, double value);

}  // namespace steelyard
