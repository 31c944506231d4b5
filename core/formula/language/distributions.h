// Each distribution is written once, as formulas, and serves as a prior, a draw, NAME_lpdf,
// NAME_lcdf and NAME_lccdf.
#pragma once

#include <span>
#include <string_view>

namespace steelyard {

class Library;

struct Distribution {
  std::string_view name;
  // As in "mean, sd".
  std::string_view arguments;
  // Whether the arguments make sense.
  std::string_view valid;
  // The ends of the support.
  std::string_view low;
  std::string_view high;
  // Of x. It is NaN for arguments that make no sense.
  std::string_view log_density;
  // The logs of the probabilities of x or less, and of more. Each keeps its digits in both tails.
  std::string_view log_cdf;
  std::string_view log_ccdf;
  // Of u. Empty, like the last two, if the distribution cannot be normalised.
  std::string_view quantile;
  bool discrete = false;
};

std::span<const Distribution> Distributions();

// Adds NAME_lpdf, NAME_lcdf, NAME_lccdf, _NAME_draw(u, ...), and _NAME_valid, _NAME_low and
// _NAME_high, which ignore their first argument.
void DefineDistributions(Library& library);

}  // namespace steelyard
