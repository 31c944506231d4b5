#include "core/terms/checks/statistics.h"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>

#include "absl/strings/str_format.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

namespace policies = boost::math::policies;
using QuietPolicy = policies::policy<policies::domain_error<policies::ignore_error>,
                                     policies::overflow_error<policies::ignore_error>,
                                     policies::evaluation_error<policies::ignore_error>,
                                     policies::promote_double<false>>;

}  // namespace

double ChiSquareTail(double chi_square, double degrees) {
  if (!std::isfinite(chi_square)) return chi_square > 0 ? 0 : kNaN;
  return boost::math::gamma_q(degrees / 2, std::max(chi_square, 0.0) / 2, QuietPolicy());
}

double ChiSquareCdf(double chi_square, double degrees) {
  return 1 - ChiSquareTail(chi_square, degrees);
}

double BetaCdf(double x, double a, double b) {
  if (!std::isfinite(x + a + b)) return kNaN;
  return boost::math::ibeta(a, b, std::clamp(x, 0.0, 1.0), QuietPolicy());
}

// At a draw of the posterior, residuals are distributed as they are at the truth (Johnson 2007).
// So chi-square rises from the best point to the draws by the degrees of freedom that were fitted.
size_t FittedDegrees(const CheckContext& context, size_t values, double at_best, size_t most_draws,
                     absl::FunctionRef<double(std::span<const double>)> chi_square) {
  // With this many values for the square of the parameters, counting them all as fitted moves
  // chi-square by under a fifth of its sd.
  constexpr size_t kValuesThatDwarf = 16;
  const size_t parameters = context.parameters;
  if (values >= kValuesThatDwarf * parameters * parameters) return parameters;

  const std::vector<uint32_t> picks = SpreadEvenly(context.draws.size(), most_draws);
  std::vector<double> rises(picks.size(), kNaN);
  context.execution.For(
      picks.size(), [&](size_t i) { rises[i] = chi_square(context.draws[picks[i]]) - at_best; });
  std::erase_if(rises, [](double rise) { return !std::isfinite(rise); });
  double mean = 0;
  for (const double rise : rises) mean += context.weight * rise / rises.size();
  return std::lround(std::clamp<double>(mean, 0, std::min(parameters, values - 1)));
}

double WeightedMisfit(const CheckContext& context, double misfit) {
  return std::min(context.weight, 1.0) * misfit;
}

Finding::Concern ConcernIf(bool harmful) {
  return harmful ? Finding::Concern::kProblem : Finding::Concern::kCaution;
}

Finding Gravest(std::vector<Finding> findings) {
  const double tries = std::ranges::count(findings, true, &Finding::checked);
  if (tries == 0) return findings.front();
  std::erase_if(findings, [](const Finding& finding) { return !finding.checked; });
  Finding gravest = std::ranges::max(findings, {}, [&](const Finding& finding) {
    return std::pair(finding.Verdict(tries), -std::max(finding.chance, kLeastKnownChance));
  });
  gravest.p_value = std::min(tries * gravest.p_value, 1.0);
  gravest.chance = std::min(tries * gravest.chance, 1.0);
  return gravest;
}

std::string DescribeChiSquare(double chi_square, size_t degrees) {
  // Past this, decimals would only lengthen the line.
  constexpr double kLongest = 1e9;
  return absl::StrFormat("chi-square %s for %d degree%s of freedom",
                         chi_square < kLongest ? absl::StrFormat("%.1f", chi_square)
                                               : absl::StrFormat("%.3g", chi_square),
                         degrees, degrees == 1 ? "" : "s");
}

}  // namespace steelyard
