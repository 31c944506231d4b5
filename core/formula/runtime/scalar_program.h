// Runs the nodes that are the same in all rows.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// The program grows in parts, each of which may use what the parts before it computed.
class ScalarProgram {
 public:
  // The state of one evaluation: a value for each slot.
  using Values = absl::InlinedVector<double, 256>;
  struct Part {
    size_t begin = 0;
    size_t end = 0;
  };

  // The slot that holds the derivative by an element of the point.
  struct Derivative {
    uint32_t element;
    uint32_t slot;
  };

  // The steps for whatever `roots` need and no earlier part has. Nodes that vary by row are
  // looked through, for their arguments.
  Part Schedule(const Graph& graph, std::span<const NodeId> roots);

  // Gives a node `count` slots, which the caller fills. Returns the first.
  uint32_t Reserve(NodeId id, size_t count);

  uint32_t slot(NodeId id) const { return slots_.at(id); }
  size_t size() const { return initial_.size(); }

  void Start(std::span<const double> point, Values& values) const;
  void Run(Part part, Values& values) const;

  // Runs a part that computes derivatives, and adds `weight` times each to `gradient`. If one is
  // not finite, it runs the part again with the range of a long double: the slope of log(exp(a)) is
  // 1 even where 1 / exp(a) overflows.
  void AddDerivatives(Part part, Values& values, std::span<const Derivative> derivatives,
                      double weight, std::span<double> gradient) const;

 private:
  struct Step {
    Op op;
    uint32_t result;
    // For an operation that is not elementwise, `a` is its place in variadic_nodes_.
    uint32_t a;
    uint32_t b;
    uint32_t c;
  };

  void RunInLongDouble(Part part, Values& values) const;

  std::vector<Step> steps_;
  // With slots in place of their arguments.
  std::vector<Node> variadic_nodes_;
  std::vector<double> initial_;
  // (slot, element of the point)
  std::vector<std::pair<uint32_t, uint32_t>> parameters_;
  absl::flat_hash_map<NodeId, uint32_t> slots_;
};

// The kParameter nodes that `roots` need.
std::vector<NodeId> ParametersOf(const Graph& graph, std::span<const NodeId> roots);

}  // namespace steelyard
