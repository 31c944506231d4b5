#include "core/astro/cosmology.h"

#include <array>
#include <cmath>

#include "core/astro/library.h"
#include "core/astro/universe.h"

namespace steelyard {
namespace {

using Slopes = Universe::Slopes;

// Adds the integral of 1 / E from `low` to `high`, by the 7-point Kronrod rule. It halves
// the interval until the 3-point Gauss rule agrees so well that the Kronrod rule is exact.
void Integrate(const Universe& universe, double low, double high, Slopes& integral,
               int halvings_left = 24) {
  // The Kronrod rule's own error is then below 1e-14.
  constexpr double kAgreement = 1e-8;
  struct Knot {
    double at;
    double kronrod;
    double gauss;
  };
  static constexpr std::array<Knot, 7> kKnots = {{
      {-0.9604912687080203, 0.10465622602646726, 0},
      {-0.7745966692414834, 0.26848808986833345, 5.0 / 9},
      {-0.43424374934680254, 0.40139741477596225, 0},
      {0, 0.45091653865847414, 8.0 / 9},
      {0.43424374934680254, 0.40139741477596225, 0},
      {0.7745966692414834, 0.26848808986833345, 5.0 / 9},
      {0.9604912687080203, 0.10465622602646726, 0},
  }};
  const double middle = (low + high) / 2;
  const double half = (high - low) / 2;
  Slopes kronrod{};
  double gauss = 0;
  for (const Knot& knot : kKnots) {
    const Slopes value = universe.InverseRate(middle + half * knot.at);
    gauss += knot.gauss * value[0];
    for (size_t i = 0; i < value.size(); ++i) kronrod[i] += knot.kronrod * value[i];
  }
  if (std::abs(kronrod[0] - gauss) > kAgreement * kronrod[0]) {
    // Only a rate that all but vanishes takes so many.
    if (halvings_left == 0) return integral.fill(kNaN);
    Integrate(universe, low, middle, integral, halvings_left - 1);
    if (!std::isnan(integral[0])) Integrate(universe, middle, high, integral, halvings_left - 1);
    return;
  }
  for (size_t i = 0; i < integral.size(); ++i) integral[i] += half * kronrod[i];
}

// The logarithm of a distance or volume in Hubble units, with its powers of z taken out, as a
// function of u = log(1 + z). That is nearly a straight line, so its series is short.
class Distance final : public Curve {
 public:
  enum Kind : uint8_t { kLineOfSight, kTransverse, kVolumeElement };

  explicit Distance(Kind kind) : kind_(kind) {}

  void Sample(std::span<const double> us, std::span<const double> arguments, bool derivatives,
              std::span<Outputs> outputs) const override {
    const Universe universe{arguments[0], arguments[1], arguments[2],
                            arguments[3], arguments[4], derivatives};
    Slopes integral{};
    double reached = 0;
    for (size_t i = 0; i < us.size(); ++i) {
      const double z = std::expm1(us[i]);
      Integrate(universe, reached, z, integral);
      reached = z;
      outputs[i] = FromIntegral(universe, z, integral);
    }
  }

 private:
  Outputs FromIntegral(const Universe& universe, double z, const Slopes& integral) const {
    const Slopes here = universe.InverseRate(z);
    if (std::isnan(here[0] + integral[0])) return {kNaN, kNaN, kNaN, kNaN, kNaN, kNaN, kNaN};
    const double chi = integral[0];
    const auto [bend, bend_slope] =
        LogCurvatureFactor(kind_ == kLineOfSight ? 0 : universe.ok * chi * chi);
    Outputs result = {z == 0 ? 0 : std::log(chi / z) + bend};
    double rate_slope = 0;
    if (universe.derivatives) {
      const double by_bend = kind_ == kLineOfSight ? 0 : bend_slope;
      const double by_chi = z == 0 ? 0 : 1 / chi + 2 * by_bend * universe.ok * chi;
      rate_slope = (1 + z) * universe.InverseRateSlope(z, here[0]) / here[0];
      // Nearer than this the difference cancels, and its limit serves.
      constexpr double kNearest = 1e-7;
      result[1] = std::abs(z) < kNearest ? rate_slope / 2 : (1 + z) * (by_chi * here[0] - 1 / z);
      for (size_t i = 1; i < integral.size(); ++i) result[i + 1] = by_chi * integral[i];
      // ok bends the path, besides changing the rate.
      result[5] += by_bend * chi * chi;
    }
    if (kind_ != kVolumeElement) return result;
    result[0] = 2 * result[0] + std::log(here[0]);
    result[1] = 2 * result[1] + rate_slope;
    for (size_t i = 1; i < here.size(); ++i) result[i + 1] = 2 * result[i + 1] + here[i] / here[0];
    return result;
  }

  Kind kind_;
};

RowByRow::Values Radiation(std::span<const double> x, const Routine::Outputs& /*wanted*/) {
  const auto [density, slope] = RadiationDensity(x[0]);
  return {density, slope};
}

constexpr auto kRadiationRequirements =
    std::to_array<Requirement>({{"radiation == 0 or radiation == 1", "radiation to be 0 or 1"}});

}  // namespace

void DefineCosmology(Library& library) {
  static const Distance line_of_sight(Distance::kLineOfSight);
  static const Distance transverse(Distance::kTransverse);
  static const Distance volume_element(Distance::kVolumeElement);
  static const RowByRow radiation(Radiation);
  library.Define("_line_of_sight(u, om, w0, wa, ok, radiation)", &line_of_sight);
  library.Define("_transverse(u, om, w0, wa, ok, radiation)", &transverse);
  library.Define("_volume_element(u, om, w0, wa, ok, radiation)", &volume_element);
  library.Define("_radiation_density(x)", &radiation);
  library.Define("_hubble_distance(h0)", "299792.458 / h0");
  // Turns the switch into Universe::radiation.
  library.Define("_per_h2(radiation, h0)", "if(radiation, (100 / h0)^2, 0)");
  // The share of dark energy at z, in units of today's critical density.
  library.Define("_dark_energy(z, om, w0, wa, ok, per_h2)",
                 "(1 - om - ok - per_h2 * _radiation_density(1))"
                 "* exp(3 * (1 + w0 + wa) * log1p(z) - 3 * wa * (z / (1 + z)))");

  const auto define = [&](std::string_view name, std::string_view more, std::string_view body,
                          std::string_view help) {
    DefineWithRequirements(
        library, Cat(name, "(z, om, w0 = -1, wa = 0, ok = 0, h0 = 70, ", more, "radiation = 0)"),
        body, help, kRadiationRequirements);
  };
  const std::string_view of_curve = "(log1p(z), om, w0, wa, ok, _per_h2(radiation, h0))";
  define("hubble_rate", "",
         "h0 * sqrt(om * (1 + z)^3 + ok * (1 + z)^2"
         "          + _dark_energy(z, om, w0, wa, ok, _per_h2(radiation, h0))"
         "          + if(radiation, _per_h2(radiation, h0) * _radiation_density(1 + z), 0))",
         "H(z), in km/s/Mpc");
  define("distmod", "zhel = z, ",
         Cat("5 / log(10) * _transverse", of_curve,
             "+ 5 * log10((1 + zhel) * z) + (5 * log10(_hubble_distance(h0)) + 25)"),
         "distance modulus, in magnitudes");
  define("comoving_distance", "",
         Cat("_hubble_distance(h0) * (z * exp(_line_of_sight", of_curve, "))"),
         "along the line of sight, in Mpc");
  define("transverse_distance", "",
         Cat("_hubble_distance(h0) * (z * exp(_transverse", of_curve, "))"),
         "the comoving distance across the line of sight, D_M, in Mpc");
  define("comoving_volume_element", "",
         Cat("_hubble_distance(h0)^3 * (z^2 * exp(_volume_element", of_curve, "))"),
         "dV / dz for one steradian, in Mpc^3");
}

}  // namespace steelyard
