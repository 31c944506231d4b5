#include "core/analysis/checks/verdict.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/analysis/checks/modes.h"
#include "core/base/status.h"
#include "core/infer/nuts/nuts.h"

namespace steelyard {
namespace {

using Entries = std::vector<const v1::ParameterSummary*>;

// An autocorrelation time is reliable only from a run this many times as long.
constexpr double kLeastAutocorrelationTimes = 50;
// A count of draws that is advised leaves this margin, since an ESS is itself noisy.
constexpr double kMargin = 1.5;
// More draws mend a run that is merely short. One that needs over this many, or that reaches the
// deepest tree in over this share of its transitions, hardly moves.
constexpr double kMostAdvisedDraws = 50'000, kMostDeepestShare = 0.1;
// So many times the limit on divergences is no chance, and longer chains would have as many.
constexpr double kHopelessDivergences = 3;

// Those whose badness is positive, worst first.
Entries Failing(const v1::FitSummary& summary,
                absl::FunctionRef<double(const v1::ParameterSummary&)> badness) {
  Entries failing;
  for (const v1::ParameterSummary& entry : summary.parameters()) {
    if (badness(entry) > 0) failing.push_back(&entry);
  }
  std::ranges::stable_sort(failing, {}, [&](const auto* entry) { return -badness(*entry); });
  return failing;
}

// As in "a, b, c and 4 more".
std::string Listed(const Entries& entries) {
  constexpr size_t kShown = 3;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kShown, entries.size()); ++i) names.push_back(entries[i]->name());
  return Cat(absl::StrJoin(names, ", "),
             entries.size() > kShown ? Cat(" and ", entries.size() - kShown, " more") : "");
}

double LeastEss(const v1::ParameterSummary& entry) {
  return std::fmin(entry.ess_bulk(), entry.ess_tail());
}

class ChainJudge {
 public:
  ChainJudge(const DrawTable& draws, const v1::FitSummary& summary)
      : draws_(draws), shape_(draws.shape()), summary_(summary) {}

  Verdict Run() {
    CheckDefined();
    CheckDistinct();
    if (std::string modes = DescribeModes(draws_, summary_); !modes.empty()) {
      verdict_.problems.push_back(std::move(modes));
      verdict_.apart = true;
    } else {
      CheckMixing();
      if (shape_.walkers > 1) CheckWalkers();
    }
    CheckDivergences();
    if (hopeless_) verdict_.growth = 1;
    return std::move(verdict_);
  }

 private:
  void Add(std::string problem, double growth = 1) {
    verdict_.problems.push_back(std::move(problem));
    verdict_.growth = std::max(verdict_.growth, growth);
  }

  // A derived value may well be constant; a parameter may not.
  void CheckDefined() {
    const Entries broken = Failing(summary_, [](const auto& e) { return std::isnan(e.mean()); });
    if (!broken.empty()) {
      Add(Cat("Some draws of ", Listed(broken),
              " are not finite numbers, so there is no summary of them. Check the formula, or "
              "the file, that they come from."));
    }
    const Entries still = Failing(summary_, [](const auto& e) {
      return !e.derived() && !std::isnan(e.mean()) && std::isnan(e.r_hat());
    });
    if (shape_.draws < kLeastDraws) {
      Add(Cat("The chains are too short to check, at a length of ", shape_.draws,
              ". Draw at least several hundred."),
          kLeastEffectiveDraws);
    } else if (!still.empty()) {
      hopeless_ = true;
      Add(Cat("R-hat and the effective sample size are undefined for ", Listed(still),
              ": a chain never moved. Look for a likelihood that jumps or vanishes near its "
              "values, and try another start."));
    }
  }

  // Copies agree perfectly, and would count twice.
  void CheckDistinct() {
    std::vector<size_t> order(shape_.chains);
    std::iota(order.begin(), order.end(), 0);
    const auto bytes = [&](size_t chain) {
      const std::span<const double> rows = draws_.chains[chain];
      return std::string_view(reinterpret_cast<const char*>(rows.data()), rows.size_bytes());
    };
    std::ranges::stable_sort(order, {}, bytes);
    const auto twin = std::ranges::adjacent_find(order, {}, bytes);
    if (twin == order.end()) return;
    Add(Cat("Chains ", twin[0] + 1, " and ", twin[1] + 1,
            " are the same, draw for draw, so R-hat and the effective sample sizes flatter them. "
            "Give each file once, and run each chain with its own seed."));
  }

  void CheckMixing() {
    const Entries apart = Failing(summary_, [](const auto& e) { return e.r_hat() - kMostRHat; });
    if (!apart.empty()) {
      const double r_hat = apart.front()->r_hat();
      // R-hat less 1 falls as one over the length.
      const double growth = 2 * (r_hat - 1) / (kMostRHat - 1);
      Add(absl::StrFormat("The chains disagree about %s: R-hat reaches %.3f, and must be at most "
                          "%.2f. %s",
                          Listed(apart), r_hat, kMostRHat, Remedy(growth)),
          growth);
    }
    const Entries scarce =
        Failing(summary_, [](const auto& e) { return kLeastEffectiveDraws - LeastEss(e); });
    if (!scarce.empty()) {
      const double least = LeastEss(*scarce.front());
      const double growth = kMargin * kLeastEffectiveDraws / least;
      Add(absl::StrFormat("Too few effective draws of %s: the bulk or tail ESS is as low as %.0f, "
                          "and must be at least %.0f. %s",
                          Listed(scarce), std::floor(least), kLeastEffectiveDraws, Remedy(growth)),
          growth);
    }
  }

  std::string Remedy(double growth) const {
    const std::vector<double> depths = draws_.Statistic("treedepth__");
    const size_t deepest = std::ranges::count(depths, kMaxTreeDepth);
    if (growth * shape_.draws < kMostAdvisedDraws && deepest <= kMostDeepestShare * depths.size()) {
      return absl::StrFormat("Run again with about %.0f draws a chain.",
                             100 * std::ceil(growth * shape_.draws / 100));
    }
    return "The chains move too slowly for more draws to be the cure. Check that the data and the "
           "priors pin down each parameter (a flat prior may not); rewrite parameters that trade "
           "off along a curve; and if one parameter sets the scale of others, write those as scale "
           "* z, with z ~ normal(0, 1).";
  }

  void CheckWalkers() {
    const double steps = shape_.chains * shape_.draws;
    const Entries slow = Failing(summary_, [&](const auto& e) {
      return kLeastAutocorrelationTimes * e.autocorrelation_time() - steps;
    });
    if (!slow.empty()) {
      const double time = slow.front()->autocorrelation_time();
      const double growth = kMargin * kLeastAutocorrelationTimes * time / steps;
      Add(absl::StrFormat("The ensembles ran for fewer than %.0f autocorrelation times of %s (up "
                          "to %.0f iterations each). %s",
                          kLeastAutocorrelationTimes, Listed(slow), time, Remedy(growth)),
          growth);
    }
    if (std::string stuck = DescribeStuckWalkers(draws_); !stuck.empty()) Add(std::move(stuck), 2);
  }

  void CheckDivergences() {
    const double share = static_cast<double>(summary_.divergences()) / summary_.nuts_transitions();
    if (summary_.divergences() == 0 || share <= kMostDivergentShare) return;
    hopeless_ = hopeless_ || share > kHopelessDivergences * kMostDivergentShare;
    Add(absl::StrFormat(
        "%d of %d NUTS transitions diverged (%.1f%%; at most %.0f%% may), so part of the posterior "
        "may be missing. If the likelihood vanishes beyond some value, say so in the prior, with "
        "`min`, `max` or `require`. If one parameter sets the scale of others, write those as "
        "scale * z, with z ~ normal(0, 1).",
        summary_.divergences(), summary_.nuts_transitions(), 100 * share,
        100 * kMostDivergentShare));
  }

  const DrawTable& draws_;
  const ChainShape shape_;
  const v1::FitSummary& summary_;
  Verdict verdict_;
  // The fit would fail however long it ran.
  bool hopeless_ = false;
};

}  // namespace

Verdict JudgeChains(const DrawTable& draws, const v1::FitSummary& summary) {
  return ChainJudge(draws, summary).Run();
}

std::string DescribeNoisySds(const v1::FitSummary& summary) {
  // Four times that of a normal at the least ESS that passes.
  constexpr double kNoisySdError = 0.15;
  const Entries noisy =
      Failing(summary, [](const auto& e) { return e.mcse_sd() / e.sd() - kNoisySdError; });
  if (noisy.empty()) return "";
  return absl::StrFormat(
      "The sd of %s is uncertain by up to %.0f%%, because of a heavy tail or a light, far mode. "
      "Quote the median and an interval.",
      Listed(noisy), 100 * noisy.front()->mcse_sd() / noisy.front()->sd());
}

}  // namespace steelyard
