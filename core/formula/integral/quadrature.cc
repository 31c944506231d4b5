#include "core/formula/integral/quadrature.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "core/base/numbers.h"
#include "core/formula/integral/breaks.h"
#include "core/simd/quadrature.h"

namespace steelyard {
namespace {

// How far a panel's Gauss and Kronrod sums may differ, relative to the integral of the absolute
// value. The Kronrod sum is far better than that, unless the integrand is singular.
constexpr double kValueTolerance = 1e-10;
constexpr double kDerivativeTolerance = 1e-9;
// A derivative this far below value / argument is rounding noise, which never converges.
constexpr double kNegligibleDerivative = 1e-6;
// The halvings that one integral may take, and those for each further end.
constexpr size_t kMostSplits = 4000;
constexpr size_t kSplitsOfAnEnd = 16;
// The panels of all the integrals within one. This bounds the time of nested integrals to a second
// or so.
constexpr size_t kMostInnerPanels = 2'000'000;
// Subnormal numbers have too few digits for a relative tolerance.
constexpr double kUnderflowError = 1e-320;
// A panel that spans fewer doubles cannot show its error.
constexpr double kFewestDoubles = 64;
// The integrand at a panel's edge is a surprise if it differs from the nearest node by this many
// times what the nearest two nodes do.
constexpr double kSurprise = 16;

// kKronrodNodes on [0, 1], from left to right.
constexpr size_t kNodes = 2 * kKronrodNodes.size() - 1;
struct Rule {
  std::array<double, kNodes> node;
  std::array<double, kNodes> kronrod;
  std::array<double, kNodes> gauss;
};
constexpr Rule kRule = [] {
  Rule rule{};
  for (size_t i = 0; i < kNodes; ++i) {
    const auto [node, kronrod, gauss] = kKronrodNodes[std::max(i, kNodes - 1 - i) - kNodes / 2];
    rule.node[i] = (i < kNodes / 2 ? 1 - node : 1 + node) / 2;
    rule.kronrod[i] = kronrod / 2;
    rule.gauss[i] = gauss / 2;
  }
  return rule;
}();

// The variable is anchor + length t^power, for t from `first` to `last`. A power of 2 makes an
// inverse square root at the anchor smooth, and one of -2 reaches infinity.
struct Panel {
  // The first of the ends that it counts towards.
  size_t end;
  double anchor;
  double length;
  int power;
  // The integrand at `first` and `last`, or NaN if that is not known.
  std::array<double, 2> edges;
  double first = 0;
  double last = 1;

  double Place(double t) const {
    return anchor + length * (power == 1 ? t : power == 2 ? t * t : 1 / (t * t));
  }
  double Slope(double t) const {
    return std::abs(length) * (power == 1 ? 1 : power == 2 ? 2 * t : 2 / (t * t) / t);
  }

  bool CanBeHalved() const {
    const double near = Place(first + (last - first) * kRule.node[0]);
    const double width = std::abs(Place(last) - near);
    return std::isnormal(width) && std::isfinite(Slope(last * kRule.node[0] / 2)) &&
           width > kFewestDoubles * std::numeric_limits<double>::epsilon() * std::abs(near);
  }
};

// Of one output over one panel.
struct Estimate {
  double integral = 0;
  double error = 0;
  double of_size = 0;
};

// Where one stretch of the range meets the next.
struct Joint {
  double place;
  // The nearest places on the side of the start, and on the other.
  double before;
  double after;
  // The first of the ends that the stretch before it counts towards.
  size_t end;
  // The integrand may be singular at the start, the last end and the breaks.
  bool is_sharp;
  std::optional<size_t> jump = std::nullopt;
};

// How many integrals this thread is within, and the panels that the inner ones have taken.
thread_local int open_integrals = 0;
thread_local size_t inner_panels = 0;

class Quadrature {
 public:
  Quadrature(const Integrand::At& integrand, double start, std::span<const double> ends)
      : integrand_(integrand),
        outputs_(integrand.outputs()),
        ends_(ends.size()),
        direction_(ends.front() > start ? 1 : -1),
        splits_left_(kMostSplits + kSplitsOfAnEnd * ends.size()) {
    result_.outputs.resize(ends_ * outputs_);
    result_.at_ends.resize(ends_);
    LayPanels(JointsOf(start, ends));
  }

  Antiderivative Run() && {
    std::vector<size_t> all(panels_.size());
    std::iota(all.begin(), all.end(), 0);
    EstimatePanels(all);
    Converge(0, 1);
    Converge(1, outputs_);
    for (size_t i = outputs_; i < result_.outputs.size(); ++i)
      result_.outputs[i] += result_.outputs[i - outputs_];
    for (double& output : result_.outputs)
      output = std::isfinite(output) ? direction_ * output : kNaN;
    return std::move(result_);
  }

 private:
  std::vector<Joint> JointsOf(double start, std::span<const double> ends) const {
    const auto joint = [&](double place, size_t end, bool is_sharp) {
      return Joint{place, std::nextafter(place, -direction_ * kInfinity),
                   std::nextafter(place, direction_ * kInfinity), end, is_sharp};
    };
    const bool upwards = direction_ > 0;
    std::vector<Break> breaks =
        FindBreaks(integrand_, std::min(start, ends.back()), std::max(start, ends.back()));
    if (breaks.empty() && std::isinf(start) && std::isinf(ends.front()))
      breaks.push_back({0, 0, 0, integrand_.switches()});
    if (!upwards) std::ranges::reverse(breaks);

    std::vector<Joint> joints = {joint(start, 0, true)};
    joints.reserve(1 + breaks.size() + ends.size());
    auto next = breaks.begin();
    for (size_t end = 0; end < ends.size(); ++end) {
      for (; next != breaks.end(); ++next) {
        const auto [before, after] =
            upwards ? std::pair(next->below, next->above) : std::pair(next->above, next->below);
        if (direction_ * after >= direction_ * ends[end]) break;
        joints.push_back({next->root, before, after, end, true});
        if (integrand_.IsJump(next->number)) joints.back().jump = next->number;
      }
      joints.push_back(joint(ends[end], end, end + 1 == ends.size()));
    }
    return joints;
  }

  void LayPanels(std::span<const Joint> joints) {
    for (const Joint& joint : joints)
      places_.insert(places_.end(), {joint.before, joint.place, joint.after});
    integrand_.Evaluate(places_, values_);
    // Next to a singularity, the integrand is no surprise however large it is.
    const auto edge = [&](size_t joint, size_t side) {
      return std::isfinite(joints[joint].place + values_[3 * joint + 1]) ? values_[3 * joint + side]
                                                                         : kNaN;
    };
    result_.at_start = values_[2];
    panels_.reserve(2 * joints.size());
    for (size_t i = 1; i < joints.size(); ++i) {
      const Joint& to = joints[i];
      AddStretch(joints[i - 1], to, {edge(i - 1, 2), edge(i, 0)});
      result_.at_ends[to.end] = values_[3 * i];
      if (!to.jump || outputs_ == 1) continue;
      // What a jump leaves behind as it moves. Run applies the direction.
      const double drop = direction_ * (values_[3 * i] - values_[3 * i + 2]);
      const std::vector<double> velocity = integrand_.VelocityOfJump(*to.jump, to.place);
      for (size_t output = 1; output < outputs_; ++output) {
        double& sum = result_.outputs[to.end * outputs_ + output];
        sum = AddLink(drop, velocity[output], sum);
      }
    }
  }

  void AddStretch(const Joint& from, const Joint& to, std::array<double, 2> edges) {
    if (from.place == to.place) return;
    const double length = to.place - from.place;
    if (std::isinf(length)) {
      const bool outwards = std::isfinite(from.place);
      const double anchor = outwards ? from.place : to.place;
      const double step =
          std::copysign(std::max(1.0, std::abs(anchor)), outwards ? length : -length);
      panels_.push_back({to.end, anchor, step, 2, {edges[outwards ? 0 : 1], kNaN}});
      panels_.push_back({to.end, anchor, step, -2, {kNaN, kNaN}});
    } else if (from.is_sharp || to.is_sharp) {
      panels_.push_back({to.end, from.place, length / 2, from.is_sharp ? 2 : 1, {edges[0], kNaN}});
      panels_.push_back({to.end, to.place, -length / 2, to.is_sharp ? 2 : 1, {edges[1], kNaN}});
    } else {
      panels_.push_back({to.end, from.place, length, 1, edges});
    }
  }

  void EstimatePanels(std::span<const size_t> chosen) {
    inner_panels += open_integrals > 1 ? chosen.size() : 0;
    places_.resize(chosen.size() * kNodes);
    slopes_.resize(places_.size());
    for (size_t i = 0; i < chosen.size(); ++i) {
      const Panel panel = panels_[chosen[i]];
      for (size_t k = 0; k < kNodes; ++k) {
        const double t = panel.first + (panel.last - panel.first) * kRule.node[k];
        places_[i * kNodes + k] = panel.Place(t);
        slopes_[i * kNodes + k] = panel.Slope(t) * (panel.last - panel.first);
      }
    }
    integrand_.Evaluate(places_, values_);
    estimates_.resize(panels_.size() * outputs_);
    for (size_t i = 0; i < chosen.size(); ++i) {
      for (size_t output = 0; output < outputs_; ++output) {
        const double* const values = &values_[output * places_.size() + i * kNodes];
        Estimate estimate;
        double gauss = 0;
        for (size_t k = 0; k < kNodes; ++k) {
          const double term = values[k] * slopes_[i * kNodes + k];
          estimate.integral += kRule.kronrod[k] * term;
          estimate.of_size += kRule.kronrod[k] * std::abs(term);
          gauss += kRule.gauss[k] * term;
        }
        estimate.error = std::abs(estimate.integral - gauss);
        if (output == 0)
          estimate.error += EdgeError(panels_[chosen[i]], &places_[i * kNodes], values);
        estimates_[chosen[i] * outputs_ + output] = estimate;
      }
    }
  }

  // What may lie between an edge and the nearest node, such as the flank of a narrow peak.
  static double EdgeError(const Panel& panel, const double* places, const double* values) {
    double unseen = 0;
    for (const size_t side : {0, 1}) {
      const size_t nearest = side == 0 ? 0 : kNodes - 1;
      const double step = std::abs(panel.edges[side] - values[nearest]);
      if (step > kSurprise * std::abs(values[nearest] - values[side == 0 ? 1 : kNodes - 2]) &&
          step < kInfinity)
        unseen +=
            step * std::abs(panel.Place(side == 0 ? panel.first : panel.last) - places[nearest]);
    }
    return unseen;
  }

  // For each end and output, the error that any panel up to there may have.
  std::vector<double> Allowances() const {
    std::vector<double> allowed(ends_ * outputs_);
    for (size_t i = 0; i < panels_.size(); ++i) {
      for (size_t output = 0; output < outputs_; ++output)
        allowed[panels_[i].end * outputs_ + output] += estimates_[i * outputs_ + output].of_size;
    }
    for (size_t i = outputs_; i < allowed.size(); ++i) allowed[i] += allowed[i - outputs_];
    for (size_t first = 0; first < allowed.size(); first += outputs_) {
      for (size_t output = 1; output < outputs_; ++output) {
        const double noise =
            kNegligibleDerivative / std::max(1.0, std::abs(integrand_.argument(output)));
        allowed[first + output] =
            kDerivativeTolerance * (allowed[first + output] + noise * allowed[first]);
      }
      allowed[first] *= kValueTolerance;
    }
    for (double& error : allowed) error += kUnderflowError;
    return allowed;
  }

  // Halves panels until these outputs are within tolerance or lost, and adds them to the result.
  void Converge(size_t first_output, size_t end_output) {
    std::vector<size_t> changed;
    while (first_output < end_output) {
      const std::vector<double> allowed = Allowances();
      changed.clear();
      for (size_t i = 0, count = panels_.size(); i < count; ++i) {
        for (size_t output = first_output; output < end_output; ++output) {
          Estimate& estimate = estimates_[i * outputs_ + output];
          if (!(estimate.error > allowed[panels_[i].end * outputs_ + output])) continue;
          if (splits_left_ > 0 && panels_[i].CanBeHalved()) {
            Halve(i);
            changed.insert(changed.end(), {i, panels_.size() - 1});
            break;
          }
          estimate = {kNaN, kNaN, kNaN};
        }
      }
      if (changed.empty()) break;
      EstimatePanels(changed);
    }
    for (size_t i = 0; i < panels_.size(); ++i) {
      for (size_t output = first_output; output < end_output; ++output)
        result_.outputs[panels_[i].end * outputs_ + output] +=
            estimates_[i * outputs_ + output].integral;
    }
  }

  void Halve(size_t index) {
    --splits_left_;
    Panel second = panels_[index];
    second.first = panels_[index].last = (second.first + second.last) / 2;
    second.edges[0] = panels_[index].edges[1] = kNaN;
    panels_.push_back(second);
  }

  const Integrand::At& integrand_;
  const size_t outputs_;
  const size_t ends_;
  const double direction_;
  size_t splits_left_;
  std::vector<Panel> panels_;
  // For each panel, those of each output.
  std::vector<Estimate> estimates_;
  std::vector<double> places_;
  std::vector<double> slopes_;
  std::vector<double> values_;
  Antiderivative result_;
};

}  // namespace

Antiderivative Integrate(const Integrand::At& integrand, double start,
                         std::span<const double> ends) {
  if (open_integrals == 0) inner_panels = 0;
  if (inner_panels > kMostInnerPanels) {
    return {std::vector(ends.size() * integrand.outputs(), kNaN), std::vector(ends.size(), kNaN),
            kNaN};
  }
  ++open_integrals;
  const absl::Cleanup close = [] { --open_integrals; };
  return Quadrature(integrand, start, ends).Run();
}

}  // namespace steelyard
