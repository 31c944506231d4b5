#include "core/analysis/profile/profile.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/analysis/optimize/laplace.h"
#include "core/analysis/optimize/optimize.h"
#include "core/analysis/profile/surface.h"
#include "core/base/random.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// Every cell keeps a value for each parameter, so cells times parameters is limited to save memory.
constexpr size_t kMostPathValues = 10'000'000;
// Each mode that is followed costs a whole grid of fits.
constexpr int kMostBranches = 4;
// A best fit that still improves after its intervals were found this often has not converged.
constexpr int kMostRounds = 4;
// A fresh start is the best of this many draws from the prior.
constexpr int kDrawsOfARestart = 8;
// Beyond 5 sd, a fit that did not converge changes no interval or contour.
constexpr double kRelevantDeltaChi2 = 25;

struct Level {
  double probability;
  double sigmas;
};
constexpr Level kLevels[] = {{0.6827, 1}, {0.9545, 2}};

absl::StatusOr<std::vector<ProfileAxis>> ReadProfileAxes(const Model& model,
                                                         const v1::ProfileOptions& options) {
  if (options.axes().empty() || options.axes_size() > 2)
    return BadInput("a profile needs one or two axes, not ", options.axes_size());
  std::vector<std::string> names;
  for (const v1::ParameterInfo& info : model.info().parameters()) names.push_back(info.name());
  const size_t most = std::min(kMostProfilePoints, kMostPathValues / (names.size() + 1));
  std::vector<ProfileAxis> axes;
  size_t cells = 1;
  for (const v1::ScanAxis& axis : options.axes()) {
    const std::string name = Quoted(axis.parameter());
    const size_t index = std::ranges::find(names, axis.parameter()) - names.begin();
    if (index == names.size()) {
      return BadInput("the model has no free parameter ", name,
                      Suggestion(axis.parameter(), names));
    }
    if (!axes.empty() && axes[0].parameter == index)
      return BadInput("the axis of ", name, " is given twice");
    if (axis.points() < 2 || !(axis.min() < axis.max()) || std::isinf(axis.max() - axis.min())) {
      return BadInput("the axis of ", name,
                      " must rise from one finite end to the other in at least 2 points");
    }
    cells *= axis.points();
    if (cells > most)
      return OverLimit("this profile may have at most ", most, " points: use a coarser grid");
    axes.push_back({index, {}});
    for (int i = 0; i < axis.points(); ++i)
      axes.back().values.push_back(std::lerp(axis.min(), axis.max(), i / (axis.points() - 1.0)));
  }
  return axes;
}

class Profiler {
 public:
  Profiler(const Model& model, const BoundedFit& fit, std::vector<ProfileAxis> axes,
           const Solution& first, const Execution& execution)
      : model_(model), fit_(fit), axes_(std::move(axes)), surface_(fit, axes_, first, execution) {}

  void Explore(const v1::Optimum& optimum, uint64_t seed) {
    for (int k = 1; k < std::min(optimum.modes_size(), kMostBranches); ++k) {
      std::vector<double> point;
      for (const v1::ParameterInfo& info : model_.info().parameters())
        point.push_back(optimum.modes(k).place().at(info.name()));
      const Solution mode = fit_.Maximize(fit_.At(point, surface_.best()));
      if (mode.possible()) surface_.Follow(mode);
    }
    // A branch that the search never saw is likeliest to be the highest far from the best fit.
    Random random(seed, Purpose::kStart, /*first_index=*/0, /*second_index=*/1);
    for (const size_t cell : {size_t{0}, surface_.cells().size() - 1})
      Restart(surface_.HeldAt(cell), surface_.cells()[cell].value, random);
    // A higher best fit moves every end.
    double before = kNaN;
    for (int round = 0; round < kMostRounds && before != surface_.best().value; ++round) {
      before = surface_.best().value;
      FindEnds();
      bool moved = false;
      for (size_t k = 0; k < ends_.size(); ++k) {
        const size_t parameter = axes_[k / 4].parameter;
        if (k % 4 < 2 || std::isinf(ends_[k].value)) continue;
        moved |= Restart({{parameter, ends_[k].value}}, ends_[k].solution.value, random);
      }
      if (moved) FindEnds();
    }
    settled_ = before == surface_.best().value;
  }

  void Report(ProfileResult& result) const {
    v1::Profile& profile = result.profile;
    const std::vector<double> best = fit_.Wrapped(surface_.best().point);
    for (size_t i = 0; i < best.size(); ++i) (*profile.mutable_best())[Name(i)] = best[i];
    profile.set_log_likelihood(surface_.best().value);
    for (const Solution& cell : surface_.cells()) profile.add_delta_chi2(surface_.DeltaChi2(cell));
    for (size_t k = 0; k < ends_.size(); k += 2) {
      v1::ProfileInterval& interval = *profile.add_intervals();
      const size_t parameter = axes_[k / 4].parameter;
      const double turns = best[parameter] - surface_.best().point[parameter];
      interval.set_parameter(Name(parameter));
      interval.set_level(kLevels[k / 2 % 2].probability);
      interval.set_low(ends_[k].value + turns);
      interval.set_high(ends_[k + 1].value + turns);
      interval.set_low_at_bound(ends_[k].at_bound);
      interval.set_high_at_bound(ends_[k + 1].at_bound);
    }
    ReportConvergence(profile);
    ReportShapes(profile);
    result.path = Path();
  }

 private:
  const std::string& Name(size_t i) const { return model_.info().parameters(i).name(); }

  // For each axis, for each level: the low end and the high one.
  void FindEnds() {
    ends_.clear();
    for (const ProfileAxis& axis : axes_) {
      const v1::ParameterInfo& info = model_.info().parameters(axis.parameter);
      const double reach = info.periodic() ? (info.max() - info.min()) / 2 : kInfinity;
      for (const Level& level : kLevels) {
        for (const double sign : {-1, 1})
          ends_.push_back(surface_.FindEnd(axis.parameter, sign, level.sigmas, reach));
      }
    }
    for (const IntervalEnd& end : ends_) {
      if (end.solution.value > surface_.best().value + kSameHeight) surface_.Follow(end.solution);
    }
  }

  // Fits afresh, and follows the result if it beats `known`.
  bool Restart(const std::vector<Held>& held, double known, Random& random) {
    const Solution& best = surface_.best();
    if (std::cmp_equal(held.size(), best.point.size())) return false;
    Solution start;
    std::vector<double> cube(best.point.size());
    std::vector<double> point(cube.size());
    for (int draw = 0; draw < kDrawsOfARestart; ++draw) {
      for (double& u : cube) u = random.Uniform();
      model_.parameters().FromUnitCube(cube, point);
      for (size_t i = 0; i < point.size(); ++i) {
        if (std::isnan(point[i])) point[i] = best.point[i] + 10 * best.Scale(i) * random.Normal();
      }
      for (const auto& [i, value] : held) point[i] = value;
      if (Solution at = fit_.At(point, best); at.value > start.value) start = std::move(at);
    }
    const Solution found = fit_.Maximize(start, held);
    if (!(found.value > known + kSameHeight)) return false;
    surface_.Follow(found);
    return true;
  }

  void ReportConvergence(v1::Profile& profile) const {
    size_t relevant = 0;
    size_t remote = 0;
    for (const Solution& cell : surface_.cells()) {
      if (!cell.possible() || cell.converged) continue;
      ++(surface_.DeltaChi2(cell) < kRelevantDeltaChi2 ? relevant : remote);
    }
    for (const IntervalEnd& end : ends_) relevant += end.solution.converged ? 0 : 1;
    relevant += settled_ && surface_.best().converged ? 0 : 1;
    if (relevant > 0) {
      profile.add_problems(
          Cat(relevant, " of the profile's fits did not converge, so its intervals may be too ",
              "narrow. Look for a kink, an edge or a `require` in the other parameters, and write "
              "an edge as the bound of one of them."));
    }
    if (remote > 0) {
      profile.add_cautions(Cat("At ", remote, " points beyond 5 sd the fit did not converge, so ",
                               "-2 Delta log L there is only an upper limit."));
    }
  }

  void ReportShapes(v1::Profile& profile) const {
    for (size_t k = 0; k < axes_.size(); ++k) {
      const v1::ProfileInterval& wide = profile.intervals(2 * k + 1);
      if (wide.low_at_bound() || wide.high_at_bound()) {
        profile.add_cautions(Cat("An interval of ", wide.parameter(), " ends on a bound. Near a ",
                                 "bound, the stated coverage is only approximate."));
      }
      if (std::isinf(wide.high() - wide.low())) {
        profile.add_cautions(
            Cat("An interval of ", wide.parameter(), " has no end: the data do not limit it."));
      }
    }
    if (axes_.size() > 1) return;
    for (int level = 0; level < 2; ++level) {
      const v1::ProfileInterval& interval = profile.intervals(level);
      for (size_t cell = 0; cell < axes_[0].values.size(); ++cell) {
        const double value = axes_[0].values[cell];
        if (value <= interval.low() || value >= interval.high() ||
            profile.delta_chi2(cell) < std::pow(kLevels[level].sigmas, 2) + 2 * kSameHeight)
          continue;
        profile.add_cautions(Cat("The profile of ", interval.parameter(), " has several dips. ",
                                 "An interval spans them, with values between that are excluded."));
        return;
      }
    }
  }

  Table Path() const {
    Table path;
    for (const ProfileAxis& axis : axes_) path.columns.push_back({Name(axis.parameter)});
    path.columns.push_back({"delta_chi2"});
    std::vector<size_t> others;
    for (size_t i = 0; i < model_.parameters().size(); ++i) {
      if (std::ranges::count(axes_, i, &ProfileAxis::parameter) > 0) continue;
      others.push_back(i);
      path.columns.push_back({Name(i)});
    }
    for (size_t cell = 0; cell < surface_.cells().size(); ++cell) {
      const Solution& solution = surface_.cells()[cell];
      const std::vector<double> point = fit_.Wrapped(solution.point);
      auto column = path.columns.begin();
      for (const Held& held : surface_.HeldAt(cell)) column++->numbers.push_back(held.value);
      column++->numbers.push_back(surface_.DeltaChi2(solution));
      for (const size_t i : others) column++->numbers.push_back(point.empty() ? kNaN : point[i]);
    }
    return path;
  }

  const Model& model_;
  const BoundedFit& fit_;
  std::vector<ProfileAxis> axes_;
  Surface surface_;
  std::vector<IntervalEnd> ends_;
  // True if the best fit did not improve while the ends were last found.
  bool settled_ = false;
};

}  // namespace

absl::StatusOr<ProfileResult> ProfileLikelihood(const Model& model,
                                                const v1::ProfileOptions& options,
                                                const Execution& execution) {
  if (const size_t size = model.parameters().size(); size > kMostWithHessian)
    return OverLimit("a profile takes at most ", kMostWithHessian, " parameters, not ", size);
  ASSIGN_OR_RETURN(std::vector<ProfileAxis> axes, ReadProfileAxes(model, options));
  ASSIGN_OR_RETURN(const v1::Optimum optimum,
                   Optimize(model, options.optimize(), execution, LaplaceRemarks::kOmitted));
  std::optional<ScalarFunction> own_priors;
  if (options.optimize().objective() == v1::OptimizeOptions::MAP) {
    std::vector<size_t> profiled(axes.size());
    std::ranges::transform(axes, profiled.begin(), &ProfileAxis::parameter);
    ASSIGN_OR_RETURN(own_priors, model.parameters().LogPriorOf(profiled));
  }
  const BoundedFit fit(model, own_priors ? &*own_priors : nullptr, execution);
  std::vector<double> point;
  std::vector<double> scales;
  for (const v1::Estimate& estimate : optimum.parameters()) {
    point.push_back(estimate.value());
    scales.push_back(estimate.sd());
  }
  const Solution first = fit.Maximize(fit.At(point, scales));
  RETURN_IF_ERROR(execution.status());
  if (!first.possible()) return BadInput("the likelihood has no finite slope at its best fit");

  Profiler profiler(model, fit, std::move(axes), first, execution);
  profiler.Explore(optimum, options.optimize().seed());
  RETURN_IF_ERROR(execution.status());

  ProfileResult result;
  v1::Profile& profile = result.profile;
  *profile.mutable_problems() = optimum.problems();
  *profile.mutable_cautions() = optimum.cautions();
  profiler.Report(result);
  profile.set_objective(options.optimize().objective());
  *profile.mutable_axes() = options.axes();
  *profile.mutable_checks() = optimum.checks();
  *profile.mutable_fixed() = optimum.fixed();
  profile.set_gradient_evaluations(optimum.gradient_evaluations() + fit.gradient_evaluations());
  profile.set_ok(profile.problems().empty());
  return result;
}

}  // namespace steelyard
