// With X = U'^-1 k(data, targets) and z = U'^-1 r, the process at the targets has mean X'z and
// covariance k(targets, targets) - X'X. Only joint draws need more of X than a few columns.
#include <Eigen/Core>
#include <algorithm>

#include "core/gp/dense/dense_solver.h"
#include "core/gp/kernels/pairs.h"
#include "core/gp/semidefinite.h"

namespace steelyard::gp {
namespace {

using StripMap = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// Each part's process at every target, one part after another.
class DensePrediction {
 public:
  DensePrediction(const Kernel& kernel, std::span<const double> arguments, const Query& query)
      : arguments_(arguments), targets_(query.at), draws_(query.draws) {
    for (size_t component = 0; query.by_component && component < kernel.components(); ++component) {
      parts_.push_back(kernel.Component(component));
    }
    if (!query.by_component) parts_.push_back(kernel);
    result_ = Conditional(parts_.size() * targets_.rows, draws_.size());
  }

  Conditional Run(const Inputs& data, Strips u, std::span<const double> z,
                  const Execution& execution) && {
    if (!draws_.empty()) x_.resize(data.rows, result_.means.size());
    const size_t groups = DivideUp(targets_.rows, kGroupStrips * width_);
    execution.For(parts_.size() * groups, [&](size_t index) {
      SolveTargets(data, u, z, index / groups, index % groups * kGroupStrips * width_);
    });
    if (!draws_.empty()) Draw(execution);
    return std::move(result_);
  }

 private:
  void SolveTargets(const Inputs& data, Strips u, std::span<const double> z, size_t part,
                    size_t first) {
    Workspace workspace(kGroupStrips * width_ * z.size());
    const Strips group{workspace.TakeZeros(kGroupStrips * width_ * z.size()).data(), z.size(),
                       width_};
    const size_t top = u.padding * width_;
    for (size_t s = 0; s < kGroupStrips; ++s) {
      FillPairs(parts_[part], arguments_,
                {data, data.rows, targets_, static_cast<ptrdiff_t>(first + s * width_)}, false,
                group.strip(s) + top);
    }
    SolveGroup(u, z.size(), group);
    const double prior = parts_[part].AtZero(arguments_);
    const Eigen::Map<const Eigen::VectorXd> white(z.data() + u.padding, data.rows);
    for (size_t i = 0; i < std::min(kGroupStrips * width_, targets_.rows - first); ++i) {
      const auto column =
          StripMap(group.strip(i / width_) + top, data.rows, width_).col(i % width_);
      const size_t target = part * targets_.rows + first + i;
      result_.means[target] = column.dot(white);
      result_.variances[target] = std::max(prior - column.squaredNorm(), 0.0);
      if (!draws_.empty()) x_.col(target) = column;
    }
  }

  // Different parts are independent until the data tie them together.
  void CovarianceColumn(size_t target, std::span<double> out) const {
    const size_t part = target / targets_.rows;
    const size_t row = target % targets_.rows;
    Workspace workspace(targets_.rows * width_);
    double* strip = workspace.Take(targets_.rows * width_).data();
    FillPairs(parts_[part], arguments_,
              {targets_, targets_.rows, targets_, static_cast<ptrdiff_t>(row - row % width_)},
              false, strip);
    Eigen::Map<Eigen::VectorXd> column(out.data(), out.size());
    column.noalias() = -x_.transpose() * x_.col(target);
    column.segment(part * targets_.rows, targets_.rows) +=
        StripMap(strip, targets_.rows, width_).col(row % width_);
  }

  void Draw(const Execution& execution) {
    double scale = 0;
    for (const Kernel& part : parts_) scale += part.AtZero(arguments_);
    SemidefiniteRoot root;
    root.Factorize(
        result_.variances, [&](size_t target, auto column) { CovarianceColumn(target, column); },
        scale, execution);
    execution.For(draws_.size(), [&](size_t draw) {
      result_.draws[draw] = result_.means;
      root.AddDraw(draws_[draw], 1, result_.draws[draw]);
    });
  }

  size_t width_ = StripWidth();
  std::span<const double> arguments_;
  const Inputs& targets_;
  std::span<Random> draws_;
  std::vector<Kernel> parts_;
  Eigen::MatrixXd x_;
  Conditional result_{0, 0};
};

}  // namespace

double DenseSolver::ConditionBytes(size_t targets, bool with_draws) const {
  const auto count = static_cast<double>(targets);
  const double joint = with_draws ? count * (count + static_cast<double>(rows_)) : 0;
  return static_cast<double>(evaluation_bytes()) + joint * sizeof(double);
}

Conditional DenseSolver::Condition(const Operands& operands, const Query& query,
                                   const Execution& execution) const {
  Workspace workspace(WorkSize());
  const auto [u, at_zero] = FactorUnlessFrozen(operands, workspace, Worthwhile(execution));
  if (at_zero.log_value == -kInfinity) {
    Conditional undefined(query.parts(kernel_) * query.at.rows, query.draws.size());
    std::ranges::fill(undefined.means, kNaN);
    return undefined;
  }
  return DensePrediction(kernel_, operands.arguments, query)
      .Run(operands.inputs, u, Whitened(operands, u, workspace), execution);
}

}  // namespace steelyard::gp
