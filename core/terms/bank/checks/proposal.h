// Whether a simulated bank was drawn from the density that its term says it was.
#pragma once

#include "core/model/term.h"

namespace steelyard {

// A proposal may leave out a constant, and any column that log_density leaves out too. `bank` needs
// no indices. The more `data` there are, the smaller the error that matters.
absl::StatusOr<Finding> CheckProposal(const TermScope& scope, const v1::Reweighting& spec,
                                      const KeptRows& bank, size_t data,
                                      const CheckContext& context);

}  // namespace steelyard
