// Each distribution is written once, as formulas, and serves as a prior, a draw,
// NAME_lpdf and NAME_lcdf.
#pragma once

#include <span>
#include <string_view>

namespace steelyard {

class Library;

struct Distribution {
  std::string_view name;
  // As in "mean, sd".
  std::string_view arguments;
  // The ends of the support.
  std::string_view low;
  std::string_view high;
  // Of x. Both are NaN for arguments that make no sense.
  std::string_view log_density;
  std::string_view log_cdf;
  // Of u. Empty, like `log_cdf`, if the distribution cannot be normalised.
  std::string_view quantile;
  bool discrete = false;
};

std::span<const Distribution> Distributions();

// Adds NAME_lpdf, NAME_lcdf, _NAME_draw(u, ...), _NAME_low(x, ...) and _NAME_high(x, ...).
void DefineDistributions(Library& library);

}  // namespace steelyard
