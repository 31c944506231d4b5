#include "core/astro/recombination.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "core/astro/library.h"
#include "core/astro/universe.h"
#include "core/base/text.h"
#include "core/simd/quadrature.h"

namespace steelyard {
namespace {

// The logarithm of a quantity, as a polynomial in p = log(omega_b / 0.02) and
// q = log(omega_bc / 0.15): the coefficients of p^i q^j, with j running fastest.
// scripts/fit_recombination.py fits them.
constexpr int kFitDegree = 7;
using Fit = std::array<double, (kFitDegree + 1) * (kFitDegree + 2) / 2>;

// Within 2e-05 of CAMB 2.1.0.
constexpr Fit kDragHorizon = {4.99159316,      -0.261775192,    -0.046478824,    0.00213026742,
                              0.000865903178,  -0.000175558229, -6.48823209e-06, 4.68265693e-06,
                              -0.120528312,    0.0134789312,    0.000295241586,  -0.000466118455,
                              4.58776014e-05,  1.42861894e-05,  -4.30220734e-06, -0.033451853,
                              0.00147922418,   0.000317168825,  -2.9580435e-05,  -5.77476771e-06,
                              -3.80315837e-07, -0.00446757876,  -0.00017188007,  -2.83633077e-05,
                              6.88650713e-06,  1.63682539e-07,  0.00057857236,   -2.82471113e-05,
                              -1.72060642e-06, 5.14477387e-07,  0.000136522571,  1.70172908e-05,
                              9.85516921e-06,  3.29133713e-05,  2.51591827e-06,  8.27999579e-07};
// Within 1e-06 of CAMB 2.1.0.
constexpr Fit kLastScattering = {
    6.99865789,      0.0127472293,    0.00322202169,   0.000338824614,  -3.21620035e-07,
    -2.83123745e-06, 1.19328039e-07,  -4.75118375e-08, -0.0307778445,   -0.00988347434,
    -0.00227638393,  -4.4931543e-05,  4.79017631e-05,  -2.00770767e-06, -3.93431749e-07,
    0.0126002765,    0.0028312361,    0.000270972072,  -0.000119316201, -1.34523707e-05,
    4.51784452e-06,  -0.00235738589,  0.000135757766,  0.000158835231,  1.47636165e-05,
    -6.09721823e-06, -9.41238247e-05, -0.000205321638, 4.46038135e-07,  6.76479104e-06,
    0.000105116478,  -1.34466209e-05, -5.217737e-07,   -1.93374513e-05, -5.40979392e-07,
    -5.70559327e-06};

// The range of the fits.
constexpr auto kFittedRange = std::to_array<Requirement>({
    {"omega_b >= 0.005 and omega_b <= 0.04", "omega_b from 0.005 to 0.04, where it was fitted"},
    {"omega_bc >= 0.05 and omega_bc <= 1", "omega_bc from 0.05 to 1, where it was fitted"},
});

// Of (omega_b, omega_bc).
template <const Fit& kFit>
RowByRow::Values Fitted(std::span<const double> densities, const Routine::Outputs& /*wanted*/) {
  const double p = std::log(densities[0] / 0.02);
  const double q = std::log(densities[1] / 0.15);
  double sum = 0;
  double by_p = 0;
  double by_q = 0;
  auto coefficient = kFit.rbegin();
  for (int i = kFitDegree; i >= 0; --i) {
    double inner = 0;
    double inner_by_q = 0;
    for (int j = kFitDegree - i; j >= 0; --j) {
      inner_by_q = inner_by_q * q + inner;
      inner = inner * q + *coefficient++;
    }
    by_p = by_p * p + sum;
    by_q = by_q * p + inner_by_q;
    sum = sum * p + inner;
  }
  const double value = std::exp(sum);
  return {value, value * by_p / densities[0], value * by_q / densities[1]};
}

// The sound horizon over the transverse distance, of (om, w0, wa, ok, 1 / h^2, 1 + z, R), where R
// is 3 / 4 of today's ratio of baryons to photons.
RowByRow::Values AcousticAngle(std::span<const double> a, const Routine::Outputs& wanted) {
  // The Kronrod rule is then good to 1e-10.
  constexpr double kTolerance = 1e-6;
  constexpr int kHalvings = 12;
  const bool derivatives = std::ranges::any_of(wanted.begin() + 1, wanted.end(), std::identity());
  const Universe universe{a[0], a[1], a[2], a[3], a[4], derivatives};
  // How far a signal goes, in Hubble units, for each step in s = sqrt(scale factor), in which
  // matter alone would make that constant. The last element is the derivative by R.
  using Sums = std::array<double, 7>;
  const auto speed = [&](double s, double baryons) {
    const Universe::Slopes inverse_rate = universe.InverseRate(1 / (s * s) - 1);
    const double load = 1 + baryons * s * s;
    const double factor = 2 / (s * s * s * std::sqrt(load));
    Sums result{};
    for (size_t i = 0; i < inverse_rate.size(); ++i) result[i] = factor * inverse_rate[i];
    result.back() = -result[0] * s * s / (2 * load);
    return result;
  };
  const auto sound = [&](double s) { return speed(s, a[6]); };
  const auto light = [&](double s) { return speed(s, 0); };
  const double then = 1 / std::sqrt(a[5]);
  Sums horizon{};
  AddIntegrals(sound, 0, then, kTolerance, kHalvings, horizon);
  // Radiation bends the integrand below the first cut, and dark energy above the second. Starting
  // from three panels spares some halvings.
  constexpr double kEarlyCut = 0.12;
  constexpr double kLateCut = 0.5;
  Sums distance{};
  for (const auto [low, high] :
       {std::array{then, kEarlyCut}, {kEarlyCut, kLateCut}, {kLateCut, 1.0}})
    AddIntegrals(light, low, high, kTolerance, kHalvings, distance);

  const double chi = distance[0];
  const auto [bend, bend_slope] = LogCurvatureFactor(universe.ok * chi * chi);
  const double angle = horizon[0] / std::sqrt(3) / (chi * std::exp(bend));
  if (!derivatives) return {angle};
  const double by_horizon = angle / horizon[0];
  const double by_chi = -angle * (1 / chi + 2 * bend_slope * universe.ok * chi);
  RowByRow::Values result = {angle};
  for (size_t i = 1; i <= 5; ++i) result[i] = by_horizon * horizon[i] + by_chi * distance[i];
  result[4] -= angle * bend_slope * chi * chi;
  result[6] = (by_horizon * sound(then)[0] - by_chi * light(then)[0]) * -then / (2 * a[5]);
  result[7] = by_horizon * horizon.back();
  return result;
}

}  // namespace

void DefineRecombination(Library& library) {
  static const RowByRow drag_horizon(Fitted<kDragHorizon>);
  static const RowByRow last_scattering(Fitted<kLastScattering>);
  static const RowByRow acoustic_angle(AcousticAngle);
  library.Define("_drag_horizon(omega_b, omega_bc)", &drag_horizon);
  library.Define("_last_scattering(omega_b, omega_bc)", &last_scattering);
  library.Define("_acoustic_angle(om, w0, wa, ok, per_h2, x, baryons)", &acoustic_angle);
  DefineWithRequirements(library, "sound_horizon(omega_b, omega_bc)",
                         "_drag_horizon(omega_b, omega_bc)", "at the drag epoch, in Mpc",
                         kFittedRange);

  // Recombination feels only the expansion rate, so what dark energy and curvature add to it then
  // counts as matter. Past 2% of the matter, the angle would be off by more than 3e-5.
  // The addition is taken at 1 + z = 1090, the usual time of last scattering.
  library.Define("_early_density(om, w0, wa, ok, per_h2)",
                 "(_dark_energy(1089, om, w0, wa, ok, per_h2) + ok * 1090^2) / 1090^3 / per_h2");
  library.Define("_theta_star(omega_b, omega_bc, om, w0, wa, ok, per_h2)",
                 "_acoustic_angle(om, w0, wa, ok, per_h2,"
                 "  _last_scattering(omega_b, omega_bc + _early_density(om, w0, wa, ok, per_h2)),"
                 "  0.75 * omega_b / _photon_density())");
  library.Define("_photon_density()", FormatNumber(kPhotonDensity));
  library.Define("_matter(omega_bc, h0)",
                 Cat("(omega_bc + ", FormatNumber(kMassiveNeutrinoDensity), ") * _per_h2(1, h0)"));
  static constexpr auto kAngleRange = std::to_array<Requirement>({
      kFittedRange[0],
      kFittedRange[1],
      {"h0 > 0", "a positive h0"},
      {"abs(_early_density(_matter(omega_bc, h0), w0, wa, ok, _per_h2(1, h0))) <= 0.02 * omega_bc",
       "dark energy to be under 2% of matter at last scattering"},
  });
  DefineWithRequirements(
      library, "theta_star(omega_b, omega_bc, h0, w0 = -1, wa = 0, ok = 0)",
      "_theta_star(omega_b, omega_bc, _matter(omega_bc, h0), w0, wa, ok, _per_h2(1, h0))",
      "the acoustic angle of the CMB, in radians", kAngleRange);
}

}  // namespace steelyard
