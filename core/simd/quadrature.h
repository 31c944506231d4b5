// Adaptive Gauss-Kronrod quadrature of several functions at once, such as one and its derivatives.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>

namespace steelyard {

struct KronrodNode {
  // On [-1, 1]. Each node but the first stands for its mirror image too.
  double at;
  double kronrod_weight;
  double gauss_weight;
};

// The 15-point Kronrod rule, which holds the 7-point Gauss rule.
inline constexpr std::array<KronrodNode, 8> kKronrodNodes = {{
    {0, 0.20948214108472782801, 0.41795918367346938776},
    {0.20778495500789846760, 0.20443294007529889241, 0},
    {0.40584515137739716691, 0.19035057806478540991, 0.38183005050511894495},
    {0.58608723546769113029, 0.16900472663926790283, 0},
    {0.74153118559939443986, 0.14065325971552591875, 0.27970539148927666790},
    {0.86486442335976907279, 0.10479001032225018384, 0},
    {0.94910791234275852453, 0.06309209262997855329, 0.12948496616886969327},
    {0.99145537112081263921, 0.02293532201052922496, 0},
}};

// Adds the integrals of f(x), an array, from `low` to `high` to `sums`. An interval is halved until
// the two rules agree on the first function, to `tolerance` of its sum. The Kronrod rule is then
// far better than that. The first sum is NaN if `halvings` are too few.
template <size_t kCount, typename Function>
void AddIntegrals(const Function& f, double low, double high, double tolerance, int halvings,
                  std::array<double, kCount>& sums) {
  const double middle = (low + high) / 2;
  const double half = (high - low) / 2;
  std::array<double, kCount> kronrod{};
  double gauss = 0;
  for (const KronrodNode& node : kKronrodNodes) {
    for (const double side : {1, -1}) {
      const std::array<double, kCount> values = f(middle + side * half * node.at);
      gauss += half * node.gauss_weight * values[0];
      for (size_t i = 0; i < kCount; ++i) kronrod[i] += half * node.kronrod_weight * values[i];
      if (node.at == 0) break;
    }
  }
  if (!(std::abs(kronrod[0] - gauss) > tolerance * std::abs(sums[0] + kronrod[0]))) {
    for (size_t i = 0; i < kCount; ++i) sums[i] += kronrod[i];
  } else if (halvings == 0) {
    sums[0] = NAN;
  } else {
    AddIntegrals(f, low, middle, tolerance, halvings - 1, sums);
    AddIntegrals(f, middle, high, tolerance, halvings - 1, sums);
  }
}

}  // namespace steelyard
