// One summand of a log-likelihood. A term owns all that is particular to its kind: its tables,
// cost, value and gradient, pointwise values, predictions, figure and checks. Nothing else asks
// which kind it is. Terms are immutable and thread-safe.
#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/parallel.h"
#include "core/formula/runtime/row_function.h"
#include "core/model/figure.h"
#include "core/model/finding.h"
#include "core/model/tables.h"
#include "steelyard/v1/model.pb.h"
#include "steelyard/v1/prediction.pb.h"

namespace steelyard {

// A point, its gradient or an empty one, and its value.
struct Evaluation {
  std::span<const double> point;
  std::span<double> gradient = {};
  double value = 0;
};

// To audit a bank, its rows are dealt at random into folds, and unions of folds stand for smaller
// banks. Sixteen give the fifteen uncorrelated splits of a Hadamard matrix.
inline constexpr size_t kFolds = 16;
using FoldSet = std::bitset<kFolds>;

struct Subsampled {
  // For each union of folds: its log-likelihood less the whole bank's, up to a constant.
  std::vector<double> differences;
  std::vector<v1::BankHealth> health;
};
using Subsampler = std::function<Subsampled(std::span<const double> point)>;

class Term {
 public:
  using Quantity = v1::PredictOptions::Quantity;

  virtual ~Term() = default;

  // Adds `weight` times the log-likelihood, which need not be finite, to each value that still is.
  // Likewise for each gradient that is not empty. A point gets the same bits in any batch.
  virtual void AddTo(std::span<Evaluation> evaluations, double weight,
                     const Execution& execution) const = 0;
  // How many points AddTo would like at once.
  virtual size_t points_together() const { return 1; }

  double LogLikelihood(std::span<const double> point) const;

  // The log-likelihood of each observation, given the others.
  virtual std::vector<double> Pointwise(std::span<const double> point,
                                        const Execution& execution) const = 0;

  // Names the row or bin to blame, at a point where the log-likelihood is not finite.
  virtual std::string Explain(std::span<const double> point) const = 0;

  // The work of an evaluation, roughly, in rows of a formula. It depends on sizes alone.
  virtual size_t cost() const = 0;
  // Memory held beyond the tables, and memory that an evaluation takes if that is more than a
  // little.
  virtual size_t bytes() const = 0;
  virtual size_t evaluation_bytes() const { return 0; }

  // The formulas that it runs over its rows.
  virtual std::vector<const RowFunction*> row_functions() const { return {}; }

  // The columns of its data whose density it gives, as against those that explain them. None if it
  // cannot tell. The likelihood must not vanish at `point`.
  virtual absl::StatusOr<std::vector<size_t>> MeasuredColumns(
      std::span<const double> /*point*/) const {
    return std::vector<size_t>();
  }

  // What it can predict. The first is the default.
  virtual std::vector<Quantity> quantities() const { return {}; }
  // The quantity is one of those. `inputs` are the rows to predict at, or null for the term's own.
  virtual absl::StatusOr<Predictor> MakePredictor(const v1::PredictOptions& options,
                                                  const KeptRows* inputs,
                                                  const Execution& execution) const;

  // `draws` are of the posterior, and the first is the most probable.
  virtual absl::StatusOr<Figure> Draw(Draws /*draws*/, const Execution&) const { return Figure(); }

  // Tests the term against its data, or says why it cannot.
  virtual absl::StatusOr<std::vector<Finding>> Check(const CheckContext&) const {
    return std::vector{Finding::NotChecked(kMisfit, "it has nothing to compare its data with")};
  }

  // For each bank, without the term's name.
  virtual std::vector<v1::BankHealth> Health(std::span<const double> /*point*/,
                                             const Execution&) const {
    return {};
  }
  // One for each sum over a bank. A row's fold depends only on the seed and its place in its
  // table, so terms that share a bank agree on it. The term must outlive them.
  virtual std::vector<Subsampler> Subsample(std::span<const FoldSet> /*unions*/,
                                            uint64_t /*seed*/) const {
    return {};
  }
};

// A term that gains nothing from taking several points at once.
class SinglePointTerm : public Term {
 public:
  void AddTo(std::span<Evaluation> evaluations, double weight,
             const Execution& execution) const final;

 private:
  // The log-likelihood. If it is finite, adds `weight` times its gradient to `gradient`, unless
  // that is empty.
  virtual double Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                          const Execution& execution) const = 0;
};

// Where a term was written, and what its names mean. Both last as long as the term.
struct TermScope {
  // terms.NAME
  Key key;
  const Scope& scope;

  // The formula of the key `field`, with the cells that it reads checked. `kept` may be null.
  absl::StatusOr<NodeId> Bind(Graph& graph, std::string_view field, const std::string& formula,
                              const KeptRows* kept) const;
};

// What a term is built from. Only its TermScope outlives the building.
struct TermContext : TermScope {
  const v1::ModelSpec& model;
  TableLoader& tables;
  const Execution& execution;
  // With the bytes that are left.
  ModelLimits limits;
  size_t free_parameters;
  // For the term to fill in, apart from its name and kind.
  v1::TermInfo& info;

  // The table that the key `field` names. It has at least one row.
  absl::StatusOr<const KeptRows*> Load(std::string_view field, const std::string& table) const;

  absl::StatusOr<RowFunction> Stage(Graph graph, std::span<const NodeId> outputs,
                                    const Rows& rows) const;
};

// A row of the table of kinds, which is in core/terms/kinds.cc.
struct TermKind {
  std::string_view name;
  v1::TermSpec::KindCase message;
  TermTables (*tables)(const v1::TermSpec&);
  absl::StatusOr<std::unique_ptr<Term>> (*make)(const v1::TermSpec&, const TermContext&);
};

}  // namespace steelyard
