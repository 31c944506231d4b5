// How a `by` groups the rows of the terms' tables into members.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/formula/language/binder.h"
#include "core/model/key.h"
#include "core/model/parameters.h"
#include "core/model/tables.h"

namespace steelyard {

class Grouping {
 public:
  // The levels are the values of `by` in every table of a term that has it.
  static absl::StatusOr<Grouping> Read(const std::string& by, const Key& key, const Scope& scope,
                                       TableLoader& tables, size_t most);

  const std::shared_ptr<const LevelSet>& levels() const { return levels_; }

  // Binds a prior that reads the tables into the graph of `block`, and adds what it reads of each
  // member to the block's table. `free` has the place of each member among the levels.
  absl::StatusOr<BoundDistribution> BindPrior(const Formula& prior, const Key& key,
                                              const Scope& scope, std::span<const uint32_t> free,
                                              ParameterBlock& block) const;

 private:
  class Reading;

  std::string by_;
  std::shared_ptr<const LevelSet> levels_;
  std::vector<const KeptRows*> tables_;
  // For each table, each kept row's place among the levels.
  std::vector<std::vector<uint32_t>> places_;
};

}  // namespace steelyard
