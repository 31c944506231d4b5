#include "core/formula/graph/members.h"

#include <memory>
#include <utility>

#include "core/formula/graph/routine.h"
#include "core/formula/graph/substitute.h"

namespace steelyard {
namespace {

class Entries final : public Routine {
 public:
  // The last stands for any position that is not listed.
  explicit Entries(std::vector<double> values) : values_(std::move(values)) {}

  std::span<const double> table() const override { return values_; }

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    for (size_t row = 0; row < count; ++row) {
      const double position = arguments[0][row];
      const bool is_listed = position >= 0 && position < static_cast<double>(values_.size() - 1);
      outputs[0][row] = is_listed ? values_[static_cast<size_t>(position)] : values_.back();
    }
  }

 private:
  std::vector<double> values_;
};

}  // namespace

NodeId MemberAt(Graph& graph, NodeId position, size_t first, size_t count) {
  return graph.Insert({.op = Op::kMember,
                       .arguments = {position},
                       .value = static_cast<double>(count),
                       .index = static_cast<uint32_t>(first)});
}

NodeId EntryAt(Graph& graph, NodeId position, std::vector<double> values, double otherwise) {
  values.push_back(otherwise);
  return graph.Insert({.op = Op::kRoutine,
                       .arguments = {position},
                       .routine = std::make_shared<const Entries>(std::move(values))});
}

NodeId FixParameters(Graph& graph, NodeId root, std::span<const double> point) {
  return Substitute(graph, root, [&](NodeId id) -> std::optional<NodeId> {
    const Node& node = graph[id];
    if (node.op == Op::kParameter) return graph.Constant(point[node.index]);
    if (node.op != Op::kMember) return std::nullopt;
    const auto members = point.subspan(node.index, static_cast<size_t>(node.value));
    return EntryAt(graph, node.arguments[0], {members.begin(), members.end()});
  });
}

}  // namespace steelyard
