#include "core/model/parameters.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/numbers.h"
#include "core/formula/graph/substitute.h"
#include "core/formula/language/binder.h"
#include "core/model/row_sum.h"

namespace steelyard {

NodeId ParameterBlock::OfMember(NodeId root, size_t member, Graph& into) const {
  return CopyInto(into, graph, root, [&](NodeId id) -> std::optional<NodeId> {
    if (graph[id].op != Op::kColumn) return std::nullopt;
    return into.Constant(members.columns[graph[id].index].numbers[member]);
  });
}

absl::StatusOr<Parameters> Parameters::Compile(Bounds bounds, std::vector<ParameterBlock> blocks,
                                               const Execution& execution) {
  Parameters made;
  static_cast<Bounds&>(made) = std::move(bounds);
  made.blocks_ = std::move(blocks);
  std::vector<size_t> scalars;
  for (const ParameterBlock& block : made.blocks_) {
    made.proper_.resize(block.first + block.size, block.proper);
    made.periodic_.resize(block.first + block.size, block.periodic);
    std::vector<uint32_t> members(block.size);
    std::iota(members.begin(), members.end(), 0);
    Quantiles& quantiles = made.quantiles_.emplace_back();
    if (made.is_in_large_block(block.first)) {
      const Rows rows{&block.members, members};
      ASSIGN_OR_RETURN(made.log_priors_of_rows_.emplace_back(),
                       RowFunction::Build(block.graph, {{block.log_density}}, rows, execution));
      ASSIGN_OR_RETURN(quantiles.of_rows,
                       RowFunction::Build(block.graph, {{block.quantile}}, rows, execution));
      continue;
    }
    Graph graph;
    std::vector<NodeId> outputs;
    for (const size_t member : members) {
      scalars.push_back(block.first + member);
      outputs.push_back(block.OfMember(block.quantile, member, graph));
    }
    quantiles.of_scalars = ScalarFunction(graph, outputs);
  }
  ASSIGN_OR_RETURN(made.log_prior_, made.LogPriorOf(scalars));
  return made;
}

const ParameterBlock& Parameters::BlockOf(size_t index) const {
  return *std::prev(std::ranges::upper_bound(blocks_, index, {}, &ParameterBlock::first));
}

bool Parameters::is_in_large_block(size_t index) const {
  return BlockOf(index).size > kMostScalarMembers;
}

bool Parameters::MeetsConditions(std::span<const double> point) const {
  return !conditions_ || conditions_->hold.Evaluate(point, 1, {}) == 1;
}

double Parameters::LogPrior(std::span<const double> point, std::span<double> gradient) const {
  std::ranges::fill(gradient, 0);
  if (!Contains(point) || !MeetsConditions(point)) return -kInfinity;
  double value =
      log_prior_.Evaluate(point, 1, gradient) - (conditions_ ? conditions_->log_share : 0);
  for (const RowFunction& of_rows : log_priors_of_rows_) {
    if (std::isfinite(value)) value += SumRows(of_rows, point, 1, gradient, {});
  }
  return std::isfinite(value) ? value : -kInfinity;
}

absl::StatusOr<ScalarFunction> Parameters::LogPriorOf(std::span<const size_t> indices) const {
  Graph graph;
  NodeId sum = Graph::kZero;
  for (const size_t index : indices) {
    const ParameterBlock& block = BlockOf(index);
    sum = graph.Add(sum, block.OfMember(block.log_density, index - block.first, graph));
  }
  return ScalarFunction::WithGradient(std::move(graph), {&sum, 1});
}

void Parameters::FromUnitCube(std::span<const double> cube, std::span<double> point) const {
  if (point.data() != cube.data()) std::copy_n(cube.data(), size(), point.data());
  for (size_t k = 0; k < blocks_.size(); ++k) {
    const size_t first = blocks_[k].first;
    const std::span<double> own = point.subspan(first, blocks_[k].size);
    if (const std::optional<RowFunction>& of_rows = quantiles_[k].of_rows) {
      of_rows->Evaluate(point, {{own.data()}});
    } else {
      quantiles_[k].of_scalars.Evaluate(point, own);
    }
    for (size_t i = first; i < first + own.size(); ++i)
      point[i] = std::clamp(point[i], min(i), max(i));
  }
}

NodeId Parameters::QuantileOf(size_t index, Graph& graph) const {
  const ParameterBlock& block = BlockOf(index);
  return block.OfMember(block.quantile, index - block.first, graph);
}

size_t Parameters::bytes() const {
  size_t bytes = 0;
  for (const RowFunction& of_rows : log_priors_of_rows_) bytes += of_rows.bytes();
  for (size_t k = 0; k < blocks_.size(); ++k) {
    if (const std::optional<RowFunction>& of_rows = quantiles_[k].of_rows)
      bytes += of_rows->bytes() + blocks_[k].members.bytes();
  }
  return bytes;
}

}  // namespace steelyard
