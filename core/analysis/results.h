// What the results of a fit and of an optimisation have in common.
#pragma once

#include <span>
#include <string>

#include "core/model/model.h"
#include "steelyard/v1/fit.pb.h"

namespace steelyard {

void RecordFixed(const Model& model, google::protobuf::Map<std::string, double>& fixed);

// `point` is in the user's parameters.
v1::Mode ModeAt(const Model& model, std::span<const double> point, double share,
                const Execution& execution);

// A caution, or nothing if every truth lies within 5 sd of its estimate.
std::string DescribeMissedTruths(const Model& model, std::span<const double> estimates,
                                 std::span<const double> sds);

}  // namespace steelyard
