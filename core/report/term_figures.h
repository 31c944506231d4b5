// The data against the model, term by term, as assets/terms.js draws them.
#pragma once

#include "core/base/parallel.h"
#include "core/io/chains/writers.h"
#include "core/model/model.h"
#include "core/report/page.h"

namespace steelyard {

// Sets content["terms"]. A figure that cannot be made costs the reader no more than that figure:
// content["notes"] says why it is missing. The chains have the unsaved parameters too.
void AddTermFigures(const Model& model, const v1::Run& run, ChainValues chains,
                    const Execution& execution, Json& content);

}  // namespace steelyard
