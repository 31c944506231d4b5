#include "core/analysis/fit/comparison.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/infer/diagnostics/autocorrelation.h"

namespace steelyard {
namespace {

// Moments are compared with this much probability clipped at each end. Chains cannot be expected
// to measure less, and a heavy tail may have no moments at all.
constexpr double kClippedShare = 2.5e-3;
// And only within modes that hold this much, and have this many draws.
constexpr double kLeastComparedShare = 0.05;
constexpr size_t kLeastComparedDraws = 100;

// What a reader would not notice: in a mean, in units of sd; in the log of an sd; in a share.
constexpr double kMeanTolerance = 0.1, kSdTolerance = 0.07, kShareTolerance = 2e-3;
// Standard errors. Many things are compared, and a contradiction fails the fit.
constexpr double kMeasuredErrors = 3.5, kContradictedErrors = 4.5;
// A contradiction must also be this many times the tolerance.
constexpr double kContradictedTolerances = 1.5;
// With fewer effective points in a thin tail, a sample can only hint at its probability.
constexpr double kLeastTailPoints = 10;

struct Weighted {
  double value;
  double weight;
};

// The errors are those of independent values.
struct Moments {
  Moments(std::span<const Weighted> values, double low, double high) {
    double total = 0;
    const double origin = std::clamp(values.front().value, low, high);
    for (const auto& [value, weight] : values) {
      total += weight;
      mean += weight * (std::clamp(value, low, high) - origin);
    }
    mean = origin + mean / total;
    const auto square = [&](double value) {
      const double gap = std::clamp(value, low, high) - mean;
      return gap * gap;
    };
    double variance = 0;
    for (const auto& [value, weight] : values) variance += weight / total * square(value);
    for (const auto& [value, weight] : values) {
      const double share = weight / total, relative = square(value) / variance;
      mean_error += share * share * relative;
      log_sd_error += share * share * (relative - 1) * (relative - 1) / 4;
    }
    sd = std::sqrt(variance);
    mean_error = std::sqrt(mean_error);
    log_sd_error = std::sqrt(log_sd_error);
  }

  double mean = 0;
  double sd = 0;
  // In units of the sd.
  double mean_error = 0;
  double log_sd_error = 0;
};

// The value beyond which `weight` lies: above for the sign 1, below for -1. Only the tail from
// `inner` outwards is sorted, and that is the answer if the tail holds less.
double TailQuantile(std::span<const Weighted> values, double inner, double sign, double weight) {
  std::vector<Weighted> tail;
  for (const Weighted& entry : values) {
    if (sign * entry.value > sign * inner) tail.push_back(entry);
  }
  std::ranges::sort(tail, {}, [&](const Weighted& entry) { return -sign * entry.value; });
  for (const Weighted& entry : tail) {
    weight -= entry.weight;
    if (weight < 0) return entry.value;
  }
  return inner;
}

struct Gap {
  double size;
  double tolerance;
  double sample_error;
  double draws_error;
  // The error that sound chains of this effective size would have, on a normal posterior.
  double usual_error;

  Disagreement Judge() const {
    if (size > kContradictedTolerances * tolerance &&
        size > kContradictedErrors * std::hypot(sample_error, std::max(draws_error, usual_error))) {
      return Disagreement::kContradicted;
    }
    const bool measured = size > std::max(tolerance, kMeasuredErrors * usual_error) &&
                          size > kMeasuredErrors * sample_error;
    return measured ? Disagreement::kMeasured : Disagreement::kNone;
  }
};

}  // namespace

DrawComparer::DrawComparer(const Posterior& posterior, const Plan& plan, const DrawTable& draws,
                           const v1::FitSummary& summary)
    : posterior_(posterior),
      plan_(plan),
      draws_(draws),
      summary_(summary),
      modes_(draws.shape().size()),
      shares_(plan.regions.count(), {.share = 1}),
      entries_(plan.regions.count()) {
  if (plan.regions.count() == 1) return;
  const ChainShape shape = draws.shape();
  for (size_t row = 0; row < modes_.size(); ++row) {
    modes_[row] = plan.regions.Nearest(posterior.Unconstrained(draws.Parameters(row)));
    const bool follows = row % shape.per_chain() >= shape.walkers;
    if (follows && modes_[row] != modes_[row - shape.walkers]) ++entries_[modes_[row]];
  }
  std::vector<double> inside(modes_.size());
  for (size_t k = 0; k < shares_.size(); ++k) {
    std::ranges::transform(modes_, inside.begin(), [&](size_t mode) { return mode == k ? 1 : 0; });
    const double share = static_cast<double>(std::ranges::count(modes_, k)) / modes_.size();
    const double effective = shape.draws < kLeastDraws ? kNaN : EffectiveSize(inside, shape);
    shares_[k] = {share,
                  std::fmax(std::sqrt(share * (1 - share) / effective), 1.0 / modes_.size())};
  }
}

double DrawComparer::Unwrapped(double value, size_t index) const {
  const Parameters& parameters = posterior_.model().parameters();
  if (plan_.chart.turns.empty() || !parameters.is_periodic(index)) return value;
  return Wrapped(value, parameters.min(index) + plan_.chart.turns[index],
                 parameters.max(index) - parameters.min(index));
}

Comparison DrawComparer::Compare(const ImportanceSample& sample,
                                 std::span<const FarTail> thin_tails) const {
  const size_t size = posterior_.size();
  const bool reliable = sample.integral.reliable();
  Comparison result{.shares = std::vector<ModeShare>(shares_.size())};
  const auto note = [&](Disagreement found, const std::string& what, double drawn, double weighed) {
    if (found <= result.disagreement) return;
    result.disagreement = found;
    result.detail =
        absl::StrFormat("%s is %.6g in the draws and %.6g in the sample", what, drawn, weighed);
  };

  // For each mode, the sample's points in the user's parameters, each followed by its weight.
  std::vector<std::vector<double>> rows(shares_.size());
  std::vector<double> squares(shares_.size());
  for (size_t n = 0; n < sample.points.size(); ++n) {
    const double weight = sample.weights[n];
    if (!(weight > 0)) continue;
    const size_t k = plan_.regions.Nearest(sample.points[n].position);
    rows[k].resize(rows[k].size() + size + 1, weight);
    posterior_.Constrain(sample.points[n].position, std::span(rows[k]).last(size + 1).first(size));
    result.shares[k].share += weight;
    squares[k] += weight * weight;
  }

  for (const FarTail& tail : thin_tails) {
    double probability = 0, tail_squares = 0;
    for (const std::vector<double>& points : rows) {
      for (size_t at = 0; at < points.size(); at += size + 1) {
        const double weight = tail.Holds(points[at + tail.parameter]) ? points[at + size] : 0;
        probability += weight;
        tail_squares += weight * weight;
      }
    }
    if (probability < kLeastTailShare || !tail.Misjudged(probability, modes_.size())) continue;
    const bool measured = probability * probability > kLeastTailPoints * tail_squares;
    note(measured ? Disagreement::kMeasured : Disagreement::kHinted,
         Cat("the probability that ", summary_.parameters(tail.parameter).name(),
             tail.sign < 0 ? " is under " : " is over ", tail.edge),
         tail.share, probability);
  }

  const double all_squares = SquaredNorm(sample.weights);
  std::vector<Weighted> weighed, drawn;
  for (size_t k = 0; k < shares_.size(); ++k) {
    const double share = result.shares[k].share;
    result.shares[k].error =
        std::sqrt(std::max(0.0, squares[k] * (1 - 2 * share) + all_squares * share * share));
    if (shares_.size() > 1 && reliable) {
      const Gap gap{std::abs(share - shares_[k].share), kShareTolerance, result.shares[k].error,
                    shares_[k].error, std::sqrt(share * (1 - share) / modes_.size())};
      note(gap.Judge(), "the share of a mode", shares_[k].share, share);
    }
    if (share < kLeastComparedShare || shares_[k].share * modes_.size() < kLeastComparedDraws)
      continue;

    for (size_t i = 0; i < size; ++i) {
      weighed.clear();
      drawn.clear();
      for (size_t at = 0; at < rows[k].size(); at += size + 1) {
        weighed.push_back({Unwrapped(rows[k][at + i], i), rows[k][at + size]});
      }
      const std::vector<double> column = draws_.Gather(draws_.statistics + i);
      for (size_t row = 0; row < column.size(); ++row) {
        if (modes_[row] == k) drawn.push_back({Unwrapped(column[row], i), 1});
      }
      const Moments whole(drawn, -kInfinity, kInfinity);
      const double low =
          TailQuantile(weighed, whole.mean - 2 * whole.sd, -1, kClippedShare * share);
      const double high =
          TailQuantile(weighed, whole.mean + 2 * whole.sd, 1, kClippedShare * share);
      const Moments ours(drawn, low, high), theirs(weighed, low, high);

      const v1::ParameterSummary& entry = summary_.parameters(i);
      // The summary may be of more draws than were kept.
      const double ess = std::fmin(entry.ess_bulk(), entry.ess_tail());
      const bool thinned = std::cmp_less(draws_.shape().draws, summary_.draws());
      const double effective = shares_[k].share * (thinned ? std::fmin(ess, column.size()) : ess);
      const double slowness = std::sqrt(drawn.size() / effective);
      const double excess = std::log(theirs.sd / ours.sd);
      const Gap mean_gap{std::abs(theirs.mean - ours.mean) / theirs.sd, kMeanTolerance,
                         theirs.mean_error, slowness * ours.mean_error, 1 / std::sqrt(effective)};
      const Gap sd_gap{std::abs(excess), kSdTolerance, theirs.log_sd_error,
                       slowness * ours.log_sd_error, 1 / std::sqrt(2 * effective)};
      const std::string of = Cat(" of ", entry.name(), shares_.size() > 1 ? " within a mode" : "");
      // Uneven weights can still show probability that the draws lack, but never the reverse.
      if (reliable || excess > 0) note(sd_gap.Judge(), "the sd" + of, ours.sd, theirs.sd);
      if (reliable) note(mean_gap.Judge(), "the mean" + of, ours.mean, theirs.mean);
      // One heavy weight has an error as large as its effect, so it is held to that of even ones.
      const auto [least, most] = std::ranges::minmax(drawn, {}, &Weighted::value);
      const bool beyond = low < std::min(least.value, whole.mean - 2 * whole.sd) ||
                          high > std::max(most.value, whole.mean + 2 * whole.sd);
      if (beyond &&
          excess > kSdTolerance + kMeasuredErrors * std::hypot(sd_gap.usual_error,
                                                               1 / std::sqrt(weighed.size()))) {
        note(Disagreement::kHinted, "the sd" + of, ours.sd, theirs.sd);
      }
    }
  }
  return result;
}

}  // namespace steelyard
