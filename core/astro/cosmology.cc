#include "core/astro/cosmology.h"

#include <array>
#include <cmath>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

// A quantity, then its derivatives by om, w0, wa and ok.
using Slopes = std::array<double, 5>;

struct Universe {
  double om;
  double w0;
  double wa;
  double ok;
  bool derivatives;

  // 1 / E = H0 / H. NaN where H^2 <= 0.
  Slopes InverseRate(double z) const {
    const double x = 1 + z;
    const bool constant_energy = w0 == -1 && wa == 0;
    const double log_x = constant_energy && !derivatives ? 0 : std::log(x);
    const double energy = constant_energy ? 1 : std::exp(3 * ((1 + w0 + wa) * log_x - wa * z / x));
    const double dark = (1 - om - ok) * energy;
    const double rate2 = x * x * (om * x + ok) + dark;
    const double inverse = rate2 > 0 ? 1 / std::sqrt(rate2) : kNaN;
    if (!derivatives) return {inverse};
    const double slope = -0.5 * inverse * inverse * inverse;
    return {inverse, slope * (x * x * x - energy), slope * 3 * dark * log_x,
            slope * 3 * dark * (log_x - z / x), slope * (x * x - energy)};
  }

  // d(1 / E) / dz
  double InverseRateSlope(double z, double inverse) const {
    const double x = 1 + z;
    const double dark = 1 / (inverse * inverse) - x * x * (om * x + ok);
    return -0.5 * inverse * inverse * inverse *
           (x * (3 * om * x + 2 * ok) + 3 * dark * (1 + w0 + wa * z / x) / x);
  }

  // Adds the integral of 1 / E from `low` to `high`, by the 7-point Kronrod rule. It halves
  // the interval until the 3-point Gauss rule agrees so well that the Kronrod rule is exact.
  void Integrate(double low, double high, Slopes& integral, int halvings_left = 24) const {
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
      const Slopes value = InverseRate(middle + half * knot.at);
      gauss += knot.gauss * value[0];
      for (size_t i = 0; i < value.size(); ++i) kronrod[i] += knot.kronrod * value[i];
    }
    if (std::abs(kronrod[0] - gauss) > 1e-8 * kronrod[0] && halvings_left > 0) {
      Integrate(low, middle, integral, halvings_left - 1);
      if (!std::isnan(integral[0])) Integrate(middle, high, integral, halvings_left - 1);
      return;
    }
    for (size_t i = 0; i < integral.size(); ++i) integral[i] += half * kronrod[i];
  }
};

// log(sinh(r) / r) with r^2 = y, which is log(sin(r) / r) where y < 0; and its derivative by y.
std::array<double, 2> LogCurvatureFactor(double y) {
  if (std::abs(y) < 1e-3) {
    return {y * (1.0 / 6 - y * (1.0 / 180 - y / 2835)), 1.0 / 6 - y * (1.0 / 90 - y / 945)};
  }
  const double r = std::sqrt(std::abs(y));
  return {std::log((y > 0 ? std::sinh(r) : std::sin(r)) / r),
          (r / (y > 0 ? std::tanh(r) : std::tan(r)) - 1) / (2 * y)};
}

// The logarithm of a distance or volume in Hubble units, with its powers of z taken out, as a
// function of u = log(1 + z). That is nearly a straight line, so its series is short.
class Distance final : public Curve {
 public:
  enum Kind : uint8_t { kLineOfSight, kTransverse, kVolumeElement };

  explicit Distance(Kind kind) : kind_(kind) {}

  void Sample(std::span<const double> us, std::span<const double> arguments, bool derivatives,
              std::span<Outputs> outputs) const override {
    const Universe universe{arguments[0], arguments[1], arguments[2], arguments[3], derivatives};
    Slopes integral{};
    double reached = 0;
    for (size_t i = 0; i < us.size(); ++i) {
      const double z = std::expm1(us[i]);
      universe.Integrate(reached, z, integral);
      reached = z;
      outputs[i] = FromIntegral(universe, z, integral);
    }
  }

 private:
  Outputs FromIntegral(const Universe& universe, double z, const Slopes& integral) const {
    const Slopes here = universe.InverseRate(z);
    if (std::isnan(here[0] + integral[0])) return {kNaN, kNaN, kNaN, kNaN, kNaN, kNaN};
    const double chi = integral[0];
    const auto [bend, bend_slope] =
        LogCurvatureFactor(kind_ == kLineOfSight ? 0 : universe.ok * chi * chi);
    Outputs result = {z == 0 ? 0 : std::log(chi / z) + bend};
    double rate_slope = 0;
    if (universe.derivatives) {
      const double by_bend = kind_ == kLineOfSight ? 0 : bend_slope;
      const double by_chi = z == 0 ? 0 : 1 / chi + 2 * by_bend * universe.ok * chi;
      rate_slope = (1 + z) * universe.InverseRateSlope(z, here[0]) / here[0];
      result[1] = std::abs(z) < 1e-7 ? rate_slope / 2 : (1 + z) * (by_chi * here[0] - 1 / z);
      for (size_t i = 1; i < integral.size(); ++i) result[i + 1] = by_chi * integral[i];
      result.back() += by_bend * chi * chi;
    }
    if (kind_ != kVolumeElement) return result;
    result[0] = 2 * result[0] + std::log(here[0]);
    result[1] = 2 * result[1] + rate_slope;
    for (size_t i = 1; i < here.size(); ++i) result[i + 1] = 2 * result[i + 1] + here[i] / here[0];
    return result;
  }

  Kind kind_;
};

}  // namespace

const Library& LibraryWithCosmology() {
  static const Distance line_of_sight(Distance::kLineOfSight);
  static const Distance transverse(Distance::kTransverse);
  static const Distance volume_element(Distance::kVolumeElement);
  static const Library with_cosmology = [] {
    Library library = Library::Standard();
    library.Define("_line_of_sight(u, om, w0, wa, ok)", &line_of_sight);
    library.Define("_transverse(u, om, w0, wa, ok)", &transverse);
    library.Define("_volume_element(u, om, w0, wa, ok)", &volume_element);
    library.Define("_hubble_distance(h0)", "299792.458 / h0");
    library.Define("distmod(z, om, w0 = -1, wa = 0, ok = 0, h0 = 70, zhel = z)",
                   "5 / log(10) * _transverse(log1p(z), om, w0, wa, ok)"
                   "+ 5 * log10((1 + zhel) * z) + (5 * log10(_hubble_distance(h0)) + 25)",
                   "distance modulus, in magnitudes");
    library.Define("comoving_distance(z, om, w0 = -1, wa = 0, ok = 0, h0 = 70)",
                   "_hubble_distance(h0) * (z * exp(_line_of_sight(log1p(z), om, w0, wa, ok)))",
                   "along the line of sight, in Mpc");
    library.Define(
        "comoving_volume_element(z, om, w0 = -1, wa = 0, ok = 0, h0 = 70)",
        "_hubble_distance(h0)^3 * (z^2 * exp(_volume_element(log1p(z), om, w0, wa, ok)))",
        "dV / dz for one steradian, in Mpc^3");
    return library;
  }();
  return with_cosmology;
}

}  // namespace steelyard
