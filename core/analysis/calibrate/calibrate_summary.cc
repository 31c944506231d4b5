// The half of calibrate.h that turns trials into bias, pulls and coverage.

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "core/analysis/calibrate/calibrate.h"
#include "core/terms/checks/statistics.h"

namespace steelyard {
namespace {

// A fault must stand this many standard errors out, since every parameter is tested three ways.
constexpr double kSignificance = 3.5;
constexpr double kHarmlessBias = 0.25;
constexpr double kMostFailedTrials = 0.1;
// With fewer trials, even a bias of 0.8 sd would not stand out.
constexpr size_t kTrialsThatTell = 20;
// Error bars that are wider than the scatter by less than a tenth waste little.
constexpr double kNarrowestHarmlessPulls = 0.9;

using Estimates = std::vector<const v1::TrialEstimate*>;

double SignificantChance() { return std::erfc(kSignificance / std::sqrt(2)) / 2; }

// The mean of a quantity over the trials, and its sd.
template <typename Quantity>
std::pair<double, double> OverTrials(const Estimates& estimates, Quantity quantity) {
  const double count = estimates.size();
  double mean = 0;
  double squares = 0;
  for (const v1::TrialEstimate* estimate : estimates) mean += quantity(*estimate) / count;
  for (const v1::TrialEstimate* estimate : estimates)
    squares += std::pow(quantity(*estimate) - mean, 2);
  return {mean, std::sqrt(squares / (count - 1))};
}

void SetMeasured(v1::Measured& measured, double value, double error) {
  measured.set_value(value);
  measured.set_error(error);
}

// The error is that of a right interval, so it does not vanish when every trial is covered.
void MeasureCoverage(const Estimates& estimates, double level, v1::Measured& coverage) {
  const auto covers = [&](const v1::TrialEstimate& e) {
    return std::isnan(e.rank()) ? kNaN : std::abs(e.rank() - 0.5) <= level / 2;
  };
  const double covered = OverTrials(estimates, covers).first;
  SetMeasured(coverage, covered,
              std::isnan(covered) ? kNaN : std::sqrt(level * (1 - level) / estimates.size()));
}

v1::ParameterCalibration CalibrateParameter(const Estimates& estimates) {
  const double count = estimates.size();
  v1::ParameterCalibration result;
  result.set_name(estimates.front()->name());
  result.set_mean(OverTrials(estimates, [](const auto& e) { return e.mean(); }).first);
  result.set_quoted_sd(OverTrials(estimates, [](const auto& e) { return e.sd(); }).first);
  // Without a truth, the mocks are taken to share one.
  const auto miss = [](const v1::TrialEstimate& e) {
    return e.mean() - (std::isnan(e.truth()) ? 0 : e.truth());
  };
  result.set_scatter(OverTrials(estimates, miss).second);
  const auto [bias, spread] =
      OverTrials(estimates, [](const auto& e) { return (e.mean() - e.truth()) / e.sd(); });
  SetMeasured(*result.mutable_bias(), bias, spread / std::sqrt(count));
  const double width = std::isnan(bias) ? result.scatter() / result.quoted_sd() : spread;
  SetMeasured(*result.mutable_pull_width(), width, width / std::sqrt(2 * (count - 1)));
  MeasureCoverage(estimates, 0.68, *result.mutable_coverage_68());
  MeasureCoverage(estimates, 0.95, *result.mutable_coverage_95());
  return result;
}

// The chance of covering so seldom, or less, with an interval that is right.
double ChanceOfSoFew(double coverage, double level, int trials) {
  double chance = 0;
  double log_term = trials * std::log(1 - level);
  for (int k = 0; k <= std::lround(coverage * trials); ++k) {
    chance += std::exp(log_term);
    log_term += std::log((trials - k) * level / ((k + 1) * (1 - level)));
  }
  return chance;
}

void FindProblems(const v1::ParameterCalibration& parameter, int trials,
                  v1::Calibration& calibration) {
  const v1::Measured& bias = parameter.bias();
  if (std::isnan(bias.value())) {
    const v1::Measured& width = parameter.pull_width();
    if (width.value() > 1 + kSignificance * width.error()) {
      calibration.add_problems(
          absl::StrFormat("%s scatters %.1f times as much as its error bars say.", parameter.name(),
                          width.value()));
    }
    return;
  }
  // A few trials can agree by chance, and so understate their own error.
  const double error = std::max(1 / std::sqrt(trials), bias.error());
  if (std::abs(bias.value()) > std::max(kHarmlessBias, kSignificance * error)) {
    calibration.add_problems(
        absl::StrFormat("%s is biased by %+.2f +- %.2f sd. Check that the model describes the "
                        "mocks, and that any bank is large enough.",
                        parameter.name(), bias.value(), bias.error()));
    return;
  }
  for (const auto& [level, coverage] :
       {std::pair(0.68, parameter.coverage_68()), std::pair(0.95, parameter.coverage_95())}) {
    if (ChanceOfSoFew(coverage.value(), level, trials) >= SignificantChance()) continue;
    calibration.add_problems(
        absl::StrFormat("The %.0f%% interval of %s holds the truth in only %.0f%% of the trials: "
                        "its error bars are too small.",
                        100 * level, parameter.name(), 100 * coverage.value()));
    return;
  }
}

void CautionIfTooWide(const v1::ParameterCalibration& parameter, int trials,
                      v1::Calibration& calibration) {
  const double width = parameter.pull_width().value();
  const double chance = ChiSquareCdf((trials - 1) * width * width, trials - 1);
  if (!(width < kNarrowestHarmlessPulls && chance < SignificantChance())) return;
  calibration.add_cautions(absl::StrFormat(
      "%s scatters only %.2f times as much as its error bars say, so its intervals are too wide. "
      "At a fixed truth, a prior that is narrow beside what the data say does this too.",
      parameter.name(), width));
}

void JudgeTrials(const std::map<int, const v1::Trial*>& trials, v1::Calibration& calibration) {
  constexpr size_t kMostReasons = 5;
  size_t failed = 0;
  std::string reasons;
  for (const auto& [number, trial] : trials) {
    if (!trial->ok() && ++failed <= kMostReasons && !trial->reason().empty())
      reasons += Cat(" In trial ", number, ", ", trial->reason(), ".");
  }
  const std::string failures =
      Cat(failed, " of ", trials.size(), " fits failed.", reasons,
          failed > kMostReasons ? " The list of trials has the other reasons." : "");
  if (failed > kMostFailedTrials * trials.size()) {
    calibration.add_problems(failures);
  } else if (failed > 0) {
    calibration.add_cautions(failures);
  }
  if (trials.size() == 1) {
    calibration.add_problems(
        "One trial shows neither a bias nor whether the intervals cover. Run 100 or more.");
  } else if (trials.size() < kTrialsThatTell) {
    calibration.add_cautions(absl::StrFormat(
        "%d trials would miss a bias of up to %.1f sd. Run 100 or more before relying on this.",
        trials.size(), kSignificance / std::sqrt(trials.size())));
  }
}

}  // namespace

absl::StatusOr<v1::Calibration> SummarizeTrials(std::span<const v1::Trial> trials) {
  if (trials.empty()) return BadInput("there are no trials");
  std::map<int, const v1::Trial*> in_order;
  for (const v1::Trial& trial : trials) {
    if (!in_order.emplace(trial.number(), &trial).second)
      return BadInput("trial ", trial.number(), " is there twice");
  }
  // A parameter with `by` can be missing from a trial that drew no row of its level.
  std::map<std::string, size_t> places;
  std::vector<Estimates> parameters;
  for (const auto& [number, trial] : in_order) {
    for (const v1::TrialEstimate& estimate : trial->parameters()) {
      const auto [place, is_new] = places.emplace(estimate.name(), parameters.size());
      if (is_new) parameters.emplace_back();
      parameters[place->second].push_back(&estimate);
    }
  }

  v1::Calibration calibration;
  calibration.set_trials(trials.size());
  JudgeTrials(in_order, calibration);
  for (const Estimates& estimates : parameters) {
    const v1::ParameterCalibration& parameter = *calibration.add_parameters() =
        CalibrateParameter(estimates);
    FindProblems(parameter, estimates.size(), calibration);
    CautionIfTooWide(parameter, estimates.size(), calibration);
  }
  calibration.set_ok(calibration.problems().empty());
  return calibration;
}

}  // namespace steelyard
