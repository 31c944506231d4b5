// Judging a fit's draws, and deciding how it goes on.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/analysis/checks/model_checks.h"
#include "core/analysis/checks/verdict.h"
#include "core/analysis/fit/checkpoint.h"
#include "core/analysis/fit/edges.h"
#include "core/analysis/fit/fit.h"
#include "core/analysis/fit/importance_check.h"
#include "core/analysis/fit/unsaved.h"
#include "core/analysis/results.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

// Each revision throws away the draws so far, so a fit gets few.
constexpr int kMostRevisions = 2;
// Chains that must grow by more than this are slow enough to try jumps.
constexpr double kSlowGrowth = 2.5;

// With less, too few jumps would be accepted.
constexpr double kLeastJumpEfficiency = 0.05;
// A long tail or a light mode makes an sd noisy, so chains that jump go on to this relative error,
// and until they have entered each far tail often enough to measure it to about 15%.
constexpr double kWantedSdError = 0.03, kWantedTailEntries = 40;
// An sd that is noisier than this even at the most draws may not exist at all.
constexpr double kMostSdError = 0.06;
// Chains must have moved this often into each mode with this share, for the shares to mean much.
constexpr int64_t kLeastEntries = 10;
constexpr double kLeastEstablishedShare = 0.02;

// The estimate of growth is rough, so the chains grow by a moderate factor between reviews.
int64_t DrawsWanted(int64_t draws, double growth, int64_t most) {
  const auto wanted = static_cast<size_t>(std::clamp(growth, 1.5, 3.0) * draws);
  return std::min<int64_t>(most, RoundUp(wanted, 100));
}

int64_t DiscardedBy(const v1::ChainCheckpoint& chain, const v1::FitOptions& options) {
  return std::max<int64_t>(0, chain.adapted_until() - options.warmup());
}

std::string DescribeUnmixedModes(std::string_view count) {
  return Cat("The posterior has ", count,
             " modes, and the chains moved between them too seldom to establish their shares. Draw "
             "more, keep one mode with `min`, `max` or `require`, or fit each apart and compare "
             "the evidence.");
}

// Without any chains. With `whole`, it has the unsaved parameters too.
DrawTable LayoutOfDraws(const Model& model, const v1::FitOptions& options, bool whole) {
  const v1::ModelInfo& info = model.info();
  DrawTable draws{.columns = FitColumns(model, options),
                  .derived = static_cast<size_t>(info.derived_size()),
                  .walkers = RowsPerDraw(options)};
  draws.statistics =
      draws.columns.size() - draws.derived - (info.parameters_size() - CountUnsaved(info));
  draws.columns.resize(draws.statistics);
  for (const v1::ParameterInfo& parameter : info.parameters()) {
    if (parameter.unsaved() && !whole) continue;
    if (parameter.periodic())
      draws.circles[draws.columns.size()] = {parameter.min(), parameter.max()};
    draws.columns.push_back(parameter.name());
  }
  draws.columns.insert(draws.columns.end(), info.derived().begin(), info.derived().end());
  return draws;
}

class Reviewer {
 public:
  Reviewer(const Model& model, const v1::FitOptions& options, const Execution& execution)
      : model_(model), options_(options), execution_(execution) {}

  absl::StatusOr<Review> Run(std::span<const ChainRecord> chains) {
    RETURN_IF_ERROR(Read(chains));
    if (discarded_ > 0 && held_ < discarded_ + options_.draws()) {
      return Review{.draws_wanted = discarded_ + options_.draws()};
    }
    RETURN_IF_ERROR(SummarizeAndJudge());
    const Posterior posterior(model_, Posterior::Form::kDensity, plan_.chart);
    if (planned()) {
      std::optional<Review> unfinished = ReviewCoverage(posterior);
      RETURN_IF_ERROR(execution_.status());
      if (unfinished) return *std::move(unfinished);
    } else if (GoesOn()) {
      return SampleOn();
    } else {
      summary_.set_no_evidence_reason("the run began in a release that did not search the prior");
    }
    RETURN_IF_ERROR(Finish(posterior));
    CondenseUnsavedEntries(model_.info(), summary_);
    return Review{.summary = std::move(summary_)};
  }

 private:
  absl::Status Read(std::span<const ChainRecord> chains) {
    if (chains.empty()) return absl::FailedPreconditionError("there are no chains to review");
    for (const ChainRecord& chain : chains) {
      ASSIGN_OR_RETURN(checkpoints_.emplace_back(), ParseCheckpoint(chain.checkpoint));
      discarded_ = std::max(discarded_, DiscardedBy(checkpoints_.back(), options_));
    }
    if (std::ranges::all_of(checkpoints_, &v1::ChainCheckpoint::has_plan)) {
      stored_ = checkpoints_.front().plan();
      ASSIGN_OR_RETURN(plan_, ReadPlan(checkpoints_.front(), model_.parameters().size()));
    }
    saved_ = LayoutOfDraws(model_, options_, /*whole=*/false);
    const size_t width = saved_.walkers * saved_.columns.size();
    held_ = chains.front().rows.size() / width;
    for (const ChainRecord& chain : chains) {
      if (held_ < std::max<int64_t>(discarded_, 1) || chain.rows.size() != held_ * width) {
        return absl::FailedPreconditionError("the chains do not hold equally many whole draws");
      }
      saved_.chains.push_back(std::span(chain.rows).subspan(discarded_ * width));
    }
    return absl::OkStatus();
  }

  // The summary gets an entry for every parameter, saved or not.
  absl::Status SummarizeAndJudge() {
    std::vector<UnsavedRecord> records;
    draws_ = saved_;
    if (CountUnsaved(model_.info()) > 0) {
      draws_ = LayoutOfDraws(model_, options_, /*whole=*/true);
      whole_rows_.resize(checkpoints_.size());
      for (size_t i = 0; i < checkpoints_.size(); ++i) {
        ASSIGN_OR_RETURN(records.emplace_back(),
                         UnsavedRecord::Read(checkpoints_[i], model_.info(), saved_.walkers));
        whole_rows_[i] = records[i].Join(saved_.chains[i], saved_.columns.size(), discarded_);
        draws_.chains.emplace_back(whole_rows_[i]);
        if (whole_rows_[i].empty() || whole_rows_[i].size() != whole_rows_[0].size())
          return absl::FailedPreconditionError("the chains do not hold equally many whole draws");
      }
    }
    const bool thinned = !records.empty() && records.front().thinned();
    summary_ = SummarizeDraws(thinned ? saved_ : draws_, execution_);
    RETURN_IF_ERROR(execution_.status());
    if (thinned) AddUnsavedEntries(model_.info(), records, discarded_, summary_);
    verdict_ = JudgeChains(thinned ? saved_ : draws_, summary_);
    return absl::OkStatus();
  }

  bool planned() const { return !plan_.regions.empty(); }
  bool CanGrow() const { return summary_.draws() < options_.max_draws(); }
  bool GoesOn() const { return verdict_.growth > 1 && CanGrow(); }

  Review SampleOn() const {
    return {.draws_wanted =
                discarded_ + DrawsWanted(summary_.draws(), verdict_.growth, options_.max_draws())};
  }

  // Was all of the posterior found, and sampled in the right proportions? Nothing if the fit ends.
  std::optional<Review> ReviewCoverage(const Posterior& posterior) {
    const DrawComparer comparer(posterior, plan_, draws_, summary_);

    CheckEntries(comparer);
    if (posterior.size() > kMaxDenseMetric) CheckRivals(posterior);
    const bool slow = !stored_.revision_tried() && posterior.size() <= kMostSizeForJumps &&
                      (verdict_.apart || (GoesOn() && verdict_.growth > kSlowGrowth));
    if (!plan_.jumps.empty() && verdict_.problems.empty()) AskForPrecision(posterior);
    if (GoesOn() && !slow) return SampleOn();
    const bool too_large = posterior.size() > kMaxDenseMetric && !options_.has_evidence();
    if (too_large || (!verdict_.problems.empty() && !slow)) {
      summary_.set_no_evidence_reason(
          verdict_.problems.empty()
              ? Cat("with over ", kMaxDenseMetric, " parameters it is estimated only on request")
              : "the chains failed their checks");
      ReportModes(posterior, comparer.shares());
      return std::nullopt;
    }

    const EvaluationCounts spent = ChainCounts();
    const ImportanceCheck check = CheckByImportance(
        posterior, plan_, draws_, summary_, comparer,
        {.seed = options_.seed(),
         .stream = static_cast<uint64_t>(held_),
         .chain_evaluations = spent.gradients + spent.values,
         .thorough = slow,
         .wanted_error =
             options_.has_evidence() && !slow ? std::optional(options_.evidence()) : std::nullopt},
        execution_);
    stored_.set_gradient_evaluations(stored_.gradient_evaluations() + check.counts.gradients);
    stored_.set_value_evaluations(stored_.value_evaluations() + check.counts.values);
    stored_.set_revision_tried(stored_.revision_tried() || slow);
    const Disagreement found = check.comparison.disagreement;
    // Chains that already jump from an adapted proposal lack only draws.
    const bool news = slow || (found >= Disagreement::kMeasured &&
                               (stored_.revisions() == 0 || found == Disagreement::kContradicted));
    if (news && stored_.revisions() < kMostRevisions &&
        check.integral.efficiency() > kLeastJumpEfficiency) {
      return Revise(check.proposal);
    }
    if (found >= Disagreement::kMeasured) verdict_.growth = std::max(verdict_.growth, 2.0);
    if (GoesOn()) return WithPlan(SampleOn());
    ReportDisagreement(check.comparison);
    ReportEvidence(check.integral);
    ReportModes(posterior, check.integral.reliable() && verdict_.problems.empty()
                               ? Combined(comparer.shares(), check.comparison.shares)
                               : comparer.shares());
    return std::nullopt;
  }

  void AskForPrecision(const Posterior& posterior) {
    for (const FarTail& tail : FindFarTails(posterior, draws_, summary_)) {
      // Chance may have given it only half of its share.
      if (2 * tail.share > kLeastTailShare)
        verdict_.growth = std::max(verdict_.growth, kWantedTailEntries / tail.entries);
    }
    for (const v1::ParameterSummary& entry : summary_.parameters()) {
      const double error = entry.derived() ? 0 : entry.mcse_sd() / entry.sd();
      if (summary_.draws() * std::pow(error / kMostSdError, 2) < options_.max_draws())
        verdict_.growth = std::max(verdict_.growth, std::pow(error / kWantedSdError, 2));
    }
  }

  // A large model's chains start from its rival peaks in turn. If they are fewer than those, each
  // of the rest must lie near the draws, or near a peak that a chain left for them.
  void CheckRivals(const Posterior& posterior) {
    // In sd. A peak's place is only that of a rough approximation.
    constexpr double kFarFromDraws = 8;
    std::vector<std::vector<double>> covered = {{}, posterior.Constrained(plan_.peaks.front())};
    for (size_t i = 0; i < posterior.size(); ++i)
      covered[0].push_back(summary_.parameters(i).mean());
    for (size_t k = 0; k < plan_.minor_peaks.size() && plan_.regions.count() == 1; ++k) {
      std::vector<double> rival = posterior.Constrained(plan_.minor_peaks[k].centre);
      const auto is_far = [&](const std::vector<double>& other) {
        for (size_t i = 0; i < rival.size(); ++i) {
          if (std::abs(rival[i] - other[i]) > kFarFromDraws * summary_.parameters(i).sd())
            return true;
        }
        return false;
      };
      if (k + 1 < checkpoints_.size()) {
        covered.push_back(std::move(rival));
      } else if (std::ranges::all_of(covered, is_far)) {
        return verdict_.problems.push_back(DescribeUnmixedModes("2 or more"));
      }
    }
  }

  // R-hat cannot tell if all chains keep to one mode, or if there is only one chain.
  void CheckEntries(const DrawComparer& comparer) {
    for (size_t k = 0; k < plan_.regions.count() && plan_.regions.count() > 1; ++k) {
      const double share = std::max(plan_.regions[k].weight, comparer.shares()[k].share);
      // The chains enter the heaviest mode as often as they leave it for the others.
      if (k == 0 || share < kLeastEstablishedShare || comparer.entries()[k] >= kLeastEntries)
        continue;
      verdict_.problems.push_back(DescribeUnmixedModes(Cat(plan_.regions.count())));
      if (comparer.entries()[k] > 0) verdict_.growth = std::max(verdict_.growth, 3.0);
      return;
    }
  }

  // Every chain jumps from now on, without a stand-in, and its draws so far become warm-up.
  Review Revise(const Mixture& proposal) {
    SetJumps(proposal, stored_);
    stored_.set_revisions(stored_.revisions() + 1);
    stored_.set_revision_tried(true);
    for (v1::ChainCheckpoint& checkpoint : checkpoints_) {
      checkpoint.set_adapted_until(checkpoint.iterations());
      if (checkpoint.has_nuts()) checkpoint.mutable_nuts()->clear_stand_in();
    }
    return WithPlan({.draws_wanted = held_ + options_.draws()});
  }

  Review WithPlan(Review review) {
    for (v1::ChainCheckpoint& checkpoint : checkpoints_) {
      *checkpoint.mutable_plan() = stored_;
      review.checkpoints.push_back(checkpoint.SerializeAsString());
    }
    return review;
  }

  void ReportDisagreement(const Comparison& comparison) {
    if (comparison.disagreement == Disagreement::kNone || !verdict_.problems.empty()) return;
    if (comparison.disagreement == Disagreement::kContradicted) {
      verdict_.problems.push_back(Cat(
          "An independent importance sample shows that the chains missed part of the posterior: ",
          comparison.detail, ". Draw more, or rewrite parameters that trade off along a curve."));
    } else {
      summary_.add_cautions(
          Cat("An independent importance sample suggests a tail that the chains seldom reached: ",
              comparison.detail, ". Draw more before quoting it."));
    }
  }

  void ReportEvidence(const Integral& integral) {
    const Parameters& parameters = model_.parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (parameters.has_proper_prior(i)) continue;
      return summary_.set_no_evidence_reason(
          Cat("the prior of ", summary_.parameters(i).name(),
              " is flat without bounds, so it cannot be normalised"));
    }
    if (!verdict_.problems.empty() || !stored_.problems().empty()) {
      return summary_.set_no_evidence_reason("the chains failed their checks");
    }
    if (!integral.reliable()) {
      return summary_.set_no_evidence_reason(
          absl::StrFormat("the importance weights are too uneven, with %.0f effective draws of %d "
                          "and a Pareto shape of %.2f%s",
                          integral.effective_draws, integral.draws, integral.pareto_shape,
                          options_.has_evidence() ? "" : ". The `evidence` option works harder"));
    }
    const std::optional<Parameters::Conditions>& conditions = parameters.conditions();
    summary_.set_log_evidence(integral.log_value);
    summary_.set_log_evidence_error(std::hypot(integral.error, conditions ? conditions->error : 0));
  }

  // Each share comes from whichever measures it better.
  static std::vector<ModeShare> Combined(std::vector<ModeShare> shares,
                                         std::span<const ModeShare> others) {
    double total = 0;
    for (size_t k = 0; k < shares.size(); ++k) {
      if (others[k].error < shares[k].error || shares[k].share == 0) shares[k] = others[k];
      total += shares[k].share;
    }
    for (ModeShare& mode : shares) mode.share /= total;
    return shares;
  }

  void ReportModes(const Posterior& posterior, std::span<const ModeShare> shares) {
    for (size_t k = 0; k < shares.size(); ++k) {
      v1::Mode& mode = *summary_.add_modes() =
          ModeAt(model_, posterior.Constrained(plan_.peaks[k]), shares[k].share, execution_);
      mode.set_share_error(shares[k].error);
    }
    std::ranges::stable_sort(*summary_.mutable_modes(), std::greater(), &v1::Mode::share);
  }

  EvaluationCounts ChainCounts() const {
    EvaluationCounts counts;
    for (const v1::ChainCheckpoint& chain : checkpoints_) {
      counts.gradients += chain.gradient_evaluations();
      counts.values += chain.value_evaluations();
      counts.rejected += chain.rejected_evaluations();
    }
    return counts;
  }

  void ReportEffort() {
    const EvaluationCounts counts = ChainCounts();
    summary_.set_gradient_evaluations(counts.gradients + stored_.gradient_evaluations());
    summary_.set_value_evaluations(counts.values + stored_.value_evaluations());
    summary_.set_rejected_evaluations(counts.rejected);
    summary_.set_discarded_draws(discarded_);
    if (planned()) *summary_.mutable_search() = stored_.search();
  }

  absl::Status Finish(const Posterior& posterior) {
    ReportEffort();
    RecordFixed(model_, *summary_.mutable_fixed());
    for (const std::string& problem : verdict_.problems) summary_.add_problems(problem);
    summary_.mutable_problems()->MergeFrom(stored_.problems());
    summary_.mutable_cautions()->MergeFrom(stored_.cautions());
    const auto caution = [&](std::string text) {
      if (!text.empty()) summary_.add_cautions(std::move(text));
    };
    if (options_.has_evidence() &&
        !(summary_.has_log_evidence() && summary_.log_evidence_error() <= options_.evidence())) {
      caution(Cat("The log-evidence could not be measured to ", options_.evidence(),
                  summary_.has_log_evidence() ? " within the limit of effort"
                                              : ": " + summary_.no_evidence_reason(),
                  "."));
    }
    if (summary_.rejected_evaluations() > 0)
      caution(DescribeUndefinedEdge(posterior, draws_, options_.seed(), execution_));

    std::vector<double> means, sds;
    for (size_t i = 0; i < posterior.size(); ++i) {
      const v1::ParameterInfo& parameter = model_.info().parameters(i);
      if (parameter.has_truth()) summary_.mutable_parameters(i)->set_truth(parameter.truth());
      means.push_back(summary_.parameters(i).mean());
      sds.push_back(summary_.parameters(i).sd());
    }
    if (verdict_.problems.empty()) {
      caution(DescribePressedBounds(model_, draws_, summary_, execution_));
      caution(DescribeNoisySds(summary_));
      caution(DescribeMissedTruths(model_, means, sds));
    }

    const ChainShape shape = draws_.shape();
    std::vector<std::vector<double>> points;
    for (const size_t row : SpreadEvenly(shape.size(), kCheckDraws, shape.walkers)) {
      points.emplace_back(draws_.Parameters(row).begin(), draws_.Parameters(row).end());
    }
    const std::vector<double> heights = draws_.Statistic("lp__");
    const size_t best = std::ranges::max_element(heights) - heights.begin();
    RETURN_IF_ERROR(CheckModel(model_, draws_.Parameters(best), points, execution_, summary_));
    summary_.set_ok(summary_.problems().empty());
    return execution_.status();
  }

  const Model& model_;
  const v1::FitOptions& options_;
  const Execution& execution_;
  std::vector<v1::ChainCheckpoint> checkpoints_;
  v1::FitPlan stored_;
  Plan plan_;
  // The draws of each chain, and how many of the first count as warm-up.
  int64_t held_ = 0;
  int64_t discarded_ = 0;
  // Without those: every draw of the saved columns, and the draws that have every parameter.
  DrawTable saved_;
  DrawTable draws_;
  std::vector<std::vector<double>> whole_rows_;
  v1::FitSummary summary_;
  Verdict verdict_;
};

}  // namespace

absl::StatusOr<int64_t> DiscardedDraws(const v1::FitOptions& options, std::string_view checkpoint) {
  ASSIGN_OR_RETURN(const v1::ChainCheckpoint stored, ParseCheckpoint(checkpoint));
  return DiscardedBy(stored, options);
}

absl::StatusOr<Review> ReviewFit(const Model& model, const v1::FitOptions& options,
                                 std::span<const ChainRecord> chains, const Execution& execution) {
  return Reviewer(model, options, execution).Run(chains);
}

}  // namespace steelyard
