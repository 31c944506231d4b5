#include "core/analysis/compare/compare.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/analysis/compare/pointwise.h"
#include "core/analysis/compare/psis.h"
#include "core/analysis/profile/bounded_fit.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "core/infer/diagnostics/diagnostics.h"

namespace steelyard {
namespace {

// With fewer draws, the tail of the importance weights is too short to judge.
constexpr size_t kFewestLooDraws = 100;
// The search for the best chi-square takes kPeakStarts groups of kDrawsOfAPeakStart draws, and
// maximises the likelihood from the best draw of each group.
constexpr size_t kPeakStarts = 8;
constexpr size_t kDrawsOfAPeakStart = 25;
// Maximising needs a dense Hessian, so with more parameters than this the best draw is used as is.
constexpr size_t kMostMaximizedSize = 1000;

// The standard error of the sum of these values, taken as independent samples.
double ErrorOfSum(std::span<const double> values) {
  const double mean = std::reduce(values.begin(), values.end()) / values.size();
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares);
}

// Whether two tables share a column, and have the same cells in every column that they share.
bool AgreeInSharedColumns(const KeptRows& a, const KeptRows& b) {
  if (a.indices.size() != b.indices.size()) return false;
  bool shared = false;
  for (const Column& column : a.table->columns) {
    const Column* other = b.table->Find(column.name);
    if (other == nullptr) continue;
    shared = true;
    for (size_t i = 0; i < a.indices.size(); ++i) {
      const double x = column.numbers[a.indices[i]];
      const double y = other->numbers[b.indices[i]];
      if (x == y) continue;
      if (!std::isnan(x) || !std::isnan(y)) return false;
      if (column.has_text() && other->has_text() &&
          column.Cell(a.indices[i]) != other->Cell(b.indices[i]))
        return false;
    }
  }
  return shared;
}

// Computes the scores that depend on one fit alone.
class Scorer {
 public:
  Scorer(const FitToCompare& fit, const Execution& execution)
      : fit_(fit),
        model_(*fit.model),
        execution_(execution),
        observations_(model_, fit.draws.front(), execution) {}

  const Observations& observations() const { return observations_; }
  // Has an entry for each observation, or none if the fit has no leave-one-out score.
  const std::vector<LeftOut>& left_out() const { return left_out_; }

  absl::Status Score(v1::ComparedFit& result, v1::Comparison& comparison) {
    const std::string name = Quoted(fit_.name);
    result.set_name(fit_.name);
    result.set_ok(fit_.summary.ok());
    result.set_free_parameters(model_.parameters().size());
    for (const std::string& problem : fit_.summary.problems())
      comparison.add_problems(Cat("The fit ", name, " failed its checks. ", problem));
    for (const std::string& caution : fit_.summary.cautions())
      comparison.add_cautions(Cat("In the fit ", name, ": ", caution));
    if (fit_.summary.has_log_evidence()) {
      result.set_log_evidence(fit_.summary.log_evidence());
      result.set_log_evidence_error(fit_.summary.log_evidence_error());
    } else {
      comparison.add_cautions(
          Cat("The fit ", name, " has no evidence. ", fit_.summary.no_evidence_reason()));
    }
    const double efficiency = DescribeParameters(result);
    if (std::ranges::any_of(model_.info().parameters(), &v1::ParameterInfo::unsaved)) {
      result.set_chi2(kNaN);
      comparison.add_cautions(Cat("The fit ", name, " has no best chi-square or leave-one-out ",
                                  "score, which need the parameters with save = false."));
      return absl::OkStatus();
    }
    if (!FindPeak(result)) {
      comparison.add_cautions(Cat("The peak of the likelihood of ", name, " was not reached, so ",
                                  "its best chi-square is only an upper limit."));
    }
    RETURN_IF_ERROR(execution_.status());
    return CrossValidate(efficiency, result, comparison);
  }

  // For each observation, its place among the other fit's. Nothing if their data differ. The
  // terms that read the data may have other names.
  std::optional<std::vector<size_t>> PlacesIn(const Scorer& other) const {
    const std::vector<Observations::OfTerm>& theirs = other.observations_.terms();
    if (theirs.size() != observations_.terms().size() || Constraints() != other.Constraints())
      return std::nullopt;
    std::vector<bool> taken(theirs.size());
    std::vector<size_t> places;
    for (const Observations::OfTerm& own : observations_.terms()) {
      size_t k = 0;
      size_t first = 0;
      for (; k < theirs.size(); first += theirs[k++].count) {
        if (!taken[k] && own.count == theirs[k].count &&
            model_.weight(own.term) == other.model_.weight(theirs[k].term) &&
            AgreeInSharedColumns(DataOf(own), other.DataOf(theirs[k])))
          break;
      }
      if (k == theirs.size()) return std::nullopt;
      taken[k] = true;
      for (size_t i = 0; i < own.count; ++i) places.push_back(first + i);
    }
    return places;
  }

  // The names of the columns whose density its terms give. None unless every term can tell.
  absl::StatusOr<std::set<std::string>> MeasuredNames() const {
    std::set<std::string> names;
    for (const Observations::OfTerm& of : observations_.terms()) {
      ASSIGN_OR_RETURN(const auto columns,
                       model_.term(of.term).MeasuredColumns(fit_.draws.front()));
      if (columns.empty()) return std::set<std::string>();
      const KeptRows data = DataOf(of);
      for (const size_t column : columns) names.insert(Quoted(data.table->columns[column].name));
    }
    return names;
  }

 private:
  // The terms without data, whose measurements are written in their formulas.
  std::set<std::string> Constraints() const {
    std::set<std::string> terms;
    for (size_t i = 0; i < model_.term_count(); ++i) {
      if (model_.weight(i) > 0 && model_.term_tables(i).data.empty())
        terms.insert(model_.spec().terms(i).SerializeAsString());
    }
    return terms;
  }

  KeptRows DataOf(const Observations::OfTerm& of) const {
    return model_.KeptRowsOf(model_.term_tables(of.term).data);
  }

  // Returns the draws' mean efficiency.
  double DescribeParameters(v1::ComparedFit& result) const {
    const size_t count = fit_.draws.size();
    const Diagnostician diagnostician({fit_.chains, count / fit_.chains});
    double efficiency = 0;
    std::vector<double> values(count);
    for (size_t i = 0; i < model_.parameters().size(); ++i) {
      if (model_.info().parameters(i).unsaved()) continue;
      for (size_t draw = 0; draw < count; ++draw) values[draw] = fit_.draws[draw][i];
      const Diagnostics found = diagnostician.Diagnose(values);
      v1::ComparedParameter& parameter = *result.add_parameters();
      parameter.set_name(model_.info().parameters(i).name());
      parameter.set_label(model_.info().parameters(i).label());
      parameter.set_mean(found.mean);
      parameter.set_sd(found.sd);
      efficiency += std::pow(found.sd / found.mcse_mean, 2) / count / model_.parameters().size();
    }
    return efficiency > 0 ? efficiency : 1;
  }

  bool FindPeak(v1::ComparedFit& result) const {
    const size_t size = model_.parameters().size();
    const std::vector<uint32_t> picks =
        SpreadEvenly(fit_.draws.size(), kPeakStarts * kDrawsOfAPeakStart);
    std::vector<double> scales;
    for (const v1::ComparedParameter& parameter : result.parameters())
      scales.push_back(parameter.sd());
    const BoundedFit fit(model_, nullptr, execution_);
    std::vector<Solution> peaks(DivideUp(picks.size(), kDrawsOfAPeakStart));
    execution_.For(peaks.size(), [&](size_t group) {
      const std::vector<double>* start = nullptr;
      for (size_t k = group; k < picks.size(); k += peaks.size()) {
        const double value = model_.LogLikelihood(fit_.draws[picks[k]], {}, execution_);
        if (value <= peaks[group].value) continue;
        peaks[group] = {.value = value, .converged = size == 0};
        start = &fit_.draws[picks[k]];
      }
      if (start != nullptr && size > 0 && size <= kMostMaximizedSize)
        peaks[group] = fit.Maximize(fit.At(*start, scales));
    });
    const Solution& best = *std::ranges::max_element(peaks, {}, &Solution::value);
    result.set_chi2(-2 * best.value);
    return best.converged;
  }

  absl::Status CrossValidate(double efficiency, v1::ComparedFit& result,
                             v1::Comparison& comparison) {
    const size_t size = observations_.size();
    if (size == 0) return absl::OkStatus();
    std::vector<std::vector<double>> draws;
    for (const size_t i : SpreadEvenly(fit_.draws.size(), kMostPointwiseValues / size))
      draws.push_back(fit_.draws[i]);
    if (draws.size() < kFewestLooDraws) {
      comparison.add_cautions(Cat("The fit ", Quoted(fit_.name), " has no leave-one-out score. ",
                                  "That needs ", kFewestLooDraws, " draws, and at most ",
                                  kMostPointwiseValues / kFewestLooDraws, " observations."));
      return absl::OkStatus();
    }
    if (draws.size() < fit_.draws.size())
      efficiency = std::min(efficiency * fit_.draws.size() / draws.size(), 1.0);
    ASSIGN_OR_RETURN(const std::vector<double> values,
                     observations_.LogLikelihoods(draws, execution_));
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
      return BadInput("the likelihood vanishes at some draws: are they from this model?");
    left_out_.resize(size);
    execution_.For(size, [&](size_t i) {
      std::vector<double> of_one(draws.size());
      for (size_t draw = 0; draw < draws.size(); ++draw) of_one[draw] = values[draw * size + i];
      left_out_[i] = LeaveOut(of_one, efficiency);
    });

    v1::LeaveOneOut& loo = *result.mutable_loo();
    loo.set_observations(size);
    loo.set_draws(draws.size());
    loo.set_pareto_k_limit(ParetoLimit(draws.size()));
    loo.set_largest_pareto_k(std::ranges::max(left_out_, {}, &LeftOut::pareto_k).pareto_k);
    std::vector<double> elpds;
    for (const LeftOut& one : left_out_) {
      elpds.push_back(one.elpd);
      loo.set_elpd(loo.elpd() + one.elpd);
      loo.set_p_loo(loo.p_loo() + one.log_predictive - one.elpd);
      if (one.pareto_k > loo.pareto_k_limit()) loo.set_unreliable(loo.unreliable() + 1);
    }
    loo.set_elpd_error(ErrorOfSum(elpds));
    if (loo.unreliable() > 0) {
      comparison.add_cautions(absl::StrFormat(
          "The leave-one-out score of %s cannot be trusted: %d of its %d observations have a "
          "Pareto k above %.2f, so each sways the fit too much to be left out by reweighting.",
          Quoted(fit_.name), loo.unreliable(), size, loo.pareto_k_limit()));
    }
    return execution_.status();
  }

  const FitToCompare& fit_;
  const Model& model_;
  const Execution& execution_;
  Observations observations_;
  std::vector<LeftOut> left_out_;
};

void AddDifferences(const v1::ComparedFit& first, v1::ComparedFit& result) {
  result.set_delta_chi2(result.chi2() - first.chi2());
  if (result.has_log_evidence() && first.has_log_evidence()) {
    result.set_log_bayes_factor(result.log_evidence() - first.log_evidence());
    result.set_log_bayes_factor_error(
        std::hypot(result.log_evidence_error(), first.log_evidence_error()));
  }
}

void AddShifts(v1::Comparison& comparison) {
  std::map<std::string, const v1::ComparedParameter*> firsts;
  for (v1::ComparedFit& result : *comparison.mutable_results()) {
    for (v1::ComparedParameter& parameter : *result.mutable_parameters()) {
      const auto [first, is_new] = firsts.emplace(parameter.name(), &parameter);
      if (!is_new)
        parameter.set_shift((parameter.mean() - first->second->mean()) / first->second->sd());
    }
  }
}

Table TableOfScores(std::span<const FitToCompare> fits, std::span<const Scorer> scorers) {
  Table scores{{{"fit"}, {"term"}, {"observation"}, {"elpd"}, {"pareto_k"}}};
  const auto add_text = [](Column& column, const std::string& text) {
    column.codes.push_back(std::ranges::find(column.labels, text) - column.labels.begin());
    if (column.codes.back() == column.labels.size()) column.labels.push_back(text);
    column.numbers.push_back(kNaN);
  };
  for (size_t k = 0; k < fits.size(); ++k) {
    if (scorers[k].left_out().empty()) continue;
    auto one = scorers[k].left_out().begin();
    for (const Observations::OfTerm& of : scorers[k].observations().terms()) {
      for (size_t i = 0; i < of.count; ++i, ++one) {
        add_text(scores.columns[0], fits[k].name);
        add_text(scores.columns[1], fits[k].model->info().terms(of.term).name());
        scores.columns[2].numbers.push_back(i);
        scores.columns[3].numbers.push_back(one->elpd);
        scores.columns[4].numbers.push_back(one->pareto_k);
      }
    }
  }
  return scores;
}

}  // namespace

absl::Status CheckComparedCount(size_t fits) {
  if (fits >= 2 && fits <= kMostComparedFits) return absl::OkStatus();
  return BadInput("a comparison takes 2 to ", kMostComparedFits, " fits, not ", fits);
}

absl::StatusOr<ComparisonResult> Compare(std::span<const FitToCompare> fits,
                                         const Execution& execution) {
  RETURN_IF_ERROR(CheckComparedCount(fits.size()));
  ComparisonResult found;
  v1::Comparison& comparison = found.comparison;
  std::vector<Scorer> scorers;
  scorers.reserve(fits.size());
  for (const FitToCompare& fit : fits) {
    if (fit.draws.empty() || fit.draws.size() % fit.chains != 0)
      return BadInput("the fit ", Quoted(fit.name), " needs draws, equally many in each chain");
    Scorer& scorer = scorers.emplace_back(fit, execution);
    v1::ComparedFit& result = *comparison.add_results();
    RETURN_IF_ERROR(At(fit.name, scorer.Score(result, comparison)));
    if (scorers.size() == 1) continue;
    const std::optional<std::vector<size_t>> places = scorer.PlacesIn(scorers.front());
    if (!places) {
      comparison.add_cautions(
          Cat("The fits ", Quoted(fits[0].name), " and ", Quoted(fit.name),
              " are of different data, so only their parameters are compared."));
      continue;
    }
    ASSIGN_OR_RETURN(const std::set<std::string> first, scorers.front().MeasuredNames());
    ASSIGN_OR_RETURN(const std::set<std::string> own, scorer.MeasuredNames());
    // A residual may hold explaining columns too, so one set may lie within the other.
    if (!std::ranges::includes(first, own) && !std::ranges::includes(own, first)) {
      comparison.add_cautions(Cat("The fit ", Quoted(fits[0].name), " gives the density of ",
                                  absl::StrJoin(first, ", "), ", and ", Quoted(fit.name),
                                  " that of ", absl::StrJoin(own, ", "),
                                  ". Their differences mean nothing unless those are the same "
                                  "measurements, in the same units."));
    }
    AddDifferences(comparison.results(0), result);
    if (!result.has_loo() || !comparison.results(0).has_loo()) continue;
    std::vector<double> gains;
    gains.reserve(places->size());
    for (size_t i = 0; i < places->size(); ++i)
      gains.push_back(scorer.left_out()[i].elpd - scorers.front().left_out()[(*places)[i]].elpd);
    result.set_delta_elpd(result.loo().elpd() - comparison.results(0).loo().elpd());
    result.set_delta_elpd_error(ErrorOfSum(gains));
  }
  AddShifts(comparison);
  comparison.set_ok(std::ranges::all_of(comparison.results(), &v1::ComparedFit::ok));
  found.scores = TableOfScores(fits, scorers);
  return found;
}

}  // namespace steelyard
