// What depends on the orbit alone is written as formulas, so that it is staged.

#include "core/astro/orbits.h"

#include "core/astro/library.h"
#include "core/astro/orbit_kernels.h"

namespace steelyard {
namespace {

template <auto kRun>
class OrbitRoutine final : public Routine {
 public:
  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    kRun(arguments, count, outputs);
  }
};

constexpr Requirement kBound = {"e >= 0 and e < 1", "e from 0 to below 1"};
constexpr Requirement kPeriodic = {"period > 0", "a positive period"};

constexpr std::array kKeplerRequirements = {kBound};
constexpr std::array kVelocityRequirements = {kBound, kPeriodic};
constexpr auto kTransitRequirements = std::to_array<Requirement>({
    kBound,
    kPeriodic,
    {"radius >= 0", "a radius of 0 or more"},
    {"a > 0", "a positive a"},
    {"abs(_cos_i(a, b, e, w)) <= 1", "b to be no more than the distance at conjunction"},
    {"u1 / 3 + u2 / 6 < 1", "u1 / 3 + u2 / 6 < 1, or the star gives no light"},
    {"exposure >= 0", "an exposure of 0 or more"},
    {"exposure <= period", "an exposure no longer than the period"},
});

}  // namespace

void DefineOrbits(Library& library) {
  static const OrbitRoutine<RunAnomalyLead> anomaly_lead;
  static const OrbitRoutine<RunVelocity> velocity;
  static const OrbitRoutine<RunTransit> flux;
  library.Define("_anomaly_lead(phase, e)", &anomaly_lead);
  library.Define("_velocity(phase, e, a, b)", &velocity);
  library.Define(
      "_flux(phase, reach, span, conjunction, radius, a, cos_i, u1, u2, e, sin_w, cos_w)", &flux);

  // The minor axis over the major.
  library.Define("_aspect(e)", "sqrt((1 - e) * (1 + e))");
  library.Define("_phase_at(anomaly, e)", "(anomaly - e * sin(anomaly)) / (2 * pi)");
  library.Define("_conjunction(e, w)", "_phase_at(atan2(_aspect(e) * cos(w), e + sin(w)), e)");
  library.Define("_cos_i(a, b, e, w)", "b / a * (1 + e * sin(w)) / ((1 - e) * (1 + e))");
  // A body in transit is within asin(s) of conjunction, where s is the sum of the radii over the
  // least distance, and it is slowest at apastron. s (1 + 0.6 s^2) is at least asin(s).
  // Rounding up, to a millionth of a turn, keeps derivatives out of the bound.
  library.Define(
      "_reach(s, e, span)",
      "ceil(1e6 * (s * (1 + 0.6 * s^2) / (2 * pi) * (1 + e)^2 / _aspect(e) + span / 2)) / 1e6");

  DefineWithRequirements(library, "kepler(mean_anomaly, e)",
                         "mean_anomaly + _anomaly_lead(mean_anomaly / (2 * pi), e)",
                         "the eccentric anomaly", kKeplerRequirements);
  DefineWithRequirements(library, "kepler_rv(t, period, tc, k, e = 0, w = pi / 2)",
                         "_velocity((t - tc) / period + _conjunction(e, w), e,"
                         "          k * _aspect(e)^2 * cos(w), -k * _aspect(e) * sin(w))",
                         "the star's radial velocity, k (cos(f + w) + e cos w)",
                         kVelocityRequirements);
  DefineWithRequirements(
      library, "transit(t, period, tc, radius, a, b, u1, u2, e = 0, w = pi / 2, exposure = 0)",
      "_flux((t - tc) / period, _reach((1 + radius) / (a * (1 - e)), e, exposure / period),"
      "      if(exposure == 0, 0, exposure / period), _conjunction(e, w), radius, a,"
      "      _cos_i(a, b, e, w), u1, u2, e, sin(w), cos(w))",
      "the star's flux, 1 outside transit, with quadratic limb darkening", kTransitRequirements);
}

}  // namespace steelyard
