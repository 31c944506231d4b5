#pragma once

#include "core/formula/language/library.h"

namespace steelyard {

// The standard functions, and distances in a universe of matter, curvature and dark energy
// with w = w0 + wa (1 - a).
const Library& LibraryWithCosmology();

}  // namespace steelyard
