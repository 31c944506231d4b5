#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/describe.h"
#include "core/base/status.h"

namespace steelyard::cli {
namespace {

constexpr size_t kLineWidth = 100;

std::string Bullet(const std::string& sentence) {
  std::string text;
  std::string line = "  -";
  for (const absl::string_view word : absl::StrSplit(sentence, ' ')) {
    if (line.size() + 1 + word.size() > kLineWidth) text += std::exchange(line, "   ") + "\n";
    absl::StrAppend(&line, " ", word);
  }
  return text + line + "\n";
}

template <typename Result>
std::string VerdictOf(const Result& result, const std::string& subject) {
  std::string text = result.ok() ? Cat("OK: ", subject, " passed its checks.\n")
                                 : Cat("NOT OK: ", subject, " failed its checks.\n");
  for (const std::string& problem : result.problems()) text += Bullet(problem);
  for (const std::string& caution : result.cautions()) text += Bullet("Caution: " + caution);
  if constexpr (requires { result.checks(); }) {
    for (const v1::TermCheck& check : result.checks()) {
      if (check.name() != "left_out" ||
          absl::StrContains(absl::StrJoin(result.cautions(), ""), check.detail()))
        continue;
      text += Bullet(Cat("Term ", check.term(), ": ", check.detail(), "."));
    }
  }
  return text + "\n";
}

// A line for each check of each term.
template <typename Result>
std::string ChecksOf(const Result& result) {
  std::string text;
  for (const v1::TermCheck& check : result.checks()) {
    const char* const outcome = check.failed() ? " FAILED" : check.accepted() ? " accepted" : "";
    text += Bullet(Cat(check.term(), ", ", check.name(), outcome, ": ", check.detail(), "."));
  }
  return text.empty() ? "" : Cat("Checks:\n", text, "\n");
}

template <typename Parameter>
std::string BankError(const Parameter& parameter) {
  if (!parameter.has_bank_noise()) return "";
  return Decimals(std::hypot(parameter.bank_noise(), parameter.bank_drift()), 2);
}

template <typename Result>
std::string AuditOf(const Result& result) {
  if (!result.has_audit()) return "";
  const v1::BankAudit& audit = result.audit();
  std::string text = Cat("Bank error, in sd, joins noise (up to ", Decimals(audit.noise(), 2),
                         ") and drift (up to ", Decimals(std::abs(audit.drift()), 2), ").\n");
  for (const v1::BankHealth& bank : audit.health()) {
    text += Cat("The bank of ", bank.term(), bank.component().empty() ? "" : ".", bank.component(),
                " has ", Count(bank.effective_rows()), " effective rows; the heaviest (",
                bank.heaviest_row(), ") has ", Digits(100 * bank.heaviest_share(), 2),
                "% of the weight.\n");
    if (!bank.has_samples()) continue;
    text += Cat("Its log-likelihood has a variance of ",
                Decimals(bank.samples().log_likelihood_variance(), 2), "; the event ",
                bank.samples().scarcest_event(), " has the fewest effective samples, ",
                Decimals(bank.samples().effective_samples(), 1), ".\n");
  }
  return text;
}

// As in "a = 1, b = 2", with the names in order.
std::string ListOfValues(const std::map<std::string, double>& values, size_t most) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : values) {
    if (parts.size() < most) parts.push_back(Cat(name, " = ", InFull(value)));
  }
  return absl::StrJoin(parts, ", ") +
         (values.size() > most ? Cat(" and ", values.size() - most, " more") : "");
}

// What was fixed, how widely the rest was searched, and the modes if there are several.
template <typename Result>
std::string CoverageOf(const Result& result) {
  constexpr int kFixedShown = 12, kModesShown = 8, kPlacesShown = 6;
  std::string text;
  if (!result.fixed().empty()) {
    text = Cat("Fixed: ", ListOfValues({result.fixed().begin(), result.fixed().end()}, kFixedShown),
               ".\n");
  }
  if (!result.has_search()) return text;
  const v1::Search& search = result.search();
  const int modes = result.modes_size();
  text += Cat(
      "The search of the prior took ", Count(search.prior_draws()), " draws and ",
      Count(search.optimizations()), " optimisations, and found ", search.peaks(),
      search.peaks() == 1 ? " peak" : " peaks",
      search.peaks() > modes ? Cat(", of which ", modes, modes == 1 ? " matters" : " matter") : "",
      ".\n");
  if (modes < 2) return text;
  std::vector<std::string> names, headings = {"<mode", "share", "log-likelihood"};
  for (const auto& parameter : result.parameters()) {
    if (names.size() < kPlacesShown && result.modes(0).place().contains(parameter.name()))
      names.push_back(parameter.name());
  }
  headings.insert(headings.end(), names.begin(), names.end());
  TextTable table(headings);
  for (int k = 0; k < std::min(modes, kModesShown); ++k) {
    const v1::Mode& mode = result.modes(k);
    std::vector<std::string> row = {Cat(k + 1), Digits(mode.share(), 3),
                                    Decimals(mode.log_likelihood(), 2)};
    for (const std::string& name : names) row.push_back(Digits(mode.place().at(name), 7));
    table.Add(std::move(row));
  }
  return Cat(text, "\n", table.Render(),
             modes > kModesShown ? Cat("and ", modes - kModesShown, " more\n") : "", "\n");
}

std::string EvidenceOf(const v1::FitSummary& summary) {
  if (!summary.has_log_evidence()) {
    return summary.no_evidence_reason().empty()
               ? ""
               : Cat("No log-evidence: ", summary.no_evidence_reason(), ".\n");
  }
  const double error = summary.log_evidence_error();
  return Cat("Log-evidence ", RoundedLike(summary.log_evidence(), error), " +- ",
             RoundedLike(error, error), ".\n");
}

std::vector<std::string> SummaryRow(const v1::ParameterSummary& p) {
  const auto rounded = [&](double value) { return RoundedLike(value, p.sd()); };
  return {p.name(),
          rounded(p.mean()),
          rounded(p.sd()),
          p.has_truth() ? rounded(p.truth()) : "",
          p.has_truth() && p.sd() > 0 ? Decimals((p.mean() - p.truth()) / p.sd(), 1) : "",
          rounded(p.q05()),
          rounded(p.q95()),
          Count(p.ess_bulk()),
          Count(p.ess_tail()),
          Decimals(p.r_hat(), 3),
          p.has_autocorrelation_time() ? Decimals(p.autocorrelation_time(), 1) : "",
          BankError(p)};
}

std::string WithError(const v1::Measured& measured) {
  if (std::isnan(measured.value() + measured.error())) return Decimals(measured.value(), 2);
  return Decimals(measured.value(), 2) + " +- " + Decimals(measured.error(), 2);
}

}  // namespace

std::string Describe(const v1::FitSummary& summary) {
  TextTable table({"<parameter", "mean", "sd", "truth", "pull", "5%", "95%", "ESS bulk", "ESS tail",
                   "R-hat", "autocorr", "bank error"});
  const auto& entries = summary.parameters();
  ForEachShown(
      entries.size(), [&](size_t i) { return std::string_view(entries[i].name()); },
      [&](size_t i) { return -std::fmin(entries[i].ess_bulk(), entries[i].ess_tail()); },
      [&](size_t i) { table.Add(SummaryRow(entries[i])); },
      [&](std::string note) { table.Add({std::move(note)}); });
  std::string unsaved;
  for (const v1::UnsavedSummary& line : summary.unsaved()) {
    unsaved += Cat(line.name(), " is not saved. At worst over its ", Count(line.members()),
                   " members, the ESS is ", Count(line.ess()), " and R-hat ",
                   Decimals(line.r_hat(), 3), ".\n");
  }
  std::string effort = Cat(summary.chains(), " x ", Count(summary.draws()), " draws");
  if (summary.discarded_draws() > 0) {
    effort += Cat(" (", Count(summary.discarded_draws()),
                  " before them count as warm-up, since the moves then changed)");
  }
  if (summary.nuts_transitions() > 0) {
    effort += Cat(", ", Count(summary.divergences()), " of ", Count(summary.nuts_transitions()),
                  " NUTS transitions divergent");
  }
  for (const auto& [count, noun] : {std::pair{summary.gradient_evaluations(), "gradients"},
                                    {summary.value_evaluations(), "values"}}) {
    if (count > 0) effort += Cat(", ", Count(count), " ", noun);
  }
  return Cat(VerdictOf(summary, "the fit"), table.Render(), unsaved, "\n", ChecksOf(summary),
             effort, ".\n", CoverageOf(summary), EvidenceOf(summary), AuditOf(summary));
}

std::string Describe(const v1::Optimum& optimum) {
  TextTable table({"<parameter", "value", "sd", "bank error", "<"});
  const auto& estimates = optimum.parameters();
  const auto add_row = [&](size_t i) {
    const v1::Estimate& p = estimates[i];
    // One digit more than a mean gets: an optimum has no sampling noise.
    table.Add({p.name(), RoundedLike(p.value(), p.sd() / 10), RoundedLike(p.sd(), p.sd()),
               BankError(p), p.at_bound() ? "at a bound" : ""});
  };
  ForEachShown(
      estimates.size(), [&](size_t i) { return std::string_view(estimates[i].name()); },
      [&](size_t i) { return estimates[i].at_bound() ? 1.0 : 0.0; }, add_row,
      [&](std::string note) { table.Add({std::move(note)}); });
  return Cat(VerdictOf(optimum, "the optimum"), table.Render(), "\n", ChecksOf(optimum),
             "Log-likelihood ", Digits(optimum.log_likelihood(), 10), ", log-prior ",
             Digits(optimum.log_prior(), 6), "; ",
             optimum.converged() ? "converged" : "NOT converged", " after ",
             Count(optimum.gradient_evaluations()), " gradients.\n", CoverageOf(optimum),
             AuditOf(optimum));
}

std::string Describe(const v1::ScanGrid& grid) {
  const auto& values = grid.log_likelihood();
  const auto best = std::max_element(values.begin(), values.end());
  if (best == values.end() || std::isinf(*best)) return "The likelihood is 0 on the whole grid.\n";
  TextTable table({"<parameter", "first", "last", "points", "best", "<"});
  int64_t stride = values.size();
  for (const v1::ScanAxis& axis : grid.axes()) {
    stride /= axis.points();
    const int64_t index = (best - values.begin()) / stride % axis.points();
    const double step = (axis.max() - axis.min()) / std::max(axis.points() - 1, 1);
    const bool on_edge = index == 0 || index == axis.points() - 1;
    table.Add({axis.parameter(), InFull(axis.min()), InFull(axis.max()), Count(axis.points()),
               RoundedLike(axis.min() + index * step, std::abs(step)),
               on_edge ? "on the edge of the grid" : ""});
  }
  return Cat("The highest log-likelihood on the grid is ", Digits(*best, 10), ".\n\n",
             table.Render());
}

std::string Describe(const v1::Profile& profile) {
  TextTable table({"<parameter", "best", "level", "low", "high"});
  for (const v1::ProfileInterval& interval : profile.intervals()) {
    const auto end = [&](double value, bool at_bound) {
      return RoundedLike(value, (interval.high() - interval.low()) / 20) +
             (at_bound ? " (bound)" : "");
    };
    table.Add({interval.parameter(), end(profile.best().at(interval.parameter()), false),
               Decimals(100 * interval.level(), 2) + "%",
               end(interval.low(), interval.low_at_bound()),
               end(interval.high(), interval.high_at_bound())});
  }
  return Cat(VerdictOf(profile, "the profile"), table.Render(), "\n", ChecksOf(profile),
             "The best fit has ", Digits(profile.log_likelihood(), 10), "; ",
             Count(profile.delta_chi2_size()), " points took ",
             Count(profile.gradient_evaluations()), " gradients.\n");
}

std::string Describe(const v1::Comparison& comparison) {
  const auto measured = [](bool known, double value, double error) {
    return known ? Decimals(value, 2) + " +- " + Decimals(error, 2) : "";
  };
  TextTable scores({"<fit", "parameters", "ln Z", "ln B", "best -2 ln L", "delta chi2", "elpd",
                    "delta elpd", "Pareto k"});
  TextTable shifts({"<parameter", "<fit", "mean", "sd", "shift, in sd"});
  for (const v1::ComparedFit& fit : comparison.results()) {
    scores.Add(
        {fit.name(), Count(fit.free_parameters()),
         measured(fit.has_log_evidence(), fit.log_evidence(), fit.log_evidence_error()),
         measured(fit.has_log_bayes_factor(), fit.log_bayes_factor(), fit.log_bayes_factor_error()),
         Decimals(fit.chi2(), 2), fit.has_delta_chi2() ? Decimals(fit.delta_chi2(), 2) : "",
         fit.has_loo() ? Decimals(fit.loo().elpd(), 2) : "",
         measured(fit.has_delta_elpd(), fit.delta_elpd(), fit.delta_elpd_error()),
         fit.has_loo() ? Decimals(fit.loo().largest_pareto_k(), 2) : ""});
    for (const v1::ComparedParameter& p : fit.parameters()) {
      shifts.Add({p.name(), fit.name(), RoundedLike(p.mean(), p.sd()), RoundedLike(p.sd(), p.sd()),
                  p.has_shift() ? Decimals(p.shift(), 2) : ""});
    }
  }
  return Cat(VerdictOf(comparison, "the comparison"), scores.Render(), "\n", shifts.Render());
}

std::string Describe(const v1::Calibration& calibration) {
  TextTable table({"<parameter", "mean", "quoted sd", "scatter", "bias, in sd", "pull width",
                   "68% covers", "95% covers"});
  for (const v1::ParameterCalibration& p : calibration.parameters()) {
    const auto rounded = [&](double value) { return RoundedLike(value, p.quoted_sd()); };
    table.Add({p.name(), rounded(p.mean()), rounded(p.quoted_sd()), rounded(p.scatter()),
               WithError(p.bias()), WithError(p.pull_width()), WithError(p.coverage_68()),
               WithError(p.coverage_95())});
  }
  return Cat(VerdictOf(calibration, "the calibration"), table.Render(), "\n",
             Count(calibration.trials()), " trials.\n");
}

}  // namespace steelyard::cli
