// Reviewing a fit's draws, and the whole loop in memory.
#include "core/analysis/fit/fit.h"

#include <algorithm>
#include <utility>

#include "core/analysis/checks/model_checks.h"
#include "core/analysis/checks/verdict.h"
#include "core/analysis/summary.h"
#include "core/base/numbers.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

absl::StatusOr<DrawTable> ViewChains(const Model& model, const v1::FitOptions& options,
                                     std::span<const ChainRecord> chains) {
  DrawTable draws{.columns = FitColumns(model, options),
                  .derived = static_cast<size_t>(model.info().derived_size()),
                  .walkers = RowsPerDraw(options)};
  draws.statistics = draws.columns.size() - draws.derived - model.parameters().size();
  for (const ChainRecord& chain : chains) {
    if (chain.rows.empty() || chain.rows.size() != chains.front().rows.size() ||
        chain.rows.size() % (draws.walkers * draws.columns.size()) != 0) {
      return absl::FailedPreconditionError("the chains do not hold equally many whole draws");
    }
    draws.chains.emplace_back(chain.rows);
  }
  if (chains.empty()) return absl::FailedPreconditionError("there are no chains to review");
  return draws;
}

// The estimate of growth is rough, so the chains grow by a moderate factor between reviews.
int64_t DrawsWanted(int64_t draws, double growth, int64_t most) {
  const auto wanted = static_cast<size_t>(std::clamp(growth, 1.5, 3.0) * draws);
  return std::min<int64_t>(most, RoundUp(wanted, 100));
}

void AddModelsFacts(const Model& model, std::span<const ChainRecord> chains,
                    v1::FitSummary& summary) {
  for (const ChainRecord& chain : chains) {
    summary.set_gradient_evaluations(summary.gradient_evaluations() + chain.counts.gradients);
    summary.set_value_evaluations(summary.value_evaluations() + chain.counts.values);
    summary.set_rejected_evaluations(summary.rejected_evaluations() + chain.counts.rejected);
  }
  for (int i = 0; i < model.info().parameters_size(); ++i) {
    const v1::ParameterInfo& parameter = model.info().parameters(i);
    if (parameter.has_truth()) summary.mutable_parameters(i)->set_truth(parameter.truth());
  }
}

std::span<const double> PointOf(const DrawTable& draws, size_t row, size_t parameters) {
  const size_t per_chain = draws.shape().per_chain();
  return draws.chains[row / per_chain].subspan(
      row % per_chain * draws.columns.size() + draws.statistics, parameters);
}

std::span<const double> BestDraw(const DrawTable& draws, size_t parameters) {
  const std::vector<double> heights = draws.Statistic("lp__");
  return PointOf(draws, std::ranges::max_element(heights) - heights.begin(), parameters);
}

std::vector<std::vector<double>> DrawsToCheck(const DrawTable& draws, size_t parameters) {
  const ChainShape shape = draws.shape();
  std::vector<std::vector<double>> points;
  for (const size_t row : SpreadEvenly(shape.size(), kCheckDraws, shape.walkers)) {
    const std::span<const double> point = PointOf(draws, row, parameters);
    points.emplace_back(point.begin(), point.end());
  }
  return points;
}

absl::Status RunChain(const Model& model, const v1::FitOptions& options, int index, int64_t draws,
                      const Execution& execution, std::unique_ptr<Chain>& chain,
                      ChainRecord& record) {
  if (chain == nullptr) {
    ASSIGN_OR_RETURN(chain, Chain::Start(model, options, index, execution));
  }
  while (chain->iterations() < options.warmup() + draws) {
    RETURN_IF_ERROR(chain->Advance(execution, record.rows));
  }
  record.counts = chain->counts();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Review> ReviewFit(const Model& model, const v1::FitOptions& options,
                                 std::span<const ChainRecord> chains, const Execution& execution) {
  ASSIGN_OR_RETURN(const DrawTable draws, ViewChains(model, options, chains));
  v1::FitSummary summary = SummarizeDraws(draws, execution);
  RETURN_IF_ERROR(execution.status());
  const Verdict verdict = JudgeChains(draws, summary);
  if (verdict.growth > 1 && summary.draws() < options.max_draws()) {
    return Review{.draws_wanted =
                      DrawsWanted(summary.draws(), verdict.growth, options.max_draws())};
  }
  for (const std::string& problem : verdict.problems) summary.add_problems(problem);
  AddModelsFacts(model, chains, summary);
  const size_t size = model.parameters().size();
  RETURN_IF_ERROR(
      CheckModel(model, BestDraw(draws, size), DrawsToCheck(draws, size), execution, summary));
  summary.set_ok(summary.problems().empty());
  return Review{.summary = std::move(summary)};
}

absl::StatusOr<FitResult> Fit(const Model& model, const v1::FitOptions& asked,
                              const Execution& execution) {
  FitResult result;
  ASSIGN_OR_RETURN(result.options, ResolveFitOptions(model, asked));
  const v1::FitOptions& options = result.options;
  result.columns = FitColumns(model, options);
  result.chains.resize(options.chains());
  std::vector<std::unique_ptr<Chain>> chains(options.chains());
  std::vector<absl::Status> outcomes(options.chains());
  Review review{.draws_wanted = options.draws()};
  while (!review.summary) {
    execution.For(chains.size(), [&](size_t i) {
      outcomes[i] =
          RunChain(model, options, i, review.draws_wanted, execution, chains[i], result.chains[i]);
    });
    RETURN_IF_ERROR(execution.status());
    for (const absl::Status& outcome : outcomes) RETURN_IF_ERROR(outcome);
    ASSIGN_OR_RETURN(review, ReviewFit(model, options, result.chains, execution));
  }
  result.summary = *std::move(review.summary);
  return result;
}

}  // namespace steelyard
