#include "core/analysis/emulator/probes.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include <array>
#include <memory>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/formula/graph/curve.h"
#include "core/formula/graph/routine.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

// Of each formula. So many span a smooth function of a column or two.
constexpr size_t kProbedRows = 16;
// Bounds the time and the memory of choosing among them.
constexpr size_t kMostProbes = 320;

// A curve's node integrates again for each of its derivatives, and a routine's gives them together.
class CurveRoutine final : public Routine {
 public:
  explicit CurveRoutine(const Curve& curve) : curve_(curve) {}

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    std::array<double, 1 + Curve::kMostArguments> storage{};
    const std::span<double> values = std::span(storage).first(arguments.size());
    for (size_t row = 0; row < count; ++row) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = arguments[i][row];
      Curve::Outputs sampled{};
      curve_.Sample(values.first(1), values.subspan(1), true, {&sampled, 1});
      for (size_t i = 0; i <= values.size(); ++i) {
        if (outputs[i] != nullptr) outputs[i][row] = sampled[i];
      }
    }
  }

 private:
  const Curve& curve_;
};

class ProbeCollector {
 public:
  explicit ProbeCollector(const Parameters& parameters) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      probes_.nodes.push_back(graph_.Leaf(Op::kParameter, i));
      linear_.insert(probes_.nodes.back());
    }
    for (size_t i = 0; i < parameters.size(); ++i) {
      const NodeId x = probes_.nodes[i];
      Offer(graph_.Multiply(x, x));
      for (const double bound : {parameters.min(i), parameters.max(i)}) {
        if (!std::isfinite(bound)) continue;
        const NodeId gap = graph_.Apply(Op::kAbs, {graph_.Subtract(x, graph_.Constant(bound))});
        Offer(graph_.Apply(Op::kLog, {gap}));
      }
    }
  }

  // Copies the formulas, with the row's cells in place of their columns.
  void AddRow(const Staging& staging, size_t row) {
    absl::flat_hash_map<NodeId, NodeId> copies;
    for (size_t i = 0; i < staging.stored.size(); ++i)
      copies[staging.stored[i]] = graph_.Constant(staging.column(i)[row]);
    for (const NodeId id : staging.graph.Needs(staging.versions.front().outputs, staging.stored)) {
      Node node = staging.graph[id];
      const auto is_copied = [&](NodeId argument) { return copies.contains(argument); };
      if (copies.contains(id) || !std::ranges::all_of(node.arguments, is_copied)) continue;
      for (NodeId& argument : node.arguments) argument = copies[argument];
      if (const std::optional<NodeId> copy = Copy(std::move(node))) Offer(copies[id] = *copy);
    }
  }

  Probes Take() { return std::move(probes_); }

 private:
  // Nothing if the node has no value at a single row.
  std::optional<NodeId> Copy(Node node) {
    if (node.op == Op::kSum) {
      const Sum sum = TermsOf(node);
      NodeId total = sum.offset;
      for (const auto& [scale, a, b] : sum.products) {
        const NodeId term = Noted(graph_.Multiply(Noted(graph_.Multiply(scale, a)), b));
        total = Noted(graph_.Add(total, term));
      }
      return total;
    }
    if (node.op == Op::kInput || node.op == Op::kGathered) return std::nullopt;
    if (node.op == Op::kCurve && node.index == 0) {
      std::shared_ptr<const Routine>& routine = routines_[node.curve];
      if (routine == nullptr) routine = std::make_shared<CurveRoutine>(*node.curve);
      node = {.op = Op::kRoutine, .arguments = node.arguments, .routine = routine};
    }
    return Noted(graph_.Insert(std::move(node)));
  }

  // Keeps track of what is linear in the parameters, which would add nothing to them.
  NodeId Noted(NodeId id) {
    const Node& node = graph_[id];
    const auto varies = [&](NodeId argument) { return graph_[argument].varies_by_point(); };
    const auto is_linear = [&](NodeId argument) {
      return !varies(argument) || linear_.contains(argument);
    };
    const bool keeps_lines =
        node.op == Op::kAdd || node.op == Op::kSubtract || node.op == Op::kNegate ||
        (node.op == Op::kMultiply && !std::ranges::all_of(node.arguments, varies)) ||
        (node.op == Op::kDivide && !varies(node.arguments[1]));
    if (keeps_lines && std::ranges::all_of(node.arguments, is_linear)) linear_.insert(id);
    return id;
  }

  void Offer(NodeId id) {
    std::vector<NodeId>& nodes = probes_.nodes;
    if (graph_[id].varies_by_point() && !linear_.contains(id) && nodes.size() < kMostProbes &&
        std::ranges::count(nodes, id) == 0) {
      nodes.push_back(id);
    }
  }

  Probes probes_;
  Graph& graph_ = probes_.graph;
  absl::flat_hash_set<NodeId> linear_;
  absl::flat_hash_map<const Curve*, std::shared_ptr<const Routine>> routines_;
};

}  // namespace

Probes ProbesOf(const Model& model) {
  ProbeCollector collector(model.parameters());
  for (size_t k = 1; k <= kProbedRows; ++k) {
    // Steps of the golden ratio spread evenly through a table, however few are taken.
    const double place = std::fmod(k * std::numbers::phi, 1);
    for (size_t term = 0; term < model.term_count(); ++term) {
      for (const RowFunction* function : model.term(term).row_functions()) {
        if (function->rows() > 0) collector.AddRow(function->staging(), place * function->rows());
      }
    }
  }
  return collector.Take();
}

}  // namespace steelyard
