// What `[blind]` means for a model. The model itself always works in true values:
// core/analysis/blinding converts requests and results.
#pragma once

#include <string>

#include "core/base/status.h"
#include "core/model/parameters.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {

// Checks spec.blind(), and notes in `info` which parameters and derived values it covers.
absl::Status MarkBlinded(const v1::ModelSpec& spec, const Parameters& parameters,
                         v1::ModelInfo& info);

// The last step of that.
void MarkBlindedDerived(const v1::ModelSpec& spec, v1::ModelInfo& info);

// Clears the truth and the start of each blinded parameter. The priors stay, since Evaluate's
// callers need them, and they hold no offset.
void ClearBlindedTruths(v1::ModelInfo& info);

// What is added to a parameter before it is shown. 0 unless it is blinded.
double OffsetOf(const v1::Blind& blind, const v1::ParameterInfo& parameter);

// Whether a formula reads a blinded parameter, itself or through definitions.
bool ReadsBlinded(const std::string& formula, const v1::ModelSpec& spec, const v1::ModelInfo& info);
// The same, for a parameter with `save = false`.
bool ReadsUnsaved(const std::string& formula, const v1::ModelSpec& spec, const v1::ModelInfo& info);

// Puts spec.start() into `info`, as true values.
absl::Status ReplaceStarts(const v1::ModelSpec& spec, v1::ModelInfo& info);

}  // namespace steelyard
