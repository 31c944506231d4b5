#include "core/analysis/emulator/training.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/analysis/emulator/emulator.h"
#include "core/base/variance.h"
#include "core/infer/nuts/nuts_chain.h"

namespace steelyard {
namespace {

// Under this many rows, a trajectory on the emulator saves too little beside one on the model.
constexpr int64_t kRowsForEmulator = 10'000;
// The least squares grow steeply with the parameters, so they need this many rows for the square
// of their number. With more than the most, they would take many seconds.
constexpr double kRowsForASquaredParameter = 30;
constexpr size_t kMostEmulatedParameters = 40;
// A posterior whose log is this close to that of a normal density, in sd, counts as normal.
constexpr double kNearlyNormal = 0.25;

// Shares of moves refused. Training ends under the first, and has failed above the second.
constexpr double kFewRefused = 0.05, kMostRefused = 0.25;
// The early rounds have seen little of the tails, and NUTS is not yet tuned to them.
constexpr int kLeastTrainingRounds = 3, kMostTrainingRounds = 6;
// Each later round must leave at most this part of the refusals.
constexpr double kMostRefusalsLeft = 0.85;
// An emulator that diverges more often is left for NUTS, whose divergences are the model's own.
constexpr double kMostEmulatedDivergences = 0.01;

// A round is long enough to tune NUTS. Each point gives an equation for each parameter, and a
// quadratic's coefficients grow as their square, so more parameters need more points.
constexpr size_t kPointsOfARound = 90, kPointsForAParameter = 2;
// Far below the bulk, a squared residual grows as about this power of the drop, so a point's weight
// falls as fast.
constexpr double kPowerOfDrop = 3;
// Training draws from the likelihood to the power 1 / kHeat, so that it sees the tails.
constexpr double kHeat = 1.5;
// A probe's slope needs no more than three digits, and a long step keeps clear of rounding.
constexpr double kProbeStep = 1e-3;

// Transitions of each move: in training, and at most in the fit, which takes as many as leave
// so little correlation.
constexpr int kTrainingTransitions = 3, kMostTransitions = 8;
constexpr double kCorrelationLeft = 0.02;
// The ends of a curved posterior mix more slowly than that correlation shows.
constexpr int kLeastCurvedTransitions = 4;
// The trainer is numbered after any chain or pilot.
constexpr uint64_t kTrainingChain = uint64_t{2} << 32;

class Trainer {
 public:
  Trainer(const Model& model, const Chart& chart, const Component& peak, uint64_t seed,
          const Execution& execution)
      : posterior_(model, Posterior::Form::kDensity, chart),
        likelihood_(model, Posterior::Form::kLikelihood, chart),
        peak_(peak),
        execution_(execution),
        random_(seed, Purpose::kSampling, kTrainingChain),
        tuning_(InitialNutsState({}, peak.metric)),
        jumps_(posterior_.size()) {}

  Training Run() {
    if (IsNearlyNormal()) return {.gradients = gradients_};
    probes_ = ProbesOf(posterior_.model());
    here_ = Measured(peak_.centre);
    Quadratic best;
    double least_refused = 1;
    for (int round = 1; round <= kMostTrainingRounds && !walled_; ++round) {
      Observe();
      if (execution_.stopped() || observations_.size() < PointsOfARound() / 2) break;
      Quadratic quadratic = FitQuadratic(observations_, execution_);
      const double refused = Walk(quadratic);
      if (round < kLeastTrainingRounds) continue;
      const bool stalled = refused >= kMostRefusalsLeft * least_refused;
      if (refused < least_refused) best = std::move(quadratic);
      least_refused = std::min(least_refused, refused);
      if (stalled || refused < kFewRefused) break;
    }
    if (least_refused > kMostRefused || walled_) return {.gradients = gradients_};
    Retune();
    return {EmulatorPlan{std::move(best), {shears_, TransitionsOfAMove()}},
            tuning_.metric.Scaled(1 / std::sqrt(kHeat)), tuning_.step_size.value, gradients_};
  }

 private:
  size_t PointsOfARound() const {
    return kPointsOfARound + kPointsForAParameter * posterior_.size();
  }

  double LogPosterior(const Point& of_likelihood) const {
    return posterior_.EvaluateWith([&](const Evaluation&) { return of_likelihood.log_density; },
                                   of_likelihood.position, {});
  }

  // Measures the first points, which are drawn from the peak's normal approximation.
  bool IsNearlyNormal() {
    fresh_.resize(PointsOfARound());
    for (Point& point : fresh_)
      point = {peak_.metric.Draw(peak_.centre, random_), std::vector<double>(posterior_.size())};
    ForEachBatch(fresh_.size(), execution_, [&](size_t first, size_t count) {
      likelihood_.EvaluateTogether(std::span(fresh_).subspan(first, count), execution_);
    });
    gradients_ += fresh_.size();
    std::vector<double> errors;
    errors.reserve(fresh_.size());
    for (const Point& point : fresh_) {
      errors.push_back(LogPosterior(point) +
                       peak_.metric.SquaredDistance(point.position, peak_.centre) / 2);
    }
    return std::sqrt(VarianceOfValues(errors)) < kNearlyNormal;
  }

  Point Measured(std::vector<double> position) {
    Point& point = fresh_.emplace_back(Point{std::move(position)});
    point.Evaluate(likelihood_, execution_);
    ++gradients_;
    return point;
  }

  // Takes in the points last measured. One far below the posterior's bulk counts for little.
  void Observe() {
    const ScalarFunction probes(probes_.graph, probes_.nodes);
    std::erase_if(fresh_, [](const Point& point) { return !point.possible(); });
    const size_t known = observations_.size();
    observations_.resize(known + fresh_.size());
    execution_.For(fresh_.size(),
                   [&](size_t k) { observations_[known + k] = ObservationAt(fresh_[k], probes); });
    for (const Point& point : std::exchange(fresh_, {})) heights_.push_back(LogPosterior(point));
    if (heights_.empty()) return;
    // Nearly all draws of a heated normal density lie within this of its top.
    const double half = posterior_.size() / 2.0;
    const double reach = kHeat * (1 + half + 2 * std::sqrt(half));
    const double top = std::ranges::max(heights_);
    for (size_t k = 0; k < heights_.size(); ++k)
      observations_[k].weight = std::pow(reach / std::max(reach, top - heights_[k]), kPowerOfDrop);
  }

  Observation ObservationAt(const Point& point, const ScalarFunction& probes) const {
    const size_t width = 1 + posterior_.size(), count = probes_.nodes.size();
    Observation seen{Jet(width, point.log_density), std::vector<double>(width * count)};
    peak_.metric.WhitenGradient(point.gradient, std::span(seen.target).subspan(1));
    std::vector<double> here(count), moved(count);
    probes.Evaluate(posterior_.Constrained(point.position), here);
    for (size_t j = 0; j < count; ++j) seen.candidates[j * width] = here[j];
    for (size_t i = 1; i < width; ++i) {
      std::vector<double> position = point.position, unit(posterior_.size());
      unit[i - 1] = 1;
      peak_.metric.Move(kProbeStep, unit, position);
      probes.Evaluate(posterior_.Constrained(position), moved);
      for (size_t j = 0; j < count; ++j)
        seen.candidates[j * width + i] = (moved[j] - here[j]) / kProbeStep;
    }
    return seen;
  }

  // A round of an exact chain on the heated posterior, which measures each point that it proposes
  // and tunes NUTS. Left to itself, NUTS would run to where the quadratic rises for want of points.
  // Returns the share of moves refused.
  double Walk(Quadratic quadratic) {
    for (double& coefficient : quadratic.coefficients) coefficient /= kHeat;
    if (!draws_.empty()) Retune();
    // A chain that stuck says little of the posterior's shape.
    if (stuck_) draws_.clear();
    const Emulator bent(posterior_, probes_, std::move(quadratic));
    const StraightDensity emulator(bent, shears_);
    const auto log_weight = [&](Point of_likelihood, const Point& emulated) {
      of_likelihood.log_density /= kHeat;
      return LogPosterior(of_likelihood) - emulated.log_density;
    };
    Point point = Straightened(shears_, {here_.position});
    point.Evaluate(emulator, execution_);
    if (!point.possible()) return 1;
    std::ranges::fill(jumps_, 0);
    Nuts nuts(emulator);
    const size_t moves = PointsOfARound();
    double refused = 0, divergences = 0;
    for (size_t move = 0; move < moves && !execution_.stopped(); ++move) {
      Point end = point;
      Transition transition;
      for (int done = 0; done < kTrainingTransitions; ++done) {
        const std::vector<double> from = end.position;
        transition = nuts.Move(tuning_.metric, tuning_.step_size.value, random_, execution_, end);
        tuning_.step_size.Adapt(transition);
        for (size_t i = 0; i < from.size(); ++i)
          jumps_[i] += std::pow(end.position[i] - from[i], 2) / (moves * kTrainingTransitions);
        divergences += transition.divergent ? 1 : 0;
      }
      Point there = Measured(Bent(shears_, end.position));
      // The emulator knows of no wall in the likelihood, where NUTS would diverge.
      if (!there.possible() && !likelihood_.Excludes(there.position)) walled_ = true;
      const double acceptance =
          std::min(1.0, std::exp(log_weight(there, end) - log_weight(here_, point)));
      refused += (1 - acceptance) / moves;
      if (random_.Uniform() < acceptance) {
        point = std::move(end);
        here_ = std::move(there);
      }
      draws_.emplace_back(Point{here_.position}).Evaluate(bent, execution_);
    }
    stuck_ = refused > kMostRefused;
    return divergences > kMostEmulatedDivergences * moves * kTrainingTransitions ? 1 : refused;
  }

  // Fits the shears and the metric to all the draws so far.
  void Retune() {
    shears_ = FitShears(draws_);
    tuning_.draws.clear();
    for (const Point& draw : draws_) tuning_.draws.push_back(Straightened(shears_, draw));
    tuning_.metric = EstimateMetric(tuning_.draws, tuning_.metric);
    tuning_.step_size.Finish();
    tuning_.step_size = {tuning_.step_size.value};
  }

  // From the correlation that one transition leaves in the slowest coordinate.
  int TransitionsOfAMove() const {
    double correlation = 0;
    for (size_t i = 0; i < jumps_.size(); ++i) {
      std::vector<double> values;
      values.reserve(tuning_.draws.size());
      for (const Point& draw : tuning_.draws) values.push_back(draw.position[i]);
      correlation = std::fmax(correlation, 1 - jumps_[i] / (2 * VarianceOfValues(values)));
    }
    int transitions = shears_.empty() ? 1 : kLeastCurvedTransitions;
    while (transitions < kMostTransitions && std::pow(correlation, transitions) > kCorrelationLeft)
      ++transitions;
    return transitions;
  }

  const Posterior posterior_, likelihood_;
  const Component& peak_;
  const Execution& execution_;
  Random random_;
  Probes probes_;
  // The likelihood where the chain is, and the emulator at each of its draws.
  Point here_;
  std::vector<Point> draws_;
  bool stuck_ = false;
  // The chain proposed a point at which the likelihood vanishes.
  bool walled_ = false;
  // NUTS, in the coordinates that the shears straighten.
  std::vector<Shear> shears_;
  NutsState tuning_;
  // For each coordinate, the mean squared change in a transition of the last round.
  std::vector<double> jumps_;
  // Points of the likelihood that are not yet among the observations.
  std::vector<Point> fresh_;
  std::vector<Observation> observations_;
  // The log-posterior of each observation.
  std::vector<double> heights_;
  int64_t gradients_ = 0;
};

}  // namespace

Training TrainEmulator(const Model& model, const Chart& chart, const Component& peak, uint64_t seed,
                       const Execution& execution) {
  const size_t size = model.parameters().size();
  const double rows = std::max<double>(kRowsForEmulator, kRowsForASquaredParameter * size * size);
  if (model.cost() < rows || size > kMostEmulatedParameters) return {};
  return Trainer(model, chart, peak, seed, execution).Run();
}

}  // namespace steelyard
