// How much of a limb-darkened star of radius 1 lies behind a disc of radius r, whose centre is z
// from the star's. With mu^2 = 1 - rho^2, the brightness is a sum of 1, mu and rho^2. Green's
// theorem turns each one's integral into one along the rim of the overlap, and its derivatives are
// what the disc's edge sweeps over. One set of formulas serves every kind of eclipse.
#if defined(STEELYARD_OCCULTATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STEELYARD_OCCULTATION_INL_H_
#undef STEELYARD_OCCULTATION_INL_H_
#else
#define STEELYARD_OCCULTATION_INL_H_
#endif

#include <numbers>

#include "core/simd/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// Integrals over a quarter turn, each divided by sqrt(cos^2 + kc^2 sin^2).
struct EllipticIntegrals {
  Vec of_cos2;
  Vec of_sin2;
  // Of (cos^2 + weight sin^2) / (cos^2 + pole^2 sin^2).
  Vec third_kind;
};

// By Bulirsch's (1969) algorithm cel, three times on one arithmetic-geometric mean.
HWY_INLINE EllipticIntegrals CompleteElliptic(Vec kc, Vec pole, Vec weight) {
  // The error is about the square of this.
  constexpr double kAgreement = 1e-8;
  // Enough for any kc above 1e-16, and a bound for NaN.
  constexpr int kMostSteps = 9;
  Vec mean = Splat(1);
  Vec p = pole;
  std::array<Vec, 3> a = {Splat(1), Splat(0), Splat(1)};
  std::array<Vec, 3> b = {Splat(0), Splat(1), weight / pole};
  // A lane stops when it is done, so that its bits do not depend on its neighbours.
  Mask going = hn::FirstN(kDoubles, kWidth);
  const auto advance = [&](Vec& x, Vec next) HWY_ATTR { x = hn::IfThenElse(going, next, x); };
  for (int step = 0; step < kMostSteps; ++step) {
    const Vec product = kc * mean;
    const Vec per_mean = Splat(1) / mean;
    const Vec per_p = Splat(1) / p;
#pragma GCC unroll 3
    for (size_t i = 0; i < a.size(); ++i) {
      const Vec half_b = hn::MulAdd(a[i], i < 2 ? kc : product * per_p, b[i]);
      advance(a[i], hn::MulAdd(b[i], i < 2 ? per_mean : per_p, a[i]));
      advance(b[i], half_b + half_b);
    }
    const Mask apart = hn::Abs(mean - kc) > mean * Splat(kAgreement);
    advance(p, hn::MulAdd(product, per_p, p));
    advance(mean, mean + kc);
    going = hn::And(going, apart);
    if (hn::AllFalse(kDoubles, going)) break;
    kc = Splat(2) * hn::Sqrt(product);
  }
  const Vec scale = Splat(std::numbers::pi / 4) / (mean * mean);
  return {hn::MulAdd(a[0], mean, b[0]) * scale, hn::MulAdd(a[1], mean, b[1]) * scale,
          hn::MulAdd(a[2], mean, b[2]) * Splat(std::numbers::pi / 2) / (mean * (mean + p))};
}

// An integral over the hidden part of the star, and its derivatives.
struct Hidden {
  Vec value;
  Vec by_z;
  Vec by_r;
};

struct Overlap {
  HWY_INLINE Overlap(Vec separation, Vec radius)
      : z(separation),
        r(radius),
        inner(hn::ZeroIfNegative(((Splat(1) - r) + z) * ((Splat(1) - z) + r))),
        outer((z + (r - Splat(1))) * (z + r + Splat(1))),
        kite(Splat(0.5) * hn::Sqrt(hn::ZeroIfNegative(inner * outer))),
        disc_arc(Angle(hn::MulAdd(r - Splat(1), r + Splat(1), z * z))),
        star_arc(Angle(hn::MulAdd(Splat(1) - r, Splat(1) + r, z * z))) {}

  HWY_INLINE Hidden Area() const {
    return {hn::MulAdd(r * r, disc_arc, star_arc - kite), Splat(-2) * kite / z,
            Splat(2) * r * disc_arc};
  }

  HWY_INLINE Hidden OfRhoSquared() const {
    const Vec r2 = r * r;
    const Vec sum = hn::MulAdd(z, z, r2);
    return {Splat(0.5) * (star_arc + disc_arc * r2 * hn::MulAdd(z, z, sum)) -
                kite * hn::MulAdd(Splat(0.25), sum + Splat(1), r2),
            Splat(2) * z * r2 * disc_arc - kite / z * (sum + Splat(1)),
            Splat(2) * r * (disc_arc * sum - Splat(2) * kite)};
  }

  HWY_INLINE Hidden OfMu() const {
    // The integrals diverge as log kc at a contact, but only as factors of kc^2.
    constexpr double kLeastSquare = 1e-17;
    // Where the disc's edge crosses the star's centre, two terms jump by opposite amounts.
    // A nudge puts both on the same side of their jumps.
    constexpr double kNudge = -1e-17;
    const Mask within = outer < Splat(0);
    const Vec per_larger = Splat(1) / hn::IfThenElse(within, inner, Splat(4) * z * r);
    const Vec kc2 = hn::Max(hn::Abs(outer) * per_larger, Splat(kLeastSquare));
    const Vec gap = hn::IfThenElse(r == z, z * Splat(kNudge), r - z);
    const Vec ratio = (r + z) / gap;
    const auto [c, s, third] =
        CompleteElliptic(hn::Sqrt(kc2), hn::Abs(hn::IfThenElse(within, ratio, Splat(1) / gap)),
                         hn::IfThenElseZero(within, kc2));
    const Vec kc2_s = kc2 * s;

    // Along the disc's edge, over half the angle from the star's centre: the integrals of mu, of
    // mu^3 and of mu times the angle's cosine. They share the factor `scale`.
    const Vec scale = inner * hn::Sqrt(per_larger);
    const Vec mu = hn::IfThenElse(within, c + kc2_s, c);
    const Vec three_mu3 =
        hn::IfThenElse(within, inner * (Splat(2) * (Splat(1) + kc2) * mu - (kc2 * c + kc2_s)),
                       Splat(3) * inner * c + Splat(4) * z * r * (kc2_s - c));
    const Vec three_mu_cos = hn::IfThenElse(within, c - kc2_s, c + kc2_s + kc2_s);

    const Vec edge = three_mu3 * Splat(1.0 / 3) + ratio * third - gap * (r + z) * mu;
    const Mask crosses = inner > Splat(0);
    return {Splat(2.0 / 3) * (hn::IfThenElseZero(gap > Splat(0), Splat(std::numbers::pi)) -
                              hn::IfThenElseZero(crosses, scale * edge)),
            hn::IfThenElseZero(crosses, Splat(-4.0 / 3) * r * scale * three_mu_cos),
            hn::IfThenElseZero(crosses, Splat(4) * r * scale * mu)};
  }

  // The angle, from 0 to pi, of the point (x, twice the kite).
  HWY_INLINE Vec Angle(Vec x) const {
    const Vec turn = hn::IfThenElseZero(x < Splat(0), Splat(std::numbers::pi));
    const Mask cut = kite > Splat(0);
    if (hn::AllFalse(kDoubles, cut)) return turn;
    return turn + hn::IfThenElseZero(cut, Atan((kite + kite) / x));
  }

  // z must be positive.
  Vec z;
  Vec r;
  // mu^2 at the point of the disc's edge nearest to the star's centre, and -mu^2 at the farthest.
  Vec inner;
  Vec outer;
  // The area between the two centres and the two points where the edges cross.
  Vec kite;
  // Half the angle of each one's edge that lies within the other.
  Vec disc_arc;
  Vec star_arc;
};

// The share of the star's light that is hidden.
struct Deficit {
  Hidden hidden;
  Vec by_u1;
  Vec by_u2;
};

HWY_INLINE Deficit DeficitOf(Vec z, Vec r, Vec u1, Vec u2) {
  using std::numbers::pi;
  const Overlap overlap(z, r);
  const Hidden area = overlap.Area();
  const Hidden mu = overlap.OfMu();
  const Hidden rho2 = overlap.OfRhoSquared();
  // 1 - u1 (1 - mu) - u2 (1 - mu)^2 = 1 + linear (mu - 1) + u2 rho^2
  const Vec linear = u1 + u2 + u2;
  const Vec per_light = Splat(1) / (Splat(pi) - Splat(pi / 3) * u1 - Splat(pi / 6) * u2);
  const auto share = [&](Vec Hidden::* part) HWY_ATTR {
    return hn::MulAdd(u2, rho2.*part, hn::MulAdd(linear, mu.*part - area.*part, area.*part)) *
           per_light;
  };
  const Vec value = share(&Hidden::value);
  const Vec dimming = mu.value - area.value;
  return {{value, share(&Hidden::by_z), share(&Hidden::by_r)},
          hn::MulAdd(Splat(pi / 3), value, dimming) * per_light,
          hn::MulAdd(Splat(pi / 6), value, dimming + dimming + rho2.value) * per_light};
}

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
