// A histogram of the data against that of the reweighted bank.
#pragma once

#include <memory>

#include "core/model/term.h"

namespace steelyard {

TermTables TablesOfBinnedTerm(const v1::TermSpec& term);
absl::StatusOr<std::unique_ptr<Term>> MakeBinnedTerm(const v1::TermSpec& term,
                                                     const TermContext& context);

}  // namespace steelyard
