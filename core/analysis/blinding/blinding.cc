#include "core/analysis/blinding/blinding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/ids/sha256.h"
#include "core/model/blind.h"

namespace steelyard {
namespace {

bool IsInWord(char letter) {
  return absl::ascii_isalnum(letter) || letter == '_' || static_cast<unsigned char>(letter) > 127;
}

// Names, numbers, whole members such as `[2]`, and the single marks between them.
std::vector<std::string_view> TokensOf(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t end = 1; !text.empty(); text.remove_prefix(end), end = 1) {
    const auto digit_at = [&](size_t i) { return i < text.size() && absl::ascii_isdigit(text[i]); };
    if (digit_at(0) || ((text[0] == '-' || text[0] == '+') && digit_at(1))) {
      while (digit_at(end) || (end < text.size() && std::strchr(".e+-", text[end]) != nullptr &&
                               (digit_at(end + 1) || (text[end] == 'e' && digit_at(end + 2)))))
        ++end;
    } else if (IsInWord(text[0])) {
      while (end < text.size() && IsInWord(text[end])) ++end;
    } else if (text[0] == '[' && !tokens.empty() && IsInWord(tokens.back().back())) {
      end = std::min(text.find(']'), text.size() - 1) + 1;
    }
    tokens.push_back(text.substr(0, end));
  }
  return tokens;
}

// The edge at which the likelihood vanishes on a grid would show a bound, and so the offset. If any
// value vanishes, all those beyond 5 sd are made to vanish too, which hides a distant edge.
template <typename Values, typename FallOf>
void BlurEdges(Values& values, double vanishing, FallOf fall_of) {
  // This is -2 Delta log L at 5 sd.
  constexpr double kLargestFall = 25;
  if (std::ranges::count(values, vanishing) == 0) return;
  for (double& value : values) value = fall_of(value) > kLargestFall ? vanishing : value;
}

}  // namespace

Blinding::Blinding(const v1::ModelSpec& spec, const v1::ModelInfo& info) {
  if (!spec.has_blind()) return;
  for (const v1::ParameterInfo& parameter : info.parameters()) {
    if (in_order_.emplace_back(OffsetOf(spec.blind(), parameter)) == 0) continue;
    secrets_[parameter.name()] = {in_order_.back(), parameter.min(), parameter.max()};
    hidden_names_.insert(parameter.name().substr(0, parameter.name().find('[')));
  }
  derived_.insert(info.blinded_derived().begin(), info.blinded_derived().end());
  hidden_names_.insert(derived_.begin(), derived_.end());
  hides_ = !secrets_.empty() && !spec.blind().lifted();
  Sha256 hash;
  for (const auto& [name, secret] : secrets_)
    hash.Text(name).Integer(std::bit_cast<uint64_t>(secret.offset));
  for (const unsigned char byte : hash.Digest().substr(0, 4))
    fingerprint_ = 256 * fingerprint_ + byte;
}

Blinding Blinding::OfMocks(const v1::ModelSpec& spec) {
  v1::ModelInfo info;
  for (const std::string& name : spec.blind().parameters()) {
    v1::ParameterInfo& parameter = *info.add_parameters();
    parameter.set_name(name.substr(0, name.find('[')));
    parameter.set_blind_scale(1);
  }
  MarkBlindedDerived(spec, info);
  return {spec, info};
}

double Blinding::Offset(const std::string& name) const {
  const auto found = secrets_.find(name);
  return found == secrets_.end() ? 0 : found->second.offset;
}

void Blinding::Reveal(Values& values) const {
  for (auto& [name, value] : values) value -= Offset(name);
}

void Blinding::Reveal(Axes& axes) const {
  for (v1::ScanAxis& axis : axes) {
    axis.set_min(axis.min() - Offset(axis.parameter()));
    axis.set_max(axis.max() - Offset(axis.parameter()));
  }
}

absl::Status Blinding::Reveal(const Table& draws, std::span<std::vector<double>> points) const {
  const Column* mark = draws.Find(kBlindedColumn);
  if (mark == nullptr) return absl::OkStatus();
  if (secrets_.empty() ||
      std::cmp_less(std::ranges::count(mark->numbers, fingerprint_), draws.rows())) {
    return BadInput("the draws are blinded, and not as this model is: use the model that they ",
                    "were fitted with, or unblind them");
  }
  for (std::vector<double>& point : points) {
    for (size_t i = 0; i < point.size(); ++i) point[i] -= in_order_[i];
  }
  return absl::OkStatus();
}

std::string Blinding::Masked(std::string_view sentence) const {
  if (!hides_) return std::string(sentence);
  std::string masked;
  bool secret = false;
  for (const std::string_view token : TokensOf(sentence)) {
    secret |= hidden_names_.contains(token);
    const bool number =
        absl::ascii_isdigit(token[token.size() > 1 && std::strchr("+-", token[0]) != nullptr]);
    masked += number ? "#" : token;
  }
  return secret ? masked : std::string(sentence);
}

absl::Status Blinding::Hide(const absl::Status& status) const {
  if (status.ok() || !hides_) return status;
  return {status.code(), Masked(std::string(status.message()))};
}

double Blinding::Shown(const std::string& name, double value) const {
  const auto found = secrets_.find(name);
  if (found == secrets_.end()) return value;
  const auto& [offset, min, max] = found->second;
  // An optimum on a bound may lie a rounding error inside it.
  const double near = 1e-9 * std::abs(offset);
  return std::abs(value - min) < near || std::abs(value - max) < near ? kNaN : value + offset;
}

void Blinding::HideValues(Values& values) const {
  for (auto& [name, value] : values) value = Shown(name, value);
}

template <typename Result>
void Blinding::HideSentences(Result& result) const {
  for (std::string& problem : *result.mutable_problems()) problem = Masked(problem);
  for (std::string& caution : *result.mutable_cautions()) caution = Masked(caution);
  for (v1::TermCheck& check : *result.mutable_checks()) {
    check.set_detail(Masked(check.detail()));
    check.set_not_checked(Masked(check.not_checked()));
  }
  result.add_cautions(Cat("This result is blinded. It shifts or leaves out ",
                          absl::StrJoin(hidden_names_, ", "),
                          ", and writes # for numbers that concern them."));
}

void Blinding::Hide(v1::ModelInfo& info) const {
  for (v1::ParameterInfo& parameter : *info.mutable_parameters()) {
    if (ShownOffset(parameter.name()) == 0) continue;
    parameter.clear_truth();
    parameter.clear_start();
    parameter.set_prior("blinded");
    parameter.set_min(-kInfinity);
    parameter.set_max(kInfinity);
    parameter.set_periodic(false);
  }
  auto& derived = *info.mutable_derived();
  derived.erase(std::remove_if(derived.begin(), derived.end(),
                               [&](const std::string& name) { return IsDropped(name); }),
                derived.end());
}

void Blinding::Hide(v1::Optimum& optimum) const {
  if (!hides_) return;
  HideSentences(optimum);
  for (v1::Mode& mode : *optimum.mutable_modes()) HideValues(*mode.mutable_place());
  for (v1::Estimate& estimate : *optimum.mutable_parameters())
    estimate.set_value(Shown(estimate.name(), estimate.value()));
}

void Blinding::Hide(v1::Run& run) const {
  if (!hides_) return;
  run.set_error(Masked(run.error()));
  const std::vector<std::string> columns(run.columns().begin(), run.columns().end());
  run.clear_columns();
  for (const std::string& name : columns) {
    if (!IsDropped(name)) run.add_columns(name);
    if (run.columns_size() == 1) run.add_columns(std::string(kBlindedColumn));
  }
  if (!run.has_summary()) return;
  v1::FitSummary& summary = *run.mutable_summary();
  HideSentences(summary);
  summary.set_no_evidence_reason(Masked(summary.no_evidence_reason()));
  for (v1::Mode& mode : *summary.mutable_modes()) HideValues(*mode.mutable_place());
  auto& rows = *summary.mutable_parameters();
  rows.erase(std::remove_if(rows.begin(), rows.end(),
                            [&](const v1::ParameterSummary& row) { return IsDropped(row.name()); }),
             rows.end());
  for (v1::ParameterSummary& row : rows) {
    const double offset = Offset(row.name());
    if (offset == 0) continue;
    row.clear_truth();
    row.set_mean(row.mean() + offset);
    row.set_median(row.median() + offset);
    row.set_q05(row.q05() + offset);
    row.set_q95(row.q95() + offset);
    row.set_hdi_low(row.hdi_low() + offset);
    row.set_hdi_high(row.hdi_high() + offset);
  }
}

std::vector<double> Blinding::HideRows(const v1::Run& run, std::span<const double> rows) const {
  if (!hides_) return {rows.begin(), rows.end()};
  const size_t width = run.columns_size();
  std::vector<std::pair<size_t, double>> kept;
  for (size_t i = 1; i < width; ++i) {
    if (!IsDropped(run.columns(i))) kept.emplace_back(i, Offset(run.columns(i)));
  }
  std::vector<double> shown;
  shown.reserve(rows.size() / width * (kept.size() + 2));
  for (; rows.size() >= width; rows = rows.subspan(width)) {
    shown.insert(shown.end(), {rows[0], fingerprint_});
    for (const auto& [i, offset] : kept) shown.push_back(rows[i] + offset);
  }
  return shown;
}

void Blinding::Hide(v1::ScanGrid& grid, const Axes& asked) const {
  if (!hides_) return;
  *grid.mutable_axes() = asked;
  const double best = std::ranges::max(grid.log_likelihood());
  BlurEdges(*grid.mutable_log_likelihood(), -kInfinity,
            [&](double value) { return 2 * (best - value); });
}

void Blinding::Hide(ProfileResult& result, const Axes& asked) const {
  if (!hides_) return;
  v1::Profile& profile = result.profile;
  HideSentences(profile);
  HideValues(*profile.mutable_best());
  *profile.mutable_axes() = asked;
  for (v1::ProfileInterval& interval : *profile.mutable_intervals()) {
    interval.set_low(Shown(interval.parameter(), interval.low()));
    interval.set_high(Shown(interval.parameter(), interval.high()));
  }
  BlurEdges(*profile.mutable_delta_chi2(), kInfinity, std::identity());
  // The other parameters' paths can run along their bounds, so the blinded ones are left out.
  std::vector<Column>& columns = result.path.columns;
  const auto others = columns.begin() + asked.size() + 1;
  columns.erase(std::remove_if(others, columns.end(),
                               [&](const Column& column) { return Offset(column.name) != 0; }),
                columns.end());
  for (int k = 0; std::cmp_less(k, columns.size()); ++k) {
    for (size_t row = 0; row < columns[k].numbers.size(); ++row) {
      double& value = columns[k].numbers[row];
      if (k < asked.size()) value += Offset(columns[k].name);
      if (k >= asked.size() && profile.delta_chi2(row) == kInfinity)
        value = k == asked.size() ? kInfinity : kNaN;
    }
  }
}

void Blinding::Hide(v1::Trial& trial) const {
  if (!hides_) return;
  trial.set_reason(Masked(trial.reason()));
  auto& estimates = *trial.mutable_parameters();
  estimates.erase(
      std::remove_if(estimates.begin(), estimates.end(),
                     [&](const v1::TrialEstimate& one) { return IsDropped(one.name()); }),
      estimates.end());
  for (v1::TrialEstimate& estimate : estimates) {
    const double offset = Offset(estimate.name().substr(0, estimate.name().find('[')));
    if (offset == 0) continue;
    const double shift = std::isnan(estimate.truth()) ? offset : -estimate.truth();
    estimate.set_mean(estimate.mean() + shift);
    estimate.set_truth(estimate.truth() + shift);
  }
}

ShownRun::ShownRun(const Blinding& blinding, const v1::Run& run, Chains chains)
    : run_(run), chains_(chains) {
  if (!blinding.hides()) return;
  for (const std::vector<double>& rows : chains) hidden_.push_back(blinding.HideRows(run, rows));
  blinding.Hide(run_);
}

absl::Status HideComparison(std::span<const FitToCompare> fits, v1::Comparison& comparison) {
  std::map<std::string, double> offsets;
  for (size_t k = 0; k < fits.size(); ++k) {
    const Blinding blinding(*fits[k].model);
    for (v1::ComparedParameter& parameter : *comparison.mutable_results(k)->mutable_parameters()) {
      const double offset = blinding.ShownOffset(parameter.name());
      parameter.set_mean(parameter.mean() + offset);
      if (offsets.emplace(parameter.name(), offset).first->second == offset) continue;
      return BadInput("the fits do not blind ", Quoted(parameter.name()), " alike, so comparing ",
                      "them would unblind it: give them the same phrase and the same prior");
    }
  }
  return absl::OkStatus();
}

}  // namespace steelyard
