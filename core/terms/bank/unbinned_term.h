// The data's density, event by event, normalised in each stratum by the bank:
//
//     sum over the N data of log_density - N log(sum of w over the n bank rows / n)
//
// Events may be known through samples (events.h), and the weights may be expected counts.
#pragma once

#include <memory>

#include "core/model/term.h"

namespace steelyard {

TermTables TablesOfUnbinnedTerm(const v1::TermSpec& term);
absl::StatusOr<std::unique_ptr<Term>> MakeUnbinnedTerm(const v1::TermSpec& term,
                                                       const TermContext& context);

}  // namespace steelyard
