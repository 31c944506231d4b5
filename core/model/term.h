// One summand of a log-likelihood. A term maps its rows through formulas, does a little dense
// mathematics, and pulls the gradient back. Terms are immutable and thread-safe.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/parallel.h"
#include "core/formula/runtime/row_function.h"
#include "core/model/tables.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

// A point, its gradient or an empty one, and its value.
struct Evaluation {
  std::span<const double> point;
  std::span<double> gradient = {};
  double value = 0;
};

class Term {
 public:
  virtual ~Term() = default;

  // The log-likelihood, which need not be finite. If it is, adds `weight` times its gradient
  // to `gradient`, unless that is empty.
  virtual double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                          const Execution& execution) const = 0;

  // The same bits for several points, whose values it adds `weight` times its own to. It passes
  // over those whose value is already not finite.
  virtual void AddTo(std::span<Evaluation> evaluations, double weight,
                     const Execution& execution) const;
  // How many points AddTo would like at once.
  virtual size_t points_together() const { return 1; }

  // Names the row or bin to blame, at a point where the log-likelihood is not finite.
  virtual std::string Explain(std::span<const double> point) const = 0;

  // Memory held, and memory that an evaluation takes if that is more than a little.
  virtual size_t bytes() const = 0;
  virtual size_t evaluation_bytes() const { return 0; }
};

// What a term is built from. None of it outlives the building.
struct TermContext {
  // terms.NAME
  Key key;
  const Scope& scope;
  TableLoader& tables;
  const Execution& execution;
  // With the bytes that are left.
  ModelLimits limits;
  // For the term to fill in, apart from its name.
  v1::TermInfo& info;

  // The table that the key `field` names. It has at least one row.
  absl::StatusOr<const KeptRows*> Load(std::string_view field, const std::string& table) const;

  // The formula of the key `field`, with the cells that it reads checked. `kept` may be null.
  absl::StatusOr<NodeId> Bind(Graph& graph, std::string_view field, const std::string& formula,
                              const KeptRows* kept) const;

  absl::StatusOr<RowFunction> Stage(Graph graph, std::span<const NodeId> outputs,
                                    const Rows& rows) const;
};

// Empty unless the term has a bank.
inline const v1::Reweighting& ReweightingOf(const v1::TermSpec& term) {
  return term.has_binned() ? term.binned().reweighting() : term.unbinned().reweighting();
}

// The name of the table of a term's data, if it has one.
inline const std::string& DataOf(const v1::TermSpec& term) {
  if (term.has_rows()) return term.rows().data();
  return term.has_gaussian() ? term.gaussian().data() : ReweightingOf(term).data();
}

// Names rows of a table after the model is built. It keeps no simulated table alive.
class RowNames {
 public:
  explicit RowNames(const KeptRows& kept);

  // As in "table 'observed', data.csv:17".
  std::string operator()(size_t row) const;
  std::string Locate(size_t row) const { return origins_.Locate(row); }

 private:
  std::string table_name_;
  Table origins_;
};

}  // namespace steelyard
