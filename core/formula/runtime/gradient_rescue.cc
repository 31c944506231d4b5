#include "core/formula/runtime/gradient_rescue.h"

#include <algorithm>

#include "core/formula/transform/gradient.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

// Forward mode takes up to a node for each pair of a parameter and a node. This bounds its memory,
// and keeps the time of a tile under a second.
constexpr size_t kMostTangents = 100'000;

NodeId WrittenOut(Graph& graph, const Sum& sum) {
  NodeId result = sum.offset;
  for (const auto& [scale, a, b] : sum.products)
    result = graph.Add(result, graph.Multiply(graph.Multiply(scale, a), b));
  return result;
}

}  // namespace

std::shared_ptr<const GradientRescue> GradientRescue::Make(const Graph& graph,
                                                           std::span<const NodeId> outputs,
                                                           const Staging& staging) {
  const std::vector<NodeId>& stored = staging.stored;
  std::vector<NodeId> leaves = ParametersOf(graph, outputs);
  const std::vector<NodeId> order = graph.Needs(outputs, stored);
  if ((leaves.size() + staging.gathers.size()) * order.size() > kMostTangents) return nullptr;

  auto rescue = std::make_shared<GradientRescue>();
  Graph& own = rescue->graph_;
  for (const NodeId parameter : leaves) rescue->parameters_.push_back(graph[parameter].index);
  for (const Staging::Gather& gather : staging.gathers) leaves.push_back(gather.leaf);
  rescue->gathers_ = staging.gathers.size();
  leaves.insert(leaves.end(), stored.begin(), stored.end());
  rescue->first_seed_ = leaves.size();
  absl::flat_hash_map<NodeId, NodeId> copies;
  for (size_t i = 0; i < leaves.size(); ++i) copies[leaves[i]] = own.Leaf(Op::kParameter, i);
  for (const NodeId id : order) {
    if (copies.contains(id)) continue;
    Node node = graph[id];
    for (NodeId& argument : node.arguments) argument = copies.at(argument);
    copies[id] = node.op == Op::kSum ? WrittenOut(own, TermsOf(node)) : own.Insert(std::move(node));
  }
  for (const NodeId output : outputs) rescue->outputs_.push_back(copies.at(output));
  return rescue;
}

void GradientRescue::Compile() const {
  std::vector<NodeId> sums(parameters_.size() + gathers_, Graph::kZero);
  for (size_t i = 0; i < sums.size(); ++i) {
    // The backward pass was made from the same rules, so none is missing.
    const std::vector<NodeId> tangents =
        DifferentiateForward(graph_, outputs_, graph_.Leaf(Op::kParameter, i)).value();
    for (size_t k = 0; k < tangents.size(); ++k) {
      const NodeId seed = graph_.Leaf(Op::kParameter, first_seed_ + k);
      sums[i] = graph_.Apply(Op::kChain, {seed, tangents[k], sums[i]});
    }
  }
  forward_ = program_.Schedule(graph_, outputs_);
  tangents_ = program_.Schedule(graph_, sums);
  for (uint32_t i = 0; i < sums.size(); ++i) derivatives_.push_back({i, program_.slot(sums[i])});
}

void GradientRescue::Add(std::span<const double> values, std::span<const double* const> columns,
                         std::span<const double* const> seeds, size_t count,
                         std::span<double> gradient, double* adjoints) const {
  std::call_once(compiled_, [this] { Compile(); });
  std::vector<double> point(values.begin(), values.end());
  ScalarProgram::Values state;
  std::vector<double> of_row;
  for (size_t row = 0; row < count; ++row) {
    point.resize(values.size());
    for (const double* rows : columns) point.push_back(rows[row]);
    for (const double* rows : seeds) point.push_back(rows[row]);
    program_.Start(point, state);
    program_.Run(forward_, state);
    of_row.assign(derivatives_.size(), 0);
    program_.AddDerivatives(tangents_, state, derivatives_, 1, of_row);
    for (size_t i = 0; i < gradient.size(); ++i) gradient[i] += of_row[i];
    for (size_t i = 0; i < gathers_; ++i) adjoints[i * count + row] = of_row[gradient.size() + i];
  }
}

}  // namespace steelyard
