#include "core/gp/semidefinite.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "core/gp/solver.h"

namespace steelyard::gp {

void SemidefiniteRoot::Factorize(std::span<const double> diagonal, ColumnSource source,
                                 double scale, const Execution& execution) {
  const size_t size = diagonal.size();
  remaining_.assign(diagonal.begin(), diagonal.end());
  columns_.clear();
  // Reserving touches no page, while growing by steps would need up to three times the memory.
  columns_.reserve(size * size);
  for (size_t rank = 0; rank < size && !execution.stopped(); ++rank) {
    const size_t pivot = std::ranges::max_element(remaining_) - remaining_.begin();
    if (!(remaining_[pivot] > kLeastPivot * scale)) return;
    columns_.resize(columns_.size() + size);
    const Eigen::Map<Eigen::MatrixXd> done(columns_.data(), size, rank);
    Eigen::Map<Eigen::VectorXd> column(columns_.data() + rank * size, size);
    source(pivot, {column.data(), size});
    column.noalias() -= done * done.row(pivot).transpose();
    const double root = std::sqrt(remaining_[pivot]);
    for (size_t i = 0; i < size; ++i) {
      // No correlation exceeds 1. Holding rounding errors to that keeps them from growing.
      const double most = std::sqrt(std::max(remaining_[i], 0.0));
      column[i] = std::clamp(column[i] / root, -most, most);
      remaining_[i] -= column[i] * column[i];
    }
    remaining_[pivot] = 0;
  }
}

void SemidefiniteRoot::AddDraw(Random& random, double multiple, std::span<double> sum) const {
  for (size_t first = 0; first < columns_.size(); first += sum.size()) {
    const double weight = multiple * random.Normal();
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * columns_[first + i];
  }
}

}  // namespace steelyard::gp
