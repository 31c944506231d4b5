// What the pages of a scan and of a profile share: curves and maps of -2 Delta log L on a grid.
#pragma once

#include <span>
#include <vector>

#include "core/report/page.h"
#include "steelyard/v1/analysis.pb.h"

namespace steelyard {

using GridAxes = google::protobuf::RepeatedPtrField<v1::ScanAxis>;

double GridValue(const v1::ScanAxis& axis, int index);

// Moves to the index on each axis of a grid's next point. The last axis varies fastest.
void AdvanceIndex(const GridAxes& axes, std::vector<int>& index);

// For each axis with several points, as assets/scan.js draws it: its curve and its maps with the
// earlier axes, each with the least of `delta_chi2` over the rest, and the intervals of that curve.
Json DescribeGrid(const GridAxes& axes, std::span<const double> delta_chi2,
                  const v1::ModelInfo& model);

}  // namespace steelyard
