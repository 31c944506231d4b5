// A histogram of the data against that of the reweighted bank.
#pragma once

#include <memory>

#include "core/model/term.h"

namespace steelyard {

absl::StatusOr<std::unique_ptr<Term>> MakeBinnedTerm(const v1::BinnedTerm& spec,
                                                     const TermContext& context);

}  // namespace steelyard
