// A log-density, taken apart into the known distributions that it is made of.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/formula/graph/members.h"
#include "core/model/term.h"

namespace steelyard {

// The columns of their table that `roots` read.
std::vector<size_t> ColumnsUnder(const Graph& graph, std::span<const NodeId> roots);

struct DensityFactors {
  // A summand that is a normalised density of x: a call such as normal_lpdf(x, mean, sd), or a
  // mixture of calls of one x, or a choice between them, or one that is cut and normalised again.
  struct Factor {
    NodeId x;
    NodeId log_density;
    // The logs of the probabilities of x or less, and of more.
    NodeId log_cdf;
    NodeId log_ccdf;
    // The text of x, for messages.
    std::string text;
    bool discrete = false;
    // For a normal, (x - mean) / sd, which keeps the far tails.
    std::optional<NodeId> score = std::nullopt;
    // An end of its support depends on parameters.
    bool moving_end = false;
    // The arguments that place the distribution, as opposed to those that widen it.
    std::vector<NodeId> locations = {};
  };

  // Whether a summand is normalised is tried on `rows` at `point`.
  static absl::StatusOr<DensityFactors> Read(const TermScope& scope, std::string_view field,
                                             const std::string& formula, const KeptRows& rows,
                                             std::span<const double> point);

  // For each row, the standard normal value that has the quantile of its x. These are independent
  // if the rows follow the factor. Steps of a discrete distribution are filled in at random.
  std::vector<double> Scores(const Factor& factor, const Rows& rows,
                             std::span<const double> point) const;

  Graph graph;
  NodeId root = 0;
  std::vector<Factor> factors;
  // The rest of the summands.
  std::vector<NodeId> others;
};

}  // namespace steelyard
