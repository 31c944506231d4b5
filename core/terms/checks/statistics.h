// The statistics that the checks of all kinds of term share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/model/finding.h"

namespace steelyard {

// The chances of so large a chi-square, and of so small a one. NaN outside their domains.
double ChiSquareTail(double chi_square, double degrees);
double ChiSquareCdf(double chi_square, double degrees);
double BetaCdf(double x, double a, double b);

// How many degrees of freedom the fit took from a chi-square of `values` values, which is `at_best`
// at the best point. A parameter that its prior or another term pins down takes none. It calls
// `chi_square`, which may be NaN, at up to `most_draws` draws.
size_t FittedDegrees(const CheckContext& context, size_t values, double at_best, size_t most_draws,
                     absl::FunctionRef<double(std::span<const double>)> chi_square);

// The part of a misfit that reaches the error bars: a weight under 1 has widened them already.
double WeightedMisfit(const CheckContext& context, double misfit);

// A problem if `harmful`, and otherwise a caution.
Finding::Concern ConcernIf(bool harmful);

// The gravest of several tests of one thing, with its chance corrected for their number. Those that
// were not checked count only if all are such. There is at least one.
Finding Gravest(std::vector<Finding> findings);

// As in "chi-square 31.5 for 28 degrees of freedom".
std::string DescribeChiSquare(double chi_square, size_t degrees);

}  // namespace steelyard
