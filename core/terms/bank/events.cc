#include "core/terms/bank/events.h"

#include <algorithm>
#include <cmath>

#include "core/terms/bank/reweighting.h"

namespace steelyard {

absl::StatusOr<Levels> FindEvents(const v1::UnbinnedTerm& spec, const KeptRows& samples,
                                  const TermContext& context) {
  return FindLevels(context.key / "event", spec.event(), {{&samples}}, context.scope, "`event`",
                    context.limits.bins, context.execution);
}

absl::StatusOr<std::unique_ptr<EventSamples>> EventSamples::Make(const v1::UnbinnedTerm& spec,
                                                                 const KeptRows& samples,
                                                                 const TermContext& context) {
  if (spec.log_sample_prior().empty()) {
    return context.key.Error(
        "needs `log_sample_prior`, the prior that the samples were drawn under. If it was flat in "
        "the variables of `log_density`, write 0");
  }
  ASSIGN_OR_RETURN(Levels levels, FindEvents(spec, samples, context));
  std::vector<Group> events(levels.names.size(), {.data = 1});
  for (uint32_t i = 0; i < events.size(); ++i) events[i].cell = i;
  for (const uint32_t event : levels.of_rows[0]) ++events[event].rows;

  std::vector<Source> sources = {{&samples, levels.of_rows[0], "log_density - log_sample_prior"}};
  Graph& graph = sources[0].graph;
  ASSIGN_OR_RETURN(const NodeId log_density,
                   context.Bind(graph, "log_density", spec.reweighting().log_density(), &samples));
  ASSIGN_OR_RETURN(const NodeId log_prior,
                   context.Bind(graph, "log_sample_prior", spec.log_sample_prior(), &samples));
  RETURN_IF_ERROR(CheckDrawnFrom(graph, log_prior, samples, context.key / "log_sample_prior",
                                 "the samples were", context.execution));
  sources[0].log_weight = graph.Subtract(log_density, log_prior);

  context.info.set_data_rows(samples.indices.size());
  context.info.set_events(events.size());
  Grid grid{{{.on = spec.event(), .levels = std::move(levels.names)}}};
  ASSIGN_OR_RETURN(GroupedSum sum,
                   GroupedSum::Make(std::move(sources), std::move(grid), std::move(events),
                                    {"log_mu - log(n)"}, context));
  return std::make_unique<EventSamples>(std::move(sum));
}

// The variance of the logarithm of a mean of K weights is (sum of w^2) / (sum of w)^2 - 1 / K.
void EventSamples::AmendHealth(const GroupWeights& weights, v1::BankHealth& health) const {
  double variance = 0;
  for (size_t i = 0; i < groups().size(); ++i)
    variance += weights.spread[i] - 1.0 / groups()[i].rows;
  const auto scarcest = std::ranges::max_element(weights.spread);
  v1::SampleHealth& samples = *health.mutable_samples();
  samples.set_log_likelihood_variance(variance);
  samples.set_variance_of_samples(variance);
  samples.set_scarcest_event(grid().axes[0].levels[scarcest - weights.spread.begin()]);
  samples.set_effective_samples(1 / *scarcest);
}

std::string EventSamples::DescribeEmpty(const Group& group) const {
  return Cat("none of the ", group.rows, " samples of the event ", grid().Describe(group.cell),
             " has any weight");
}

}  // namespace steelyard
