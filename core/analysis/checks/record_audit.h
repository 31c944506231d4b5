#pragma once

#include <cstddef>

#include "core/analysis/checks/bank_audit.h"

namespace steelyard {

// Writes an audit into a FitSummary or an Optimum, whose first entries are the parameters.
template <typename Result>
void RecordAudit(const AuditResult& found, Result& result) {
  *result.mutable_audit() = found.audit;
  for (size_t i = 0; i < found.noise.size(); ++i) {
    result.mutable_parameters(i)->set_bank_noise(found.noise[i]);
    result.mutable_parameters(i)->set_bank_drift(found.drift[i]);
  }
  if (!found.audit.ok()) result.add_problems(found.problem);
  if (!found.caution.empty()) result.add_cautions(found.caution);
}

}  // namespace steelyard
