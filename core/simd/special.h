// Special functions that the standard library lacks. They return NaN outside their domains.
#pragma once

#include "absl/functional/function_ref.h"

namespace steelyard::special {

// Unlike std::lgamma, this writes no global.
double LogGamma(double x);
double Digamma(double x);

// The least double above `low` at which `reached` holds, or else `high`. It must hold from there
// on. The ends may be infinite, and there are at most 64 calls.
double Bisect(double low, double high, absl::FunctionRef<bool(double)> reached);

// Of distributions with location 0 and scale 1.
double NormalQuantile(double p);
double StudentQuantile(double p, double nu);
double SkewNormalQuantile(double p, double shape);
double GammaQuantile(double p, double shape);
double BetaQuantile(double p, double a, double b);
double PoissonQuantile(double p, double mean);

}  // namespace steelyard::special
