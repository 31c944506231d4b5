#pragma once

#include "core/formula/language/library.h"

namespace steelyard {

// The standard functions, with those of cosmology and of orbits.
const Library& LibraryWithAstronomy();

// Defines a function that is NaN where its arguments miss a requirement.
void DefineWithRequirements(Library& library, std::string_view signature, std::string_view body,
                            std::string_view help, std::span<const Requirement> requirements);

}  // namespace steelyard
