// Cheap functions of the parameters, through which a costly likelihood sees them.
#pragma once

#include <vector>

#include "core/formula/graph/graph.h"
#include "core/model/model.h"

namespace steelyard {

// First the parameters. Then their squares, the logs of their distances from their bounds, and each
// step of the terms' own formulas at a few rows, such as the distance to one supernova.
struct Probes {
  Graph graph = {};
  std::vector<NodeId> nodes = {};
};

Probes ProbesOf(const Model& model);

}  // namespace steelyard
