#pragma once

#include "core/formula/language/library.h"

namespace steelyard {

// Adds the expansion rate, distances and volumes.
void DefineCosmology(Library& library);

}  // namespace steelyard
