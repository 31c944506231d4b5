#pragma once

#include "core/formula/language/library.h"

namespace steelyard {

// Adds the sound horizon and the CMB's acoustic angle. They use what DefineCosmology adds.
void DefineRecombination(Library& library);

}  // namespace steelyard
