// A compiled model. It is immutable, so any number of threads may evaluate it at once.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <map>
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/limits.h"
#include "core/model/parameters.h"
#include "core/model/term.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

class Model {
 public:
  // BuildModel, in core/terms/kinds.h, supplies the usual kinds.
  static absl::StatusOr<std::shared_ptr<const Model>> Build(const v1::ModelSpec& spec,
                                                            const TableMap& tables,
                                                            std::span<const TermKind> kinds,
                                                            const Execution& execution = {},
                                                            const ModelLimits& limits = {});

  const v1::ModelSpec& spec() const { return spec_; }
  // The uploaded tables that it reads.
  const TableMap& tables() const { return tables_; }
  // One of spec().tables(), uploaded or simulated.
  KeptRows KeptRowsOf(const std::string& name) const;
  // Without its id, which the server gives.
  const v1::ModelInfo& info() const { return info_; }
  const Parameters& parameters() const { return parameters_; }
  // What the names in its formulas mean.
  const Scope& scope() const { return scope_; }

  // In the order of spec().terms() and info().terms().
  const Term& term(size_t index) const { return *terms_[index]; }
  double weight(size_t index) const { return weights_[index]; }
  const TermTables& term_tables(size_t index) const { return term_tables_[index]; }
  size_t term_count() const { return terms_.size(); }

  // The work of an evaluation, roughly, in rows of a formula. It depends on sizes alone.
  int64_t cost() const;

  // At a point in the user's parameters. -inf, with a zero gradient, where the likelihood
  // vanishes or is undefined. Sets `gradient` unless it is empty.
  double LogLikelihood(std::span<const double> point, std::span<double> gradient,
                       const Execution& execution = {}) const;

  // The same for several points. A bank that is larger than the caches is quickest with
  // points_together() of them.
  void LogLikelihoods(std::span<Evaluation> evaluations, const Execution& execution = {}) const;
  size_t points_together() const;

  // Names the term, and the row or bin, that makes the likelihood -inf at a point.
  std::string Explain(std::span<const double> point) const;

  // One value for each of info().derived().
  void Derive(std::span<const double> point, std::span<double> derived) const;

  bool has_bank() const;
  // One for each bank of each term.
  std::vector<v1::BankHealth> Health(std::span<const double> point,
                                     const Execution& execution = {}) const;

 private:
  // A bit for each row, since a list of a bank's rows would rival its columns.
  struct HeldTable {
    std::shared_ptr<const Table> table;
    std::vector<bool> kept;
  };

  absl::Status AddTables(TableLoader& loader);
  absl::Status AddTerms(std::span<const TermKind* const> kinds, TableLoader& loader,
                        const Execution& execution, const ModelLimits& limits);
  absl::Status AddDerived();

  v1::ModelSpec spec_;
  TableMap tables_;
  std::map<std::string, HeldTable> held_tables_;
  std::vector<TermTables> term_tables_;
  v1::ModelInfo info_;
  Scope scope_;
  Parameters parameters_;
  ScalarFunction derived_;
  std::vector<std::unique_ptr<const Term>> terms_;
  std::vector<double> weights_;
};

// The rows that a spec keeps of one of its tables. A simulation takes `fixed` values as truths.
absl::StatusOr<Table> KeptTable(const v1::ModelSpec& spec, const std::string& name,
                                const TableMap& tables, const Execution& execution = {},
                                const ModelLimits& limits = {});

}  // namespace steelyard
