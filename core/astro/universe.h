// The expansion of a universe of matter, curvature, radiation, and dark energy with
// w = w0 + wa (1 - a).
#pragma once

#include <array>
#include <cmath>

#include "core/base/numbers.h"

namespace steelyard {

// Physical densities today, Omega h^2, as CAMB has them for 2.7255 K and 3.044 neutrinos.
inline constexpr double kPhotonDensity = 2.47297533e-5;
inline constexpr double kMasslessNeutrinoDensity = 1.13973609e-5;
// Of the one whose mass is 0.06 eV.
inline constexpr double kMassiveNeutrinoDensity = 6.44899375e-4;

// What photons and neutrinos add to the physical density at 1 + z = x, beyond the massive neutrino
// counted as matter; and its derivative by x.
inline std::array<double, 2> RadiationDensity(double x) {
  // Gauss's rule for the Fermi-Dirac momenta, in units of today's temperature. It is exact for a
  // neutrino at rest and for one without mass, and within 2e-4 between.
  constexpr std::array<std::array<double, 2>, 5> kMomentaAndShares = {{
      {1.1164731959046512, 0.24353118420367859},
      {2.94064199483849, 0.5421964158453615},
      {5.7104130214989235, 0.19931481869777715},
      {9.765496619390136, 0.01482170304579547},
      {15.908034905401447, 0.00013587820738724245},
  }};
  // The mass, and the mean energy today, in the same units.
  constexpr double kMass = 356.6116755883643;
  constexpr double kEnergyToday = 356.6298166638607;
  double energy = 0;
  double energy_slope = 0;
  for (const auto [momentum, share] : kMomentaAndShares) {
    const double one = std::sqrt(kMass * kMass + momentum * momentum * x * x);
    energy += share * one;
    energy_slope += share * momentum * momentum * x / one;
  }
  constexpr double kMassless = kPhotonDensity + kMasslessNeutrinoDensity;
  constexpr double kPerEnergy = kMassiveNeutrinoDensity / kEnergyToday;
  const double each = kMassless * x + kPerEnergy * (energy - kEnergyToday);
  return {x * x * x * each, x * x * (3 * each + x * (kMassless + kPerEnergy * energy_slope))};
}

struct Universe {
  // A quantity, then its derivatives by the first five fields.
  using Slopes = std::array<double, 6>;

  double om;
  double w0;
  double wa;
  double ok;
  // 1 / h^2, which turns a physical density into a share. 0 leaves radiation out.
  double radiation;
  bool derivatives;

  // 1 / E = H0 / H. NaN where H^2 <= 0. A call would cost the integral a third of its time.
  [[gnu::always_inline]] Slopes InverseRate(double z) const {
    constexpr double kToday = kPhotonDensity + kMasslessNeutrinoDensity;
    const double x = 1 + z;
    const bool constant_energy = w0 == -1 && wa == 0;
    const double log_x = constant_energy && !derivatives ? 0 : std::log(x);
    const double energy = constant_energy ? 1 : std::exp(3 * ((1 + w0 + wa) * log_x - wa * z / x));
    const double dark = (1 - om - ok - radiation * kToday) * energy;
    const double light = radiation == 0 ? 0 : RadiationDensity(x)[0];
    const double rate2 = x * x * (om * x + ok) + dark + radiation * light;
    const double inverse = rate2 > 0 ? 1 / std::sqrt(rate2) : kNaN;
    if (!derivatives) return {inverse};
    const double slope = -0.5 * inverse * inverse * inverse;
    return {inverse,
            slope * (x * x * x - energy),
            slope * 3 * dark * log_x,
            slope * 3 * dark * (log_x - z / x),
            slope * (x * x - energy),
            slope * (light - kToday * energy)};
  }

  // d(1 / E) / dz
  double InverseRateSlope(double z, double inverse) const {
    const double x = 1 + z;
    const auto [light, light_slope] = radiation == 0 ? std::array{0.0, 0.0} : RadiationDensity(x);
    const double dark = 1 / (inverse * inverse) - x * x * (om * x + ok) - radiation * light;
    return -0.5 * inverse * inverse * inverse *
           (x * (3 * om * x + 2 * ok) + 3 * dark * (1 + w0 + wa * z / x) / x +
            radiation * light_slope);
  }
};

// log(sinh(r) / r) with r^2 = y, which is log(sin(r) / r) where y < 0; and its derivative by y.
inline std::array<double, 2> LogCurvatureFactor(double y) {
  // Below this the closed forms cancel, and the series are exact to 1e-13.
  constexpr double kLargestForSeries = 1e-3;
  if (std::abs(y) < kLargestForSeries) {
    return {y * (1.0 / 6 - y * (1.0 / 180 - y / 2835)), 1.0 / 6 - y * (1.0 / 90 - y / 945)};
  }
  const double r = std::sqrt(std::abs(y));
  return {std::log((y > 0 ? std::sinh(r) : std::sin(r)) / r),
          (r / (y > 0 ? std::tanh(r) : std::tan(r)) - 1) / (2 * y)};
}

}  // namespace steelyard
