// Gathers the functions that every model can call. It stands above the folders that define them.

#include "core/formula/integral/integral.h"
#include "core/formula/language/distributions.h"
#include "core/formula/language/library.h"

namespace steelyard {

const Library& Library::Standard() {
  static const Library standard = [] {
    Library library;
    for (const Operation& operation : Operations()) {
      library.Declare(operation.signature, operation.help).op = operation.op;
    }
    // The binder expands these itself, since they take lists or text.
    library.Declare("mjd(date)", "an ISO date or time, as a modified Julian date");
    library.Declare("multi_normal_lpdf(x, mean, covariance)",
                    "of lists, as in ([x, y], [0, 0], [[c11], [c21, c22]]); up to 8 dimensions");
    library.Declare(
        "interp(x, knots, values)",
        "straight lines through lists such as [0, 1] and [a, b]; level beyond the ends");
    DefineIntegrate(library);
    DefineDistributions(library);
    return library;
  }();
  return standard;
}

}  // namespace steelyard
