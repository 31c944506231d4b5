// Special functions that the standard library lacks. They return NaN outside their domains.
#pragma once

namespace steelyard::special {

// Unlike std::lgamma, this writes no global.
double LogGamma(double x);
double Digamma(double x);

// Of distributions with location 0 and scale 1.
double NormalQuantile(double p);
double StudentCdf(double x, double nu);
double StudentQuantile(double p, double nu);
double SkewNormalCdf(double x, double shape);
double SkewNormalQuantile(double p, double shape);
double GammaLowerTail(double x, double shape);
double GammaUpperTail(double x, double shape);
double GammaQuantile(double p, double shape);
double BetaCdf(double x, double a, double b);
double BetaQuantile(double p, double a, double b);
double PoissonQuantile(double p, double mean);

}  // namespace steelyard::special
