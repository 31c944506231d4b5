#include "core/astro/library.h"

#include <string>

#include "core/astro/cosmology.h"
#include "core/astro/orbits.h"
#include "core/astro/recombination.h"

namespace steelyard {

const Library& LibraryWithAstronomy() {
  static const Library with_astronomy = [] {
    Library library = Library::Standard();
    DefineCosmology(library);
    DefineRecombination(library);
    DefineOrbits(library);
    return library;
  }();
  return with_astronomy;
}

void DefineWithRequirements(Library& library, std::string_view signature, std::string_view body,
                            std::string_view help, std::span<const Requirement> requirements) {
  std::string all = "1";
  for (const Requirement& requirement : requirements) all += Cat(" and (", requirement.test, ")");
  library.Define(signature, Cat(body, " + _require(", all, ")"), help, requirements);
}

}  // namespace steelyard
