#include "core/analysis/checks/bank_audit.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <tuple>
#include "absl/strings/str_format.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// In units of the sd. Added in quadrature, this would widen an error bar by 12%.
constexpr double kLargestBankError = 0.5;
// Of the variance. At this, the whole bank's own sd is about a fifth too small.
constexpr double kLargestNarrowing = 0.25;
// Of log L, for events known through samples: the threshold that their field uses.
constexpr double kTrustedVariance = 1;
// Under this part of the draws, a half's mean rests on too few of them to be believed.
constexpr double kFewestEffectivePart = 0.05;

// The rows of a Hadamard matrix split the folds in ways that are uncorrelated. Each half is
// followed by its complement.
std::vector<FoldSet> Halves(const Model& model) {
  // Each half costs a pass over the bins. Where that rivals a pass over the rows, fewer must do.
  constexpr int64_t kManyBins = 500;
  constexpr int64_t kRowsThatDwarfABin = 200;
  const bool fine_bins = std::ranges::any_of(model.info().terms(), [](const v1::TermInfo& term) {
    return term.bins() > kManyBins && term.bank_rows() < kRowsThatDwarfABin * term.bins();
  });
  std::vector<FoldSet> halves;
  for (size_t row = 1; row <= (fine_bins ? kFolds / 2 : kFolds - 1); ++row) {
    FoldSet half;
    for (size_t fold = 0; fold < kFolds; ++fold) half[fold] = std::popcount(row & fold) % 2 == 1;
    halves.insert(halves.end(), {half, ~half});
  }
  return halves;
}

// One half's view of the draws.
struct Reweighted {
  // Adding up to 1.
  std::vector<double> weights;
  double effective_draws = 1;
  // Of the log-weights. Unlike the effective draws, it goes on growing after they collapse.
  double variance = 0;
};

Reweighted Reweight(std::vector<double> log_weights) {
  const size_t count = log_weights.size();
  const auto is_finite = [](double x) { return std::isfinite(x); };
  const double finite = std::ranges::count_if(log_weights, is_finite);
  if (finite == 0) return {.weights = std::vector(count, 1.0 / count)};
  Reweighted result;
  double mean = 0;
  for (const double x : log_weights) mean += is_finite(x) ? x / finite : 0;
  for (double& x : log_weights) {
    result.variance += is_finite(x) ? (x - mean) * (x - mean) / finite : 0;
    if (!is_finite(x)) x = -kInfinity;
  }
  const double largest = std::ranges::max(log_weights);
  for (const double x : log_weights) result.weights.push_back(std::exp(x - largest));
  const double total = std::accumulate(result.weights.begin(), result.weights.end(), 0.0);
  for (double& weight : result.weights) weight /= total;
  result.effective_draws = 1 / std::inner_product(result.weights.begin(), result.weights.end(),
                                                  result.weights.begin(), 0.0);
  return result;
}

// The noise, the drift and the narrowing of one parameter.
std::tuple<double, double, double> BankErrors(std::span<const std::vector<double>> draws,
                                              size_t parameter,
                                              std::span<const Reweighted> halves) {
  // As for an optimum on a bound.
  const auto unmoved = [&](const std::vector<double>& draw) {
    return draw[parameter] == draws[0][parameter];
  };
  if (std::ranges::all_of(draws, unmoved)) return {0, 0, 0};
  double mean = 0;
  double variance = 0;
  for (const std::vector<double>& draw : draws) mean += draw[parameter] / draws.size();
  for (const std::vector<double>& draw : draws)
    variance += std::pow(draw[parameter] - mean, 2) / draws.size();
  const auto shift = [&](const Reweighted& half) {
    double sum = 0;
    for (size_t i = 0; i < draws.size(); ++i) sum += half.weights[i] * (draws[i][parameter] - mean);
    return sum / std::sqrt(variance);
  };
  double squares = 0;
  double sum = 0;
  for (size_t i = 0; i < halves.size(); i += 2) {
    const double first = shift(halves[i]);
    const double second = shift(halves[i + 1]);
    squares += (first - second) * (first - second);
    sum += first + second;
  }
  double kept = 0;
  for (const Reweighted& half : halves) {
    for (size_t i = 0; i < draws.size(); ++i)
      kept += half.weights[i] * std::pow(draws[i][parameter] - mean, 2) / variance;
    kept -= std::pow(shift(half), 2);
  }
  return {std::sqrt(2 * squares / halves.size()) / 2, sum / halves.size(),
          1 - kept / halves.size()};
}

v1::BankHealth SummarizeHealth(std::span<const std::vector<v1::BankHealth>> banks_at_draws,
                               size_t bank) {
  std::vector<v1::BankHealth> at_draws;
  for (const auto& banks : banks_at_draws) at_draws.push_back(banks[bank]);
  v1::BankHealth health = std::ranges::max(at_draws, {}, &v1::BankHealth::heaviest_share);
  const auto middle = at_draws.begin() + at_draws.size() / 2;
  std::ranges::nth_element(at_draws, middle, {}, &v1::BankHealth::effective_rows);
  health.set_effective_rows(middle->effective_rows());
  if (!health.has_samples()) return health;
  const auto by = [&](double (v1::SampleHealth::*field)() const) {
    std::ranges::nth_element(at_draws, middle, {},
                             [&](const v1::BankHealth& at) { return (at.samples().*field)(); });
    return middle->samples();
  };
  const v1::SampleHealth scarcest = by(&v1::SampleHealth::effective_samples);
  v1::SampleHealth& samples = *health.mutable_samples() =
      by(&v1::SampleHealth::log_likelihood_variance);
  samples.set_scarcest_event(scarcest.scarcest_event());
  samples.set_effective_samples(scarcest.effective_samples());
  return health;
}

// Noise falls as rows^-1/2, and the drift of binned fits has been seen to fall as rows^-0.7.
// The aim lies well inside the limit, since one bank's errors are themselves noisy.
double GrowthNeeded(double noise, double drift, double log_weight_variance) {
  constexpr double kAim = kLargestBankError / 2;
  constexpr double kAimOfVariance = 0.5;
  return std::max({2.0, std::pow(noise / kAim, 2), std::pow(std::abs(drift) / kAim, 1 / 0.7),
                   log_weight_variance / kAimOfVariance});
}

// Up, to two digits.
std::string RoundedUp(double value) {
  const double unit = std::pow(10, std::max(0.0, std::floor(std::log10(value)) - 1));
  return FormatNumber(std::ceil(value / unit) * unit);
}

std::string Advice(const Model& model, double growth) {
  std::string advice =
      Cat("It needs about ", RoundedUp(growth), " times as many rows, drawn the same way (");
  std::vector<std::string> named;
  for (size_t i = 0; i < model.term_count(); ++i) {
    std::vector<std::string> tables = model.term_tables(i).banks;
    if (model.term_tables(i).data_are_samples) tables.push_back(model.term_tables(i).data);
    for (const std::string& bank : tables) {
      if (std::ranges::count(named, bank) > 0) continue;
      const v1::TableUse& use =
          *std::ranges::find(model.info().tables(), bank, &v1::TableUse::name);
      advice += Cat(named.empty() ? "" : "; ", "about ", RoundedUp(growth * use.rows_kept()),
                    " rows kept in table ", Quoted(bank));
      if (std::ranges::find(model.spec().tables(), bank, &v1::TableSpec::name)->has_simulation()) {
        advice += Cat(", from simulate = ", RoundedUp(growth * (use.rows_kept() + use.rows_cut())));
      }
      named.push_back(bank);
    }
  }
  return advice + "), or fewer if they are drawn closer to the fitted population.";
}

// Where the Monte Carlo error of events known through samples comes from.
std::string DescribeSamples(const v1::BankAudit& audit) {
  std::string text;
  for (const v1::BankHealth& health : audit.health()) {
    if (!health.has_samples()) continue;
    const v1::SampleHealth& samples = health.samples();
    text += absl::StrFormat(
        " The log-likelihood of %s has a Monte Carlo variance of %.2f, of which the events' "
        "samples "
        "give %.2f; the event %s has only %.1f effective samples.",
        Quoted(health.term()), samples.log_likelihood_variance(), samples.variance_of_samples(),
        Quoted(samples.scarcest_event()), samples.effective_samples());
  }
  return text;
}

void Judge(const Model& model, std::span<const Reweighted> halves, AuditResult& result) {
  v1::BankAudit& audit = result.audit;
  size_t worst = 0;
  const auto error = [&](size_t i) { return std::hypot(result.noise[i], result.drift[i]); };
  for (size_t i = 0; i < result.noise.size(); ++i) {
    if (error(i) > error(worst)) worst = i;
    audit.set_noise(std::max(audit.noise(), result.noise[i]));
    audit.set_drift(std::max(audit.drift(), std::abs(result.drift[i])));
  }
  audit.set_fewest_effective_draws(
      std::ranges::min(halves, {}, &Reweighted::effective_draws).effective_draws);
  const bool collapsed = audit.fewest_effective_draws() < kFewestEffectivePart * audit.draws();
  const bool moved = !result.noise.empty() && (!(error(worst) <= kLargestBankError) || collapsed);
  const auto narrowest = std::ranges::max_element(result.narrowing);
  audit.set_ok(!moved && (result.narrowing.empty() || *narrowest <= kLargestNarrowing));
  const auto is_noisy = [](const v1::BankHealth& health) {
    return health.samples().log_likelihood_variance() > kTrustedVariance;
  };
  if (audit.ok() && std::ranges::any_of(audit.health(), is_noisy)) {
    result.caution = Cat("Population studies commonly ask for a variance of log L under 1.",
                         DescribeSamples(audit));
  }
  if (audit.ok()) return;

  if (!moved) {
    // The precision that a finite bank adds falls as one over its rows.
    audit.set_growth_needed(4 * *narrowest / (1 - *narrowest) / kLargestNarrowing);
    result.problem = absl::StrFormat(
        "The bank is too small for these data: its finite size narrows the posterior of %s, to "
        "which half of it gives %.0f%% less variance.%s %s",
        model.info().parameters(narrowest - result.narrowing.begin()).name(), 100 * *narrowest,
        DescribeSamples(audit), Advice(model, audit.growth_needed()));
    return;
  }

  double variance = 0;
  for (const Reweighted& half : halves) variance += half.variance / halves.size();
  audit.set_growth_needed(GrowthNeeded(audit.noise(), audit.drift(), variance));
  result.problem = absl::StrFormat(
      "The bank is too small for these data: its finite size moves %s by %s%.2f sd (noise %.2f, "
      "drift %+.2f), which the error bars leave out.%s%s %s",
      model.info().parameters(worst).name(), collapsed ? "at least " : "", error(worst),
      result.noise[worst], result.drift[worst],
      collapsed ? " Half of the bank gives an answer far from the whole bank's." : "",
      DescribeSamples(audit), Advice(model, audit.growth_needed()));
}

}  // namespace

absl::StatusOr<AuditResult> AuditBank(const Model& model,
                                      std::span<const std::vector<double>> draws, uint64_t seed,
                                      const Execution& execution) {
  if (draws.empty()) return BadInput("the bank audit needs draws");
  AuditResult result;
  result.audit.set_draws(draws.size());
  const std::vector<FoldSet> folds_of_halves = Halves(model);
  std::vector log_weights(folds_of_halves.size(), std::vector<double>(draws.size()));
  for (size_t t = 0; t < model.term_count(); ++t) {
    if (model.weight(t) == 0) continue;
    for (const Subsampler& subsample : model.term(t).Subsample(folds_of_halves, seed)) {
      std::vector<std::vector<v1::BankHealth>> health(draws.size());
      execution.For(draws.size(), [&](size_t draw) {
        Subsampled at_draw = subsample(draws[draw]);
        for (size_t half = 0; half < log_weights.size(); ++half)
          log_weights[half][draw] += model.weight(t) * at_draw.differences[half];
        health[draw] = std::move(at_draw.health);
      });
      RETURN_IF_ERROR(execution.status());
      for (size_t bank = 0; bank < health.front().size(); ++bank)
        (*result.audit.add_health() = SummarizeHealth(health, bank))
            .set_term(model.info().terms(t).name());
    }
  }

  std::vector<Reweighted> halves(log_weights.size());
  std::ranges::transform(log_weights, halves.begin(), Reweight);
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    std::tie(result.noise.emplace_back(), result.drift.emplace_back(),
             result.narrowing.emplace_back()) = BankErrors(draws, i, halves);
  }
  Judge(model, halves, result);
  return result;
}

}  // namespace steelyard
