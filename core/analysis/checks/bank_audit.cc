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

// The aim lies well inside the limit, since one bank's errors are themselves noisy.
double GrowthNeeded(double noise, double drift, double log_weight_variance) {
  constexpr double kAim = kLargestBankError / 2;
  constexpr double kAimOfVariance = 0.5;
  // Noise falls as rows^-1/2. The drift of binned fits has been seen to fall by this power.
  constexpr double kPowerOfDrift = 0.7;
  return std::max({2.0, std::pow(noise / kAim, 2),
                   std::pow(std::abs(drift) / kAim, 1 / kPowerOfDrift),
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
        "samples give %.2f; the event %s has only %.1f effective samples.",
        Quoted(health.term()), samples.log_likelihood_variance(), samples.variance_of_samples(),
        Quoted(samples.scarcest_event()), samples.effective_samples());
  }
  return text;
}

// What one dealing of the rows into folds shows, or several together.
struct Measurement {
  size_t worst() const {
    size_t worst = 0;
    for (size_t i = 0; i < noise.size(); ++i) worst = error(i) > error(worst) ? i : worst;
    return worst;
  }
  double error(size_t parameter) const { return std::hypot(noise[parameter], drift[parameter]); }

  size_t narrowest() const { return std::ranges::max_element(narrowing) - narrowing.begin(); }

  // Takes in `next` as one of `rounds`.
  void Join(const Measurement& next, size_t rounds) {
    const auto mean = [&](double so_far, double added) {
      return so_far + (added - so_far) / rounds;
    };
    for (size_t i = 0; i < noise.size(); ++i) {
      noise[i] = std::sqrt(mean(noise[i] * noise[i], next.noise[i] * next.noise[i]));
      drift[i] = mean(drift[i], next.drift[i]);
      narrowing[i] = mean(narrowing[i], next.narrowing[i]);
    }
    fewest_effective = std::exp(mean(std::log(fewest_effective), std::log(next.fewest_effective)));
    log_weight_variance = mean(log_weight_variance, next.log_weight_variance);
  }

  // For each parameter.
  std::vector<double> noise;
  std::vector<double> drift;
  std::vector<double> narrowing;
  double fewest_effective = 0;
  double log_weight_variance = 0;
  std::vector<v1::BankHealth> health;
};

// Draws on both sides of a periodic parameter's ends would overstate its sd.
std::vector<std::vector<double>> Unwrapped(const Parameters& parameters, Draws draws) {
  std::vector<std::vector<double>> unwrapped(draws.begin(), draws.end());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters.is_periodic(i)) continue;
    const double period = parameters.max(i) - parameters.min(i);
    for (auto& draw : unwrapped) draw[i] = Wrapped(draw[i], draws[0][i] - period / 2, period);
  }
  return unwrapped;
}

absl::StatusOr<Measurement> Measure(const Model& model, Draws draws, uint64_t seed,
                                    const Execution& execution) {
  Measurement found;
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
        found.health.emplace_back(SummarizeHealth(health, bank))
            .set_term(model.info().terms(t).name());
    }
  }

  std::vector<Reweighted> halves(log_weights.size());
  std::ranges::transform(log_weights, halves.begin(), Reweight);
  const std::vector<std::vector<double>> places = Unwrapped(model.parameters(), draws);
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    std::tie(found.noise.emplace_back(), found.drift.emplace_back(),
             found.narrowing.emplace_back()) = BankErrors(places, i, halves);
  }
  found.fewest_effective =
      std::ranges::min(halves, {}, &Reweighted::effective_draws).effective_draws;
  for (const Reweighted& half : halves) found.log_weight_variance += half.variance / halves.size();
  return found;
}

// Whether more rounds could well change the verdict.
bool IsInDoubt(const Measurement& found, size_t draws, size_t rounds) {
  // Of one round's figures, the first two in their logs. An rms of 15 values is good to 18%.
  constexpr double kScatterOfError = 0.18;
  constexpr double kScatterOfFewest = 0.7;
  constexpr double kScatterOfNarrowing = 0.05;
  constexpr double kStandardErrors = 2.2;
  if (found.noise.empty()) return false;
  const double excess =
      std::max({std::log(found.error(found.worst()) / kLargestBankError) / kScatterOfError,
                std::log(kFewestEffectivePart * draws / found.fewest_effective) / kScatterOfFewest,
                (found.narrowing[found.narrowest()] - kLargestNarrowing) / kScatterOfNarrowing});
  return std::abs(excess) * std::sqrt(rounds) < kStandardErrors;
}

AuditResult Judge(const Model& model, const Measurement& found, size_t draws) {
  AuditResult result{.audit = {},
                     .noise = found.noise,
                     .drift = found.drift,
                     .narrowing = found.narrowing,
                     .problem = {}};
  v1::BankAudit& audit = result.audit;
  audit.set_draws(draws);
  audit.mutable_health()->Add(found.health.begin(), found.health.end());
  for (size_t i = 0; i < found.noise.size(); ++i) {
    audit.set_noise(std::max(audit.noise(), found.noise[i]));
    audit.set_drift(std::max(audit.drift(), std::abs(found.drift[i])));
  }
  audit.set_fewest_effective_draws(found.fewest_effective);
  const size_t worst = found.worst();
  const bool collapsed = found.fewest_effective < kFewestEffectivePart * draws;
  const bool moved =
      !found.noise.empty() && (!(found.error(worst) <= kLargestBankError) || collapsed);
  const double narrowing = found.noise.empty() ? 0 : found.narrowing[found.narrowest()];
  double variance = 0;
  for (const v1::BankHealth& health : audit.health())
    variance = std::max(variance, health.samples().log_likelihood_variance());
  audit.set_ok(!moved && narrowing <= kLargestNarrowing && variance <= kTrustedVariance);
  if (audit.ok()) return result;

  if (!moved && variance > kTrustedVariance) {
    // The aim is half the limit, since the variance changes over the posterior.
    audit.set_growth_needed(2 * variance / kTrustedVariance);
    result.problem = Cat(
        "The samples or the bank are too small for these data: the variance of log L must be at "
        "most ",
        kTrustedVariance, ".", DescribeSamples(audit), " ", Advice(model, audit.growth_needed()));
    return result;
  }
  if (!moved) {
    // The precision that a finite bank adds falls as one over its rows.
    audit.set_growth_needed(4 * narrowing / (1 - narrowing) / kLargestNarrowing);
    result.problem = absl::StrFormat(
        "The bank is too small for these data: its finite size narrows the posterior of %s, to "
        "which half of it gives %.0f%% less variance.%s %s",
        model.info().parameters(found.narrowest()).name(), 100 * narrowing, DescribeSamples(audit),
        Advice(model, audit.growth_needed()));
    return result;
  }

  audit.set_growth_needed(GrowthNeeded(audit.noise(), audit.drift(), found.log_weight_variance));
  result.problem = absl::StrFormat(
      "The bank is too small for these data: its finite size moves %s by %s%.2f sd (noise %.2f, "
      "drift %+.2f), which the error bars leave out.%s%s %s",
      model.info().parameters(worst).name(), collapsed ? "at least " : "", found.error(worst),
      result.noise[worst], result.drift[worst],
      collapsed ? " Half of the bank gives an answer far from the whole bank's." : "",
      DescribeSamples(audit), Advice(model, audit.growth_needed()));
  return result;
}

}  // namespace

absl::StatusOr<AuditResult> AuditBank(const Model& model,
                                      std::span<const std::vector<double>> draws, uint64_t seed,
                                      const Execution& execution) {
  if (draws.empty()) return BadInput("the bank audit needs draws");
  const size_t each = std::min(draws.size(), kAuditDraws);
  Measurement found;
  for (size_t round = 0; round < kMostAuditRounds; ++round) {
    // The rounds' draws interleave, so each spans all the chains.
    std::vector<std::vector<double>> own;
    own.reserve(each);
    own.reserve(each);
    for (size_t i = 0; i < each; ++i)
      own.push_back(
          draws[(i * kMostAuditRounds + round) * draws.size() / (each * kMostAuditRounds)]);
    ASSIGN_OR_RETURN(const Measurement next,
                     Measure(model, own, seed * kMostAuditRounds + round, execution));
    if (round == 0) found = next;
    found.Join(next, round + 1);
    if (!IsInDoubt(found, each, round + 1)) break;
  }
  return Judge(model, found, each);
}

}  // namespace steelyard
