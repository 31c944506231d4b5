#include "core/terms/checks/residuals.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/base/median.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "core/terms/checks/counts.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

// Fewer residuals show no pattern beyond chance.
constexpr size_t kFewestForAPattern = 12;
// Shapes and trends are judged within this many sd, so that one outlier makes neither.
constexpr double kFarthestResidual = 4;

double SumOfSquares(std::span<const double> values) {
  return values.empty() ? kNaN
                        : std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

double NormalTail(double z) { return std::erfc(z / std::numbers::sqrt2) / 2; }

Finding JudgeSize(const ResidualSource& residuals, double chi_square, size_t degrees,
                  const CheckContext& context) {
  // Beyond this chi-square for each degree of freedom, error bars should be over 22% wider.
  constexpr double kMostDispersion = 1.5;
  const double ratio = chi_square / degrees;
  Finding finding{.name = kMisfit,
                  .detail = DescribeChiSquare(chi_square, degrees),
                  .statistic = chi_square,
                  .p_value = ChiSquareTail(chi_square, degrees)};
  const std::string scatter =
      absl::StrFormat("The data scatter %.3g times as much as the model says", std::sqrt(ratio));
  if (ratio > 1) {
    finding.concern = ConcernIf(WeightedMisfit(context, ratio) > kMostDispersion);
    finding.advice = scatter +
                     ", so the error bars may be too small. Check the stated errors and the model, "
                     "or fit an extra scatter.";
    return finding;
  }
  // Every parameter may have helped to bring the model so close.
  const size_t rows = residuals.rows.indices.size();
  if (rows <= context.parameters) return finding;
  finding.chance = ChiSquareCdf(chi_square, rows - context.parameters);
  finding.concern = Finding::Concern::kCaution;
  finding.advice = scatter + ", so the stated errors, and the error bars, may be too wide.";
  return finding;
}

Finding FindOutlier(const ResidualSource& residuals, std::span<const double> values, double rms) {
  const auto farthest = std::ranges::max_element(values, {}, [](double z) { return std::abs(z); });
  const KeptRows& rows = residuals.rows;
  // Errors that are all too small are for chi-square to report.
  const double tail = 2 * NormalTail(std::abs(*farthest) / std::max(rms, 1.0));
  return {.name = kResiduals,
          .detail = absl::StrFormat("the largest of %s is %+.1f sd, for %s", residuals.name,
                                    *farthest, rows.Name(rows.indices[farthest - values.begin()])),
          .statistic = *farthest,
          .p_value = -std::expm1(values.size() * std::log1p(-tail)),
          .concern = Finding::Concern::kCaution,
          .advice = "Check that row, or allow for outliers, as student_t_lpdf does."};
}

// The values, in units of `sd`, beside a standard normal's counts.
std::vector<Tally> TallyAgainstNormal(std::span<const double> values, double sd) {
  constexpr size_t kBins = 32;
  constexpr double kWidth = 2 * kFarthestResidual / kBins;
  std::vector<Tally> tallies(kBins);
  for (const double z : values)
    ++tallies[std::clamp<double>((z / sd + kFarthestResidual) / kWidth, 0, kBins - 1)].observed;
  double below = 0;
  for (size_t i = 0; i < kBins; ++i) {
    const double next = i + 1 == kBins ? 1 : NormalTail(kFarthestResidual - (i + 1) * kWidth);
    tallies[i].expected = (next - std::exchange(below, next)) * values.size();
  }
  return tallies;
}

// The largest gap between the two cumulative distributions.
double LargestGap(std::span<const Tally> tallies) {
  Tally sum;
  double gap = 0;
  for (const Tally& tally : tallies) {
    sum += tally;
    gap = std::max(gap, std::abs(sum.observed - sum.expected));
  }
  return gap / sum.observed;
}

// The same, for the bulk of the values: about their median, in units that outliers do not move.
double LargestGapOfBulk(std::span<const double> values) {
  constexpr double kMedianSizeOfANormal = 0.6745;
  std::vector<double> centred(values.begin(), values.end());
  const double median = Median(centred);
  for (double& z : centred) z -= median;
  std::vector<double> sizes = centred;
  for (double& z : sizes) z = std::abs(z);
  const double sd = Median(std::move(sizes)) / kMedianSizeOfANormal;
  return sd > 0 ? LargestGap(TallyAgainstNormal(centred, sd)) : 1;
}

// `values` are in units of their rms.
Finding CompareShape(const ResidualSource& residuals, std::span<const double> values,
                     const CheckContext& context) {
  // Rounded, flat and moderately skewed data stay under this gap, and two separate peaks do not.
  constexpr double kLargestDistance = 0.15;
  const std::vector<Tally> tallies = TallyAgainstNormal(values, 1);
  const double distance = LargestGap(tallies);
  // Outliers that widen a fitted scatter widen the error bars with it, so the bulk must be off too.
  const bool harmful = WeightedMisfit(context, distance) > kLargestDistance &&
                       WeightedMisfit(context, LargestGapOfBulk(values)) > kLargestDistance;
  const CountPools pools(tallies, /*matched=*/true);
  if (pools.degrees() == 0) return Finding::NotChecked(kResiduals, "there are too few rows");
  return {.name = kResiduals,
          .detail = absl::StrFormat("the distribution of %s is up to %.1f%% from a normal one",
                                    residuals.name, 100 * distance),
          .statistic = distance,
          .p_value = ChiSquareTail(pools.Compare(tallies).lesser(), pools.degrees()),
          .concern = ConcernIf(harmful),
          .advice =
              "The data are not distributed as the model says. Look for outliers, a skew or a "
              "second population."};
}

// Some of the values, in the order of a column.
std::vector<double> OrderedAlong(const Column& column, const KeptRows& rows,
                                 std::span<const double> values) {
  // Enough to find any trend that matters, and quick to sort.
  constexpr size_t kMostOrdered = 10'000;
  // Ties fall at random, since a file may well be sorted by the very values that are fitted.
  Random random(0, Purpose::kAudit);
  std::vector<std::tuple<double, uint64_t, double>> keyed;
  for (const uint32_t i : SpreadEvenly(values.size(), kMostOrdered)) {
    const uint32_t row = rows.indices[i];
    const double place = column.has_text() ? column.codes[row] : column.numbers[row];
    keyed.emplace_back(std::isnan(place) ? kInfinity : place, random.Bits(), values[i]);
  }
  std::ranges::sort(keyed);
  std::vector<double> ordered;
  ordered.reserve(keyed.size());
  for (const auto& [place, tie, value] : keyed) ordered.push_back(value);
  return ordered;
}

// An analysis of variance between runs of neighbours, for runs of several lengths. The variance of
// a run's mean, over what independent rows would give, is the factor that error bars miss.
Finding FindTrend(const ResidualSource& residuals, const Column& column,
                  std::span<const double> values, const CheckContext& context) {
  constexpr size_t kFewestRuns = 3;
  // Over longer runs the faintest trend would count as large, given enough rows.
  constexpr size_t kLongestTellingRun = 8;
  // Here a trend holds a fifth of the variance.
  constexpr double kMostInflation = 3;
  const std::vector<double> ordered = OrderedAlong(column, residuals.rows, values);
  const size_t rows = ordered.size();
  const double mean = std::reduce(ordered.begin(), ordered.end()) / rows;
  const double total = SumOfSquares(ordered) - rows * mean * mean;
  if (!(total > 0)) return Finding::NotChecked(kResiduals, "all rows are alike");
  double inflation = 0;
  double least_tail = 1;
  double tries = 0;
  for (size_t length = 2; rows / length >= kFewestRuns; length *= 2, ++tries) {
    const size_t runs = rows / length;
    double between = 0;
    for (size_t run = 0; run < runs; ++run) {
      const auto first = ordered.begin() + run * rows / runs;
      const auto last = ordered.begin() + (run + 1) * rows / runs;
      between += (last - first) * std::pow(std::reduce(first, last) / (last - first) - mean, 2);
    }
    const double within = std::max(total - between, 0.0);
    least_tail =
        std::min(least_tail, BetaCdf(within / total, (rows - runs) / 2.0, (runs - 1) / 2.0));
    if (length <= kLongestTellingRun)
      inflation = std::max(inflation, between / (runs - 1) / (within / (rows - runs)));
  }
  // Outliers, which were clipped, hold the rest of the scatter and are taken to be independent.
  const double of_all_scatter = std::lerp(1.0, inflation, std::min(total / rows, 1.0));
  return {.name = kResiduals,
          .detail = absl::StrFormat("along %s, the means of neighbours among %s vary %.3g times as "
                                    "much as they should",
                                    Quoted(column.name), residuals.name, inflation),
          .statistic = inflation,
          .p_value = std::min(tries * least_tail, 1.0),
          .concern = ConcernIf(WeightedMisfit(context, of_all_scatter) > kMostInflation),
          .advice =
              "The model misses a trend, or the noise is correlated, so the error bars may be "
              "too small. Add the trend to the model, or the correlation with a `kernel`."};
}

Finding FindPattern(const ResidualSource& residuals, std::vector<double> values, size_t fitted,
                    const CheckContext& context) {
  constexpr size_t kMostCovariates = 8;
  // A fit that has more parameters shapes the residuals itself.
  constexpr size_t kFewestRowsOfAParameter = 4;
  // Smaller residuals, as of data without noise, hold no pattern that the error bars do not cover.
  constexpr double kLeastRmsOfAPattern = 0.5;
  const double rms = std::sqrt(SumOfSquares(values) / values.size());
  if (values.size() < std::max(kFewestForAPattern, kFewestRowsOfAParameter * fitted))
    return Finding::NotChecked(kResiduals, "there are too few rows to show a pattern");
  if (rms < kLeastRmsOfAPattern)
    return Finding::NotChecked(kResiduals, Cat(residuals.name, " are far smaller than the errors"));
  if (!std::isfinite(rms))
    return Finding::NotChecked(kResiduals, Cat(residuals.name, " have an rms of ", rms));
  std::vector<Finding> findings = {FindOutlier(residuals, values, rms)};
  for (double& z : values) z = std::clamp(z / rms, -kFarthestResidual, kFarthestResidual);
  for (const uint32_t i : SpreadEvenly(residuals.covariates.size(), kMostCovariates)) {
    const Column& column = residuals.rows.table->columns[residuals.covariates[i]];
    findings.push_back(FindTrend(residuals, column, values, context));
  }
  // A trend distorts the shape too, and is the more useful to hear of, so it goes first.
  findings.push_back(CompareShape(residuals, values, context));
  Finding gravest = Gravest(std::move(findings));
  if (gravest.chance >= kChanceOfACaution)
    gravest.detail = Cat(residuals.name, " show no outlier, trend or odd shape beyond chance");
  return gravest;
}

}  // namespace

ResidualFindings CheckResiduals(const ResidualSource& residuals, const CheckContext& context) {
  // Few rows need their degrees of freedom to within one, and can afford that.
  constexpr size_t kRowsOverAllDraws = 20'000;
  constexpr size_t kFewestDraws = 8;
  constexpr size_t kMostDraws = 200;
  std::vector<double> values = residuals.at(context.best);
  const double chi_square = SumOfSquares(values);
  if (std::isnan(chi_square)) {
    const std::string reason = Cat(residuals.name, " are undefined at the best point");
    return {Finding::NotChecked(kMisfit, reason), Finding::NotChecked(kResiduals, reason)};
  }
  const size_t rows = values.size();
  const size_t fitted = FittedDegrees(
      context, rows, chi_square, std::clamp(kRowsOverAllDraws / rows, kFewestDraws, kMostDraws),
      [&](std::span<const double> point) { return SumOfSquares(residuals.at(point)); });
  return {JudgeSize(residuals, chi_square, rows - fitted, context),
          FindPattern(residuals, std::move(values), fitted, context)};
}

}  // namespace steelyard
