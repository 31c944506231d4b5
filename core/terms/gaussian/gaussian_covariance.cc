#include "core/terms/gaussian/gaussian_covariance.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/text.h"
#include "core/gp/dense/dense_solver.h"

namespace steelyard {

absl::StatusOr<FixedCovariance> FixedCovariance::Read(const std::string& name, const KeptRows& data,
                                                      const TermContext& context) {
  ASSIGN_OR_RETURN(const KeptRows* matrix, context.Load("covariance", name));
  FixedCovariance covariance(*matrix, data, context.key / "covariance");
  RETURN_IF_ERROR(covariance.CheckShape());
  RETURN_IF_ERROR(covariance.CheckEntries());
  return covariance;
}

absl::Status FixedCovariance::CheckShape() const {
  const size_t values = matrix_.table->rows();
  const auto side = static_cast<size_t>(std::llround(std::sqrt(values)));
  if (matrix_.table->columns.size() != 1 || side * side != values) {
    return key_.Error("table ", Quoted(matrix_.name),
                      " is not a square matrix: declare it as { matrix = \"FILE\" }");
  }
  if (matrix_.cut != 0) {
    return key_.Error("the matrix ", Quoted(matrix_.name),
                      " may have no `where`: it is cut with the rows of its data");
  }
  if (side == data_.table->rows()) return absl::OkStatus();
  return key_.Error("the matrix ", Quoted(matrix_.name), " is ", side, " x ", side, ", but table ",
                    Quoted(data_.name), " has ", data_.table->rows(), " rows",
                    data_.indices.size() == data_.table->rows() ? "" : " before its `where`");
}

std::string FixedCovariance::Describe(size_t i, size_t j) const {
  return Cat(FormatNumber(Stored(i, j)), " in row ", data_.indices[i] + 1, ", column ",
             data_.indices[j] + 1);
}

absl::Status FixedCovariance::CheckEntries() const {
  // As a correlation: what is left after rounding to six digits.
  constexpr double kMostAsymmetry = 1e-5;
  std::vector<double> sds(data_.indices.size());
  for (size_t i = 0; i < sds.size(); ++i) {
    for (size_t j = 0; j < sds.size(); ++j) {
      if (std::isfinite(Stored(i, j))) continue;
      return key_.Error("the matrix ", Quoted(matrix_.name), " has ", Describe(i, j));
    }
    sds[i] = std::sqrt(std::abs(Stored(i, i)));
    for (size_t j = 0; j < i; ++j) {
      if (std::abs(Stored(i, j) - Stored(j, i)) <= kMostAsymmetry * sds[i] * sds[j]) continue;
      return key_.Error("the matrix ", Quoted(matrix_.name), " is not symmetric: it has ",
                        Describe(j, i), " but ", Describe(i, j));
    }
  }
  return absl::OkStatus();
}

absl::Status FixedCovariance::CheckSemidefinite(std::span<const double> variances,
                                                const Execution& execution) const {
  const size_t rows = data_.indices.size();
  double trace = 0;
  for (size_t i = 0; i < rows; ++i) trace += std::abs(Stored(i, i));
  std::vector<double> diagonal(rows, std::max(1e-4 * trace / rows, 1e-130));
  for (size_t i = 0; i < variances.size(); ++i) diagonal[i] += variances[i];
  gp::DenseSolver solver({}, {rows});
  solver.SetFixedMatrix(*this);
  const size_t row = solver.Freeze({{}, {}, diagonal}, execution);
  if (row == gp::Likelihood::kNoRow) return absl::OkStatus();
  return key_.Error("the matrix ", Quoted(matrix_.name), " is not positive definite, from its row ",
                    data_.indices[row] + 1, " on");
}

}  // namespace steelyard
