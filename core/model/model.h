// A compiled model. It is immutable, so any number of threads may evaluate it at once.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/model/limits.h"
#include "core/model/parameters.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

// Uploaded tables, by id.
using TableMap = std::map<std::string, std::shared_ptr<const Table>, std::less<>>;

class Model {
 public:
  static absl::StatusOr<std::shared_ptr<const Model>> Build(const v1::ModelSpec& spec,
                                                            const TableMap& tables,
                                                            const Execution& execution = {},
                                                            const ModelLimits& limits = {});

  const v1::ModelSpec& spec() const;
  const TableMap& tables() const;
  // Without its id, which the server gives.
  const v1::ModelInfo& info() const;
  const Parameters& parameters() const;

  // At a point in the user's parameters. -inf, with a zero gradient, where the likelihood
  // vanishes or is undefined. Sets `gradient` unless it is empty.
  double LogLikelihood(std::span<const double> point, std::span<double> gradient,
                       const Execution& execution = {}) const;

  // Names the term, and the row or bin, that makes the likelihood -inf at a point.
  std::string Explain(std::span<const double> point) const;

  // One value for each of info().derived().
  void Derive(std::span<const double> point, std::span<double> derived) const;

  bool has_bank() const;
  // One for each term with a bank.
  std::vector<v1::BankHealth> Health(std::span<const double> point,
                                     const Execution& execution = {}) const;
};

// The rows that a spec keeps of one of its tables.
absl::StatusOr<Table> KeptTable(const v1::ModelSpec& spec, const std::string& name,
                                const TableMap& tables, const Execution& execution = {},
                                const ModelLimits& limits = {});

}  // namespace steelyard
