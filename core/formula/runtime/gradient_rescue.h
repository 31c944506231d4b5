// The gradient of rows for which the backward pass gave no finite one, though their values are
// finite.
//
// It goes row by row in forward mode, with the range of a long double. So it has the slope of
// log(u) where 1 / u overflows, and that of sqrt(a x - a y) where x is y. A slope that really is
// infinite or undefined stays so.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/formula/graph/graph.h"
#include "core/formula/runtime/scalar_program.h"
#include "core/formula/runtime/staging.h"

namespace steelyard {

// Thread-safe.
class GradientRescue {
 public:
  // `graph` is that of `staging`, perhaps with more nodes. Null if the formulas are too large.
  static std::shared_ptr<const GradientRescue> Make(const Graph& graph,
                                                    std::span<const NodeId> outputs,
                                                    const Staging& staging);

  // The elements of the point that the outputs read.
  const std::vector<uint32_t>& parameters() const { return parameters_; }

  // Adds the gradient of the sum of seeds * outputs over `count` rows. `values` and `gradient` have
  // an entry for each of parameters(). `columns` are the rows of the gathers and then of the stored
  // nodes. Writes `count` adjoints of each gather, one gather after another.
  void Add(std::span<const double> values, std::span<const double* const> columns,
           std::span<const double* const> seeds, size_t count, std::span<double> gradient,
           double* adjoints) const;

 private:
  void Compile() const;

  std::vector<uint32_t> parameters_;
  // Its point is the parameters, the gathers, the stored nodes and then the seeds. Few models ever
  // need it compiled, so that waits for the first use.
  mutable Graph graph_;
  std::vector<NodeId> outputs_;
  size_t gathers_ = 0;
  size_t first_seed_ = 0;
  mutable std::once_flag compiled_;
  mutable ScalarProgram program_;
  mutable ScalarProgram::Part forward_;
  mutable ScalarProgram::Part tangents_;
  mutable std::vector<ScalarProgram::Derivative> derivatives_;
};

}  // namespace steelyard
