// The kinds of term, and the way to build a model of them.
#pragma once

#include <span>

#include "core/model/model.h"

namespace steelyard {

std::span<const TermKind> TermKinds();

inline absl::StatusOr<std::shared_ptr<const Model>> BuildModel(const v1::ModelSpec& spec,
                                                               const TableMap& tables,
                                                               const Execution& execution = {},
                                                               const ModelLimits& limits = {}) {
  return Model::Build(spec, tables, TermKinds(), execution, limits);
}

}  // namespace steelyard
