// Finds the nodes that only a costly branch of an `if` needs, so that rows which do not take the
// branch can skip them. That covers the branch's part of the gradient too.
#pragma once

#include <array>
#include <compare>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/formula/graph/graph.h"

namespace steelyard {

struct Outcome {
  NodeId test;
  bool holds;

  auto operator<=>(const Outcome&) const = default;
};

// Sorted. In a row that misses any of these outcomes, zero will do for the node's value.
using Guard = absl::InlinedVector<Outcome, 2>;

// Nodes that run together, under one guard.
struct Section {
  Guard guard;
  std::vector<NodeId> nodes;
};

// Cuts the forward and the backward pass into sections. `orders` has their nodes, each after its
// arguments, and `results` are those that are read afterwards.
std::array<std::vector<Section>, 2> SectionsOf(const Graph& graph,
                                               const std::array<std::vector<NodeId>, 2>& orders,
                                               const std::array<std::vector<NodeId>, 2>& results);

}  // namespace steelyard
