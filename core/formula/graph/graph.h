// Formulas as a graph in which equal subformulas are one node and constants are folded.
// A node's arguments always have smaller ids than it has.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/formula/graph/operations.h"

namespace steelyard {

class Curve;
class Routine;

using NodeId = uint32_t;

// What a value depends on, which decides how often it is computed. The stages combine as bits.
enum class Stage : uint8_t {
  kConstant = 0,
  kColumn = 1,     // Once a model.
  kParameter = 2,  // Once an evaluation.
  kMixed = 3,      // For each row of each evaluation.
};

struct Node {
  Op op = Op::kConstant;
  std::vector<NodeId> arguments = {};
  double value = 0;
  uint32_t index = 0;
  const Curve* curve = nullptr;
  std::shared_ptr<const Routine> routine = nullptr;
  Stage stage = Stage::kConstant;

  bool varies_by_row() const { return stage == Stage::kColumn || stage == Stage::kMixed; }
  bool varies_by_point() const { return stage >= Stage::kParameter; }
};

class Graph {
 public:
  // The first nodes of every graph.
  static constexpr NodeId kZero = 0;
  static constexpr NodeId kOne = 1;

  // What the data must satisfy in each row that uses a call. The test reads columns alone.
  struct RowRequirement {
    NodeId call;
    NodeId test;
    // As in "kepler needs 0 <= e < 1".
    std::string words;
    // The value to show if the test fails.
    std::optional<NodeId> culprit = std::nullopt;
  };

  Graph();

  // References last until a node is added.
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  size_t size() const { return nodes_.size(); }
  std::optional<double> AsConstant(NodeId id) const;

  NodeId Constant(double value);
  // `op` is kParameter, kColumn, kCode, kDate, kInput, kVariable or kGathered.
  NodeId Leaf(Op op, size_t index);
  NodeId Apply(Op op, std::vector<NodeId> arguments);
  // Any node. Its stage is worked out here.
  NodeId Insert(Node node);

  NodeId Add(NodeId a, NodeId b) { return Apply(Op::kAdd, {a, b}); }
  NodeId Subtract(NodeId a, NodeId b) { return Apply(Op::kSubtract, {a, b}); }
  NodeId Multiply(NodeId a, NodeId b) { return Apply(Op::kMultiply, {a, b}); }
  NodeId Divide(NodeId a, NodeId b) { return Apply(Op::kDivide, {a, b}); }
  NodeId Power(NodeId base, NodeId exponent);

  // The nodes that `roots` need, in order, without looking below those in `stops`.
  std::vector<NodeId> Needs(std::span<const NodeId> roots,
                            std::span<const NodeId> stops = {}) const;

  void Require(RowRequirement requirement) { requirements_.push_back(std::move(requirement)); }
  const std::vector<RowRequirement>& requirements() const { return requirements_; }

 private:
  std::optional<NodeId> Simplify(const Node& node);

  std::vector<Node> nodes_;
  absl::flat_hash_map<std::vector<uint64_t>, NodeId> ids_;
  std::vector<RowRequirement> requirements_;
};

// The value of an elementwise, kLookup, kSearch, kCurve or kRoutine node, from those of its
// arguments.
double ValueOf(const Node& node, std::span<const double> arguments);

}  // namespace steelyard
