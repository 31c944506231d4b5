#include "core/terms/gaussian/gaussian_covariance.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/gp/dense/dense_solver.h"
#include "core/terms/gaussian/separation.h"

namespace steelyard {
namespace {

// The names that a formula holds, directly or through definitions and functions.
std::set<std::string> NamesIn(const Formula& formula, const Scope& scope) {
  std::set<std::string> names;
  std::set<const Syntax*> seen;
  std::vector<const Syntax*> open = {&formula.root};
  while (!open.empty()) {
    const Syntax& part = *open.back();
    open.pop_back();
    if (!seen.insert(&part).second) continue;
    for (const Syntax& child : part.children) open.push_back(&child);
    if (part.kind == Syntax::Kind::kName) names.insert(part.text);
    if (const auto found = scope.definitions.find(part.text); found != scope.definitions.end()) {
      open.push_back(&found->second.root);
    }
    if (const auto found = scope.functions.find(part.text); found != scope.functions.end()) {
      if (const std::optional<Formula>& body = found->second.body) open.push_back(&body->root);
    }
  }
  return names;
}

struct NamedSummand {
  NodeId factor;
  std::string table;
};

// The formula is bound as if each table that it names were a column.
absl::StatusOr<std::vector<NamedSummand>> SummandsOfCovariance(Graph& graph,
                                                               const std::string& text,
                                                               const TermContext& context) {
  const Key key = context.key / "covariance";
  // The name of a table need not be one that a formula could hold.
  if (context.tables.Load(text, key).ok()) return std::vector<NamedSummand>{{Graph::kOne, text}};
  ASSIGN_OR_RETURN(const Formula formula, key.Parse(text));
  const std::set<std::string> names = NamesIn(formula, context.scope);
  Table tables;
  for (const std::string& name : names) {
    if (context.tables.Load(name, key).ok()) tables.columns.push_back({name});
  }
  const absl::StatusOr<NodeId> root =
      Binder(graph, context.scope, &tables, "matrices").Bind(formula);
  // A name that means nothing is most likely a misspelt table.
  for (const std::string& name : names) {
    if (root.ok() ||
        !absl::StrContains(root.status().message(), Cat("unknown name ", Quoted(name))))
      continue;
    const absl::Status missing = context.tables.Load(name, key).status();
    if (name == text || absl::StrContains(missing.message(), "did you mean"))
      RETURN_IF_ERROR(missing);
  }
  RETURN_IF_ERROR(root.status());
  const auto sum = Separate(graph, *root, /*to_columns=*/true);
  const auto is_table = [&](const SeparatedSummand& one) {
    return graph[one.of_columns].op == Op::kColumn;
  };
  if (!sum || !std::ranges::all_of(*sum, is_table)) {
    return key.Error("must be a sum of up to ", kMostSeparatedSummands,
                     " matrix tables, each times a formula of parameters, as in stat + s^2 * sys");
  }
  std::vector<NamedSummand> summands;
  for (const auto [factor, column] : *sum) {
    summands.push_back({factor, tables.columns[graph[column].index].name});
  }
  return summands;
}

}  // namespace

absl::StatusOr<std::vector<CovarianceSummand>> BindCovariance(Graph& graph, const std::string& text,
                                                              const KeptRows& data,
                                                              const TermContext& context) {
  ASSIGN_OR_RETURN(const auto named, SummandsOfCovariance(graph, text, context));
  std::vector<CovarianceSummand> summands;
  for (auto [factor, table] : named) {
    ASSIGN_OR_RETURN(FixedCovariance matrix, FixedCovariance::Read(table, data, context));
    if (const std::optional<double> constant = graph.AsConstant(factor)) {
      if (!std::isfinite(*constant)) {
        return (context.key / "covariance")
            .Error("the factor of ", Quoted(table), " is ", *constant);
      }
      matrix.Multiply(*constant);
      factor = Graph::kOne;
    }
    const auto same = std::ranges::find(summands, factor, &CovarianceSummand::factor);
    if (same == summands.end()) {
      summands.push_back({factor, std::move(matrix)});
    } else {
      same->matrix.Add(matrix);
    }
  }
  return summands;
}

absl::StatusOr<FixedCovariance> FixedCovariance::Read(const std::string& name, const KeptRows& data,
                                                      const TermContext& context) {
  ASSIGN_OR_RETURN(const KeptRows* matrix, context.Load("covariance", name));
  FixedCovariance covariance(*matrix, data, context.key / "covariance");
  RETURN_IF_ERROR(covariance.CheckShape(*matrix));
  RETURN_IF_ERROR(covariance.CheckEntries(*matrix));
  return covariance;
}

void FixedCovariance::Multiply(double multiple) {
  for (Part& part : parts_) part.multiple *= multiple;
}

void FixedCovariance::Add(const FixedCovariance& other) {
  parts_.insert(parts_.end(), other.parts_.begin(), other.parts_.end());
}

double FixedCovariance::operator()(size_t i, size_t j) const {
  double sum = 0;
  for (const auto& [matrix, multiple] : parts_) {
    sum += multiple * 0.5 * (Stored(*matrix, i, j) + Stored(*matrix, j, i));
  }
  return sum;
}

std::string FixedCovariance::name() const {
  std::vector<std::string> names;
  names.reserve(parts_.size());
  for (const Part& part : parts_) names.push_back(Quoted(part.matrix->name));
  return Cat(names.size() == 1 ? "the matrix " : "the sum of ", absl::StrJoin(names, " and "));
}

std::string FixedCovariance::Describe(double value, size_t i, size_t j) const {
  return Cat(FormatNumber(value), " in row ", data_->indices[i] + 1, ", column ",
             data_->indices[j] + 1);
}

absl::Status FixedCovariance::CheckShape(const KeptRows& matrix) const {
  const size_t values = matrix.table->rows();
  const auto side = static_cast<size_t>(std::llround(std::sqrt(values)));
  if (matrix.table->columns.size() != 1 || side * side != values) {
    return key_.Error("table ", Quoted(matrix.name),
                      " is not a square matrix: declare it as { matrix = \"FILE\" }");
  }
  if (matrix.cut != 0) {
    return key_.Error(name(), " may have no `where`: it is cut with the rows of its data");
  }
  if (side == data_->table->rows()) return absl::OkStatus();
  return key_.Error(name(), " is ", side, " x ", side, ", but table ", Quoted(data_->name), " has ",
                    data_->table->rows(), " rows",
                    data_->indices.size() == data_->table->rows() ? "" : " before its `where`");
}

absl::Status FixedCovariance::CheckEntries(const KeptRows& matrix) const {
  // As a correlation: what is left after rounding to six digits.
  constexpr double kMostAsymmetry = 1e-5;
  const auto describe = [&](size_t i, size_t j) { return Describe(Stored(matrix, i, j), i, j); };
  std::vector<double> sds(data_->indices.size());
  for (size_t i = 0; i < sds.size(); ++i) {
    for (size_t j = 0; j < sds.size(); ++j) {
      if (!std::isfinite(Stored(matrix, i, j))) return key_.Error(name(), " has ", describe(i, j));
    }
    sds[i] = std::sqrt(std::abs(Stored(matrix, i, i)));
    for (size_t j = 0; j < i; ++j) {
      // A matrix of cross terms may have entries that are larger than its diagonal.
      const double size = std::max(sds[i] * sds[j], std::abs(Stored(matrix, i, j)));
      if (std::abs(Stored(matrix, i, j) - Stored(matrix, j, i)) <= kMostAsymmetry * size) continue;
      return key_.Error(name(), " is not symmetric: it has ", describe(j, i), " but ",
                        describe(i, j));
    }
  }
  return absl::OkStatus();
}

absl::Status FixedCovariance::CheckSemidefinite(std::span<const double> variances,
                                                const Execution& execution) const {
  // Of the mean diagonal: more than rounding a large matrix to six digits takes from an eigenvalue.
  constexpr double kMostShortfall = 1e-4;
  // Lets a matrix of zeros pass gp::IsSoundPivot.
  constexpr double kLeastAllowance = 1e-130;
  const size_t rows = data_->indices.size();
  double trace = 0;
  for (size_t i = 0; i < rows; ++i) trace += std::abs((*this)(i, i));
  std::vector<double> diagonal(rows, std::max(kMostShortfall * trace / rows, kLeastAllowance));
  for (size_t i = 0; i < variances.size(); ++i) diagonal[i] += variances[i];
  gp::DenseSolver solver({}, rows, 0);
  solver.AddMatrix(0, *this);
  const size_t row = solver.Freeze({{{1.0}}, {}, diagonal, gp::Inputs{rows}}, execution);
  if (row == gp::Likelihood::kNoRow) return absl::OkStatus();
  return key_.Error(name(), " is not positive definite, from its row ", data_->indices[row] + 1,
                    " on");
}

absl::Status FixedCovariance::CheckIndependent(std::span<const uint32_t> groups) const {
  for (size_t i = 0; i < groups.size(); ++i) {
    for (size_t j = i + 1; j < groups.size(); ++j) {
      if (groups[i] == groups[j] || (*this)(i, j) == 0) continue;
      return key_.Error(name(), " has ", Describe((*this)(i, j), i, j),
                        ", but those rows are in different `groups`, which are independent");
    }
  }
  return absl::OkStatus();
}

}  // namespace steelyard
