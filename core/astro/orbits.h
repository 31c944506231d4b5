#pragma once

#include "core/formula/language/library.h"

namespace steelyard {

// Adds Kepler's equation, radial velocities and transits.
void DefineOrbits(Library& library);

}  // namespace steelyard
