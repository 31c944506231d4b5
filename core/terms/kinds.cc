#include "core/terms/kinds.h"

#include "core/terms/bank/binned_term.h"
#include "core/terms/bank/unbinned_term.h"
#include "core/terms/gaussian/gaussian_term.h"
#include "core/terms/rows/rows_term.h"

namespace steelyard {

std::span<const TermKind> TermKinds() {
  static constexpr TermKind kKinds[] = {
      {"rows", v1::TermSpec::kRows, TablesOfRowsTerm, MakeRowsTerm},
      {"unbinned", v1::TermSpec::kUnbinned, TablesOfUnbinnedTerm, MakeUnbinnedTerm},
      {"binned", v1::TermSpec::kBinned, TablesOfBinnedTerm, MakeBinnedTerm},
      {"gaussian", v1::TermSpec::kGaussian, GaussianTerm::Tables, GaussianTerm::Make},
  };
  return kKinds;
}

}  // namespace steelyard
