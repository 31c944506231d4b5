// The work of the orbit functions that differs from row to row, as Routine::Run has it. Phases are
// in turns of the mean anomaly.
#pragma once

#include <cstdint>

#include "core/formula/graph/routine.h"

namespace steelyard {

// Of (phase from periastron, e): the eccentric anomaly less the mean anomaly.
void RunAnomalyLead(std::span<const Routine::Argument> arguments, size_t count,
                    const Routine::Outputs& outputs);

// Of (phase from periastron, e, a, b): (a cos E + b sin E) / (1 - e cos E).
void RunVelocity(std::span<const Routine::Argument> arguments, size_t count,
                 const Routine::Outputs& outputs);

namespace transit {

enum Argument : uint8_t {
  kPhase,        // From conjunction.
  kReach,        // Farther than this from conjunction, no part of the exposure is in transit.
  kSpan,         // The exposure, at most one turn.
  kConjunction,  // Its phase from periastron.
  kRadius,
  kAxis,
  kCosI,
  kU1,
  kU2,
  kE,
  kSinW,
  kCosW,
  kArguments,
};

}  // namespace transit

// The star's flux.
void RunTransit(std::span<const Routine::Argument> arguments, size_t count,
                const Routine::Outputs& outputs);

}  // namespace steelyard
