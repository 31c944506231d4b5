#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/astro/contacts.h"
#include "core/astro/orbit_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/astro/orbit_kernels_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "core/astro/kepler-inl.h"
#include "core/astro/occultation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {
namespace {

using Arguments = std::span<const Routine::Argument>;
using Lanes = std::array<double, kWidth>;

constexpr double kTurn = 2 * std::numbers::pi;

// The rows from `first`. The last of `count` stands in for those beyond it.
HWY_INLINE Vec Read(const Routine::Argument& argument, size_t first, size_t count) {
  if (!argument.by_row) return Splat(*argument.data);
  if (HWY_LIKELY(first + kWidth <= count)) return Get(argument.data + first);
  Lanes lanes;
  for (size_t i = 0; i < kWidth; ++i) lanes[i] = argument.data[std::min(first + i, count - 1)];
  return Get(lanes.data());
}

HWY_INLINE void Write(Vec x, double* output, size_t first, size_t count) {
  if (output == nullptr) return;
  if (HWY_LIKELY(first + kWidth <= count)) return Put(x, output + first);
  Lanes lanes;
  Put(x, lanes.data());
  std::copy_n(lanes.data(), count - first, output + first);
}

bool IsZero(const Routine::Argument& argument) { return !argument.by_row && *argument.data == 0; }

// The arguments of some instants; or the deficit at them, as the value and the derivative by each.
using Instants = std::array<Vec, transit::kArguments>;
struct Deficits {
  Vec value;
  Instants by;
};

// False if nothing is hidden at any of the instants.
HWY_NOINLINE bool DeficitsAt(const Instants& in, bool circular, bool derivatives, Deficits& out) {
  using enum transit::Argument;
  // Keeps the direction from the star's centre defined.
  constexpr double kLeastSquare = 1e-200;
  const Vec e = in[kE];
  const Anomaly anomaly = SolveKepler(in[kPhase] + in[kConjunction], e, circular);
  const Vec aspect = hn::Sqrt((Splat(1) - e) * (Splat(1) + e));
  // In the orbit's plane: from the focus towards periastron and across; then along the line of
  // nodes and towards the observer.
  const Vec x = Splat(1) - e - anomaly.versine;
  const Vec y = aspect * anomaly.sine;
  const Vec along = x * in[kCosW] - y * in[kSinW];
  const Vec towards = x * in[kSinW] + y * in[kCosW];
  const Vec up = towards * in[kCosI];
  const Vec z =
      in[kAxis] * hn::Sqrt(hn::MulAdd(along, along, hn::MulAdd(up, up, Splat(kLeastSquare))));
  const Mask clear = hn::Or(z >= Splat(1) + in[kRadius], towards <= Splat(0));
  if (All(clear)) return false;

  const Deficit deficit = DeficitOf(z, in[kRadius], in[kU1], in[kU2]);
  const auto unless_clear = [&](Vec value) HWY_ATTR { return hn::IfThenZeroElse(clear, value); };
  // Adding 0 z passes a NaN on.
  out.value = unless_clear(hn::MulAdd(Splat(0), z, deficit.hidden.value));
  if (!derivatives) return true;
  const Vec by_z = unless_clear(deficit.hidden.by_z);
  const Vec pull = by_z * in[kAxis] * in[kAxis] / z;
  const Vec by_along = pull * along;
  const Vec by_towards = pull * up * in[kCosI];
  const Vec by_x = by_along * in[kCosW] + by_towards * in[kSinW];
  const Vec by_y = by_towards * in[kCosW] - by_along * in[kSinW];
  const Vec by_mean =
      (by_y * aspect * (Splat(1) - anomaly.versine) - by_x * anomaly.sine) / Separation(anomaly, e);
  out.by[kPhase] = out.by[kConjunction] = by_mean * Splat(kTurn);
  out.by[kReach] = out.by[kSpan] = Splat(0);
  out.by[kRadius] = unless_clear(deficit.hidden.by_r);
  out.by[kAxis] = by_z * z / in[kAxis];
  out.by[kCosI] = pull * up * towards;
  out.by[kU1] = unless_clear(deficit.by_u1);
  out.by[kU2] = unless_clear(deficit.by_u2);
  out.by[kE] = (by_mean - by_y * e / aspect) * anomaly.sine - by_x;
  out.by[kSinW] = by_towards * x - by_along * y;
  out.by[kCosW] = by_along * x + by_towards * y;
  return true;
}

// Takes the deficits of the rows that may be in transit from outputs that start at full light.
class LightCurve {
 public:
  LightCurve(Arguments arguments, const Routine::Outputs& outputs)
      : arguments_(arguments), outputs_(outputs), circular_(IsZero(arguments[transit::kE])) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (outputs[i + 1] != nullptr) wanted_.push_back(i);
    }
  }

  void Add(size_t row) {
    const double span = arguments_[transit::kSpan][row];
    // Over less than this, the rounding of the exposure's ends would cost more than averaging
    // gains.
    constexpr double kShortestSpan = 1e-10;
    if (span > kShortestSpan) return AddExposure(row, std::min(span, 1.0));
    waiting_[filled_++] = row;
    if (filled_ == kWidth) Flush();
  }

  // Instants wait until they fill a vector.
  void Flush() {
    if (filled_ == 0) return;
    Lanes lanes;
    Instants in;
    for (size_t i = 0; i < in.size(); ++i) {
      const Routine::Argument& argument = arguments_[i];
      for (size_t lane = 0; argument.by_row && lane < kWidth; ++lane)
        lanes[lane] = argument.data[waiting_[std::min(lane, filled_ - 1)]];
      in[i] = argument.by_row ? Get(lanes.data()) : Splat(*argument.data);
    }
    const auto take = [&](Vec deficit, double* output) HWY_ATTR {
      Put(deficit, lanes.data());
      for (size_t lane = 0; lane < filled_; ++lane) output[waiting_[lane]] -= lanes[lane];
    };
    if (Deficits out; DeficitsAt(in, circular_, !wanted_.empty(), out)) {
      take(out.value, outputs_[0]);
      for (const size_t i : wanted_) take(out.by[i], outputs_[i + 1]);
    }
    filled_ = 0;
  }

 private:
  void AddExposure(size_t row, double span) {
    using enum transit::Argument;
    const auto of = [&](size_t argument) { return arguments_[argument][row]; };
    const double phase = of(kPhase) - std::nearbyint(of(kPhase));
    const TransitGeometry geometry = {of(kRadius), of(kAxis), of(kCosI),
                                      of(kE),      of(kSinW), of(kCosW)};
    if (std::isnan(phase + of(kReach) + of(kCosI))) outputs_[0][row] = kNaN;
    if (geometry != geometry_) stretches_ = StretchesInTransit(geometry);
    geometry_ = geometry;
    // A long exposure may reach the transit before or after.
    for (const double middle : {phase - 1, phase, phase + 1}) {
      for (const auto [first, last] : stretches_) {
        if (middle + span / 2 > first && middle - span / 2 < last && first < last)
          AddStretch(row, middle, span, (first + last) / 2, (last - first) / 2);
      }
    }
  }

  // The part of an exposure that lies in a stretch. The flux starts from a contact as a power 3 / 2
  // of the time, so it is integrated over an angle, with phase = centre + half sin(angle).
  void AddStretch(size_t row, double middle, double span, double centre, double half) {
    using enum transit::Argument;
    // Panels of this width keep the flux within 1e-8. A large body's eclipse bends more sharply.
    constexpr double kLargeRadius = 0.25;
    constexpr double kWidestPanel = 1.6;
    constexpr double kWidestPanelOfLarge = 0.3;
    const double widest =
        arguments_[kRadius][row] < kLargeRadius ? kWidestPanel : kWidestPanelOfLarge;
    // Eight-point Gauss-Legendre on [0, 1].
    alignas(64) static constexpr std::array<double, 8> kNodes = {
        0.019855071751231884, 0.10166676129318664, 0.2372337950418355, 0.4082826787521751,
        0.5917173212478249,   0.7627662049581645,  0.8983332387068134, 0.9801449282487681};
    alignas(64) static constexpr std::array<double, 8> kWeights = {
        0.05061426814518813, 0.11119051722668724, 0.15685332293894363, 0.181341891689181,
        0.181341891689181,   0.15685332293894363, 0.11119051722668724, 0.05061426814518813};
    const auto angle_at = [&](double phase) {
      return std::asin(std::clamp((phase - centre) / half, -1.0, 1.0));
    };
    const double start = angle_at(middle - span / 2);
    const double width = angle_at(middle + span / 2) - start;
    const int panels = static_cast<int>(width / widest) + 1;

    Instants in;
    for (size_t i = 0; i < in.size(); ++i) in[i] = Splat(arguments_[i][row]);
    for (int panel = 0; panel < panels; ++panel) {
      for (size_t node = 0; node < kNodes.size(); node += kWidth) {
        const Vec angle =
            hn::MulAdd(Get(&kNodes[node]) + Splat(panel), Splat(width / panels), Splat(start));
        in[kPhase] = hn::MulAdd(Splat(half), angle - SineShortfall(angle), Splat(centre));
        const Vec weight = Get(&kWeights[node]) * (Splat(1) - Versine(angle)) *
                           Splat(half * width / panels / span);
        Deficits out;
        if (!DeficitsAt(in, circular_, !wanted_.empty(), out)) continue;
        outputs_[0][row] -= LaneSum(weight * out.value);
        if (wanted_.empty()) continue;
        // A longer exposure moves each instant away from the middle.
        out.by[kSpan] = out.by[kPhase] * (in[kPhase] - Splat(middle)) * Splat(1 / span);
        for (const size_t i : wanted_) outputs_[i + 1][row] -= LaneSum(weight * out.by[i]);
      }
    }
  }

  Arguments arguments_;
  const Routine::Outputs& outputs_;
  bool circular_;
  // The arguments whose derivatives are read.
  absl::InlinedVector<size_t, transit::kArguments> wanted_;
  std::array<size_t, kWidth> waiting_ = {};
  size_t filled_ = 0;
  // Of the last row with an exposure.
  TransitGeometry geometry_;
  Stretches stretches_;
};

}  // namespace

void RunAnomalyLead(Arguments arguments, size_t count, const Routine::Outputs& outputs) {
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec e = Read(arguments[1], i, count);
    const Anomaly anomaly = SolveKepler(Read(arguments[0], i, count), e, false);
    const Vec per_separation = Splat(1) / Separation(anomaly, e);
    Write(e * anomaly.sine, outputs[0], i, count);
    Write(Splat(kTurn) * e * (Splat(1) - anomaly.versine) * per_separation, outputs[1], i, count);
    Write(anomaly.sine * per_separation, outputs[2], i, count);
  }
}

void RunVelocity(Arguments arguments, size_t count, const Routine::Outputs& outputs) {
  const bool circular = IsZero(arguments[1]);
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec e = Read(arguments[1], i, count);
    const Vec a = Read(arguments[2], i, count);
    const Vec b = Read(arguments[3], i, count);
    const Anomaly anomaly = SolveKepler(Read(arguments[0], i, count), e, circular);
    const Vec per_separation = Splat(1) / Separation(anomaly, e);
    const Vec by_a = (Splat(1) - anomaly.versine) * per_separation;
    const Vec by_b = anomaly.sine * per_separation;
    const Vec velocity = hn::MulAdd(a, by_a, b * by_b);
    const Vec by_mean = (b * by_a - hn::MulAdd(velocity, e, a) * by_b) * per_separation;
    Write(velocity, outputs[0], i, count);
    Write(by_mean * Splat(kTurn), outputs[1], i, count);
    Write(hn::MulAdd(by_mean, anomaly.sine, velocity * by_a), outputs[2], i, count);
    Write(by_a, outputs[3], i, count);
    Write(by_b, outputs[4], i, count);
  }
}

void RunTransit(Arguments arguments, size_t count, const Routine::Outputs& outputs) {
  for (size_t k = 0; k < outputs.size(); ++k) {
    for (size_t i = 0; outputs[k] != nullptr && i < count; i += kWidth)
      Write(Splat(k == 0 ? 1 : 0), outputs[k], i, count);
  }
  LightCurve light_curve(arguments, outputs);
  for (size_t i = 0; i < count; i += kWidth) {
    const Vec phase = Read(arguments[transit::kPhase], i, count);
    const Mask far = hn::Abs(phase - hn::Round(phase)) > Read(arguments[transit::kReach], i, count);
    if (HWY_LIKELY(All(far))) continue;
    Lanes near;
    Put(hn::IfThenZeroElse(far, Splat(1)), near.data());
    for (size_t lane = 0; lane < std::min(kWidth, count - i); ++lane) {
      if (near[lane] != 0) light_curve.Add(i + lane);
    }
  }
  light_curve.Flush();
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

#define STEELYARD_DISPATCH(Name)                                        \
  HWY_EXPORT(Name);                                                     \
  void Name(std::span<const Routine::Argument> arguments, size_t count, \
            const Routine::Outputs& outputs) {                          \
    HWY_DYNAMIC_DISPATCH(Name)(arguments, count, outputs);              \
  }

STEELYARD_DISPATCH(RunAnomalyLead)
STEELYARD_DISPATCH(RunVelocity)
STEELYARD_DISPATCH(RunTransit)

#undef STEELYARD_DISPATCH

}  // namespace steelyard
#endif
