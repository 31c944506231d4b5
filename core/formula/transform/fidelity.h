// Decides how closely each node of the mixed stage must follow the formula as it is written.
//
// Regrouping moves the last digits of a value. That matters where a threshold or the edge of a
// domain reads the value, and where exact inputs cancel.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/numbers.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

// What a regrouped formula takes for granted about a value that is the same in all rows. Each is
// checked once a point.
struct Assumption {
  enum Kind : uint8_t { kZero, kNotNegative, kModerate };

  // A product of three moderate numbers neither overflows nor underflows.
  static constexpr double kLargestModerate = 0x1p340;

  static bool Holds(Kind kind, double value);

  NodeId node;
  Kind kind;
};

// What holds for every row of a value that depends on columns alone.
struct ColumnFacts {
  bool not_negative = false;
  // Its reciprocal neither overflows nor underflows.
  bool invertible = false;
  // Of its absolute values. A NaN counts as infinite.
  double largest = kInfinity;
};

struct Premises {
  std::function<ColumnFacts(NodeId)> facts_of;
  // Takes what is assumed. If it is null, nothing may be.
  std::vector<Assumption>* assumptions = nullptr;
};

// Whether the result jumps as an argument passes some value.
bool IsThreshold(Op op);

class Fidelity {
 public:
  Fidelity(const Graph& graph, std::span<const NodeId> roots, const Premises& premises);

  // Each operation must be rounded as it is written.
  bool IsLiteral(NodeId id) const { return Has(id, kLiteral); }
  // The operations must come in the order written, though a multiply-add may be fused.
  bool IsOrdered(NodeId id) const { return Has(id, kOrdered); }
  // Exact results must come out exactly, as 10^3 and log10(1000) do in the standard library.
  bool IsPrecise(NodeId id) const { return Has(id, kAtThreshold | kAtEdge); }

  // Whether the value comes of a square or a transcendental function, and so has a rounding error
  // of its own in each row. A sum with such a term loses nothing more by being regrouped.
  bool IsNoisy(NodeId id) const { return id >= noisy_.size() || noisy_[id]; }

 private:
  enum Demand : uint8_t {
    // Whether the value is negative, zero or positive must not change.
    kSign = 1,
    kOrdered = 2,
    kLiteral = 4,
    // These two come with kLiteral. A threshold reads the value, or an edge reads a sum of it.
    kAtThreshold = 8,
    kAtEdge = 16,
  };

  bool Has(NodeId id, int demands) const {
    return id < demands_.size() && (demands_[id] & demands) != 0;
  }
  bool FindsNoise(const Node& node) const;
  int DemandOn(NodeId id, size_t argument);
  bool CannotCancel(NodeId id);
  bool MayBeTakenAsNotNegative(NodeId id);
  void AssumeNotNegative(NodeId id);

  const Graph& graph_;
  const Premises& premises_;
  std::vector<uint8_t> demands_;
  std::vector<bool> noisy_;
  absl::flat_hash_map<NodeId, bool> not_negative_;
  std::vector<bool> assumed_;
};

}  // namespace steelyard
