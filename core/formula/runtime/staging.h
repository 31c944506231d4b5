#pragma once

#include <map>
#include <span>
#include <vector>

#include <memory>
#include "core/base/buffer.h"
#include "core/base/status.h"
#include "core/formula/runtime/columns.h"
#include "core/formula/runtime/gather.h"
#include "core/formula/transform/fidelity.h"

namespace steelyard {

// One way to compute a RowFunction's outputs, which holds where its assumptions do.
struct Version {
  std::vector<NodeId> outputs;
  std::vector<Assumption> assumptions = {};
};

// The fused formulas, and the values of their column-only parts.
struct Staging {
  // The members of one block of the point, as the rows read them through one index.
  struct Gather {
    NodeId leaf;
    std::shared_ptr<const MemberIndex> index;
    size_t first_element;
    // Among the members' totals.
    size_t first_total;
  };
  struct Block {
    size_t first_element;
    size_t size;
  };

  static absl::StatusOr<Staging> Build(Graph graph, std::span<const NodeId> outputs,
                                       const Rows& rows, const Execution& execution,
                                       size_t most_bytes);

  const double* column(size_t index) const { return columns.data() + index * stride; }
  size_t bytes() const;

  Graph graph;
  // The quickest comes first. The last assumes nothing.
  std::vector<Version> versions = {};
  std::vector<NodeId> stored = {};
  Buffer columns = {};
  // The distinct values of each stored column in which a routine is a curve, in increasing order.
  std::map<NodeId, std::vector<double>> abscissas = {};
  size_t rows = 0;
  size_t stride = 0;
  // How many kInput nodes there are.
  size_t inputs = 0;
  std::vector<Gather> gathers = {};
  // The blocks that they read. Each member has a total, in this order.
  std::vector<Block> blocks = {};
  size_t member_totals = 0;
  size_t index_bytes = 0;
};

}  // namespace steelyard
