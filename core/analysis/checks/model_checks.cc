#include "core/analysis/checks/model_checks.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// The axes of most analyses lose a little of the tails. More than this is rarely meant.
constexpr double kMostLeftOutUnremarked = 0.01;

// Those that the term has a slope in. A draw is safer than the best point, where slopes vanish.
size_t ParametersOf(const Term& term, std::span<const double> point, const Execution& execution) {
  std::vector<double> gradient(point.size());
  Evaluation evaluation{point, gradient};
  term.AddTo({&evaluation, 1}, 1, execution);
  return gradient.size() - std::ranges::count(gradient, 0);
}

// Nothing if every row of the term's data is in the likelihood.
std::optional<Finding> CountLeftOut(const Model& model, size_t term) {
  const v1::TermInfo& info = model.info().terms(term);
  const auto& tables = model.info().tables();
  const auto use = std::ranges::find(tables, model.term_tables(term).data, &v1::TableUse::name);
  if (use == tables.end()) return std::nullopt;
  std::vector<std::string> reasons;
  int64_t rows = 0;
  for (const auto& [count, reason] :
       {std::pair{use->rows_cut(), "cut by `where`"},
        {info.data_outside(), "outside the axes or strata"},
        {info.data_without_bank(), "in bins with no bank row"},
        {info.data_in_sparse_bins(), "in bins too sparse for the statistic"}}) {
    if (count > 0) reasons.push_back(Cat(count, " ", reason));
    rows += count;
  }
  if (rows == 0) return std::nullopt;
  // A `where` is the user's own word on which rows are data.
  const bool many = rows - use->rows_cut() > kMostLeftOutUnremarked * use->rows_kept();
  return Finding{
      .name = kLeftOut,
      .detail = Cat(rows, " of the ", use->rows_kept() + use->rows_cut(), " rows of table ",
                    Quoted(use->name()), rows == 1 ? " is" : " are",
                    " left out: ", absl::StrJoin(reasons, ", ")),
      .statistic = static_cast<double>(rows),
      .chance = 0,
      .concern = many ? Finding::Concern::kCaution : Finding::Concern::kNone,
      .advice =
          "Widen the bins to take them in or, if they are meant to go, cut them with `where`."};
}

absl::StatusOr<std::vector<Finding>> FindingsOf(const Model& model, size_t index,
                                                std::span<const double> best, Draws draws,
                                                const Execution& execution) {
  if (model.weight(index) == 0) return std::vector{Finding::NotChecked(kMisfit, "its weight is 0")};
  const Term& term = model.term(index);
  const size_t parameters = ParametersOf(term, draws.empty() ? best : draws.back(), execution);
  absl::StatusOr<std::vector<Finding>> findings =
      term.Check({model.spec(), model.spec().terms(index), best, draws, model.weight(index),
                  parameters, execution});
  RETURN_IF_ERROR(execution.status());
  // A check that cannot run must not cost the user the fit.
  if (!findings.ok())
    findings = std::vector{Finding::NotChecked(kMisfit, std::string(findings.status().message()))};
  if (std::optional<Finding> left_out = CountLeftOut(model, index))
    findings->push_back(*std::move(left_out));
  return findings;
}

std::string DescribeFinding(const Finding& finding) {
  if (!finding.checked) return Cat("not checked: ", finding.detail);
  if (std::isnan(finding.p_value)) return finding.detail;
  return Cat(finding.detail, finding.p_value < kLeastKnownChance
                                 ? absl::StrFormat(" (p < %g)", kLeastKnownChance)
                                 : absl::StrFormat(" (p = %.2g)", finding.p_value));
}

// `tries` is how many terms had the chance to look wrong.
template <typename Result>
void RecordFinding(const v1::TermSpec& term, const Finding& finding, size_t tries, Result& result) {
  v1::TermCheck& check = *result.add_checks();
  check.set_term(term.name());
  check.set_name(std::string(finding.name));
  check.set_detail(DescribeFinding(finding));
  if (!finding.checked) check.set_not_checked(finding.detail);
  if (!std::isnan(finding.statistic)) check.set_statistic(finding.statistic);
  if (!std::isnan(finding.p_value)) check.set_p_value(finding.p_value);

  const Finding::Concern verdict = finding.Verdict(tries);
  if (verdict == Finding::Concern::kNone) return;
  const std::string found = Cat(": ", check.detail(), ". ", finding.advice);
  const std::string subject = Cat("Term ", Quoted(term.name()));
  if (verdict == Finding::Concern::kCaution) return result.add_cautions(subject + found);
  const std::string fault(finding.name == kResiduals ? kMisfit : finding.name);
  const std::string failure = Cat(subject, " fails its ", fault, " check");
  if (std::ranges::count(term.accept(), fault) + std::ranges::count(term.accept(), check.name()) >
      0) {
    check.set_accepted(true);
    return result.add_cautions(Cat(failure, ", which its `accept` allows", found));
  }
  check.set_failed(true);
  result.add_problems(
      Cat(failure, found, " If this is understood, give the term accept = [\"", fault, "\"]."));
}

template <typename Result>
absl::Status CheckInto(const Model& model, std::span<const double> best, Draws draws,
                       const Execution& execution, Result& result) {
  std::vector<std::vector<Finding>> findings;
  size_t tries = 0;
  for (size_t term = 0; term < model.term_count(); ++term) {
    ASSIGN_OR_RETURN(findings.emplace_back(), FindingsOf(model, term, best, draws, execution));
    if (std::ranges::any_of(findings.back(), &Finding::checked)) ++tries;
  }
  for (size_t term = 0; term < model.term_count(); ++term) {
    for (const Finding& finding : findings[term])
      RecordFinding(model.spec().terms(term), finding, tries, result);
  }
  if (!model.has_bank() || draws.empty()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const AuditResult found, AuditBank(model, draws, /*seed=*/0, execution));
  *result.mutable_audit() = found.audit;
  for (size_t i = 0; i < found.noise.size(); ++i) {
    result.mutable_parameters(i)->set_bank_noise(found.noise[i]);
    result.mutable_parameters(i)->set_bank_drift(found.drift[i]);
  }
  if (!found.audit.ok()) result.add_problems(found.problem);

  return absl::OkStatus();
}

}  // namespace

absl::Status CheckModel(const Model& model, std::span<const double> best, Draws draws,
                        const Execution& execution, v1::FitSummary& result) {
  RETURN_IF_ERROR(CheckInto(model, best, draws, execution, result));
  if (result.has_audit()) {
    result.set_bank_noise(result.audit().noise());
    result.set_bank_drift(result.audit().drift());
  }
  return absl::OkStatus();
}

absl::Status CheckModel(const Model& model, std::span<const double> best, Draws draws,
                        const Execution& execution, v1::Optimum& result) {
  return CheckInto(model, best, draws, execution, result);
}

}  // namespace steelyard
