// Times a default fit on one thread, and then its checks of the terms and its bank audit alone.
//
//     time_audit MODEL
//
// Prints the seconds of each.

#include <cstdio>
#include <ctime>

#include "core/analysis/checks/model_checks.h"
#include "core/analysis/fit/fit.h"
#include "core/base/thinning.h"
#include "core/terms/kinds.h"
#include "tests/support/model_files.h"

namespace steelyard {
namespace {

absl::Status TimeAudit(const std::string& path) {
  ASSIGN_OR_RETURN(const testing::ModelInputs inputs, testing::LoadModelFile(path));
  ASSIGN_OR_RETURN(const auto model, BuildModel(inputs.spec, inputs.tables));
  const double start = std::clock();
  ASSIGN_OR_RETURN(const FitResult fit, Fit(*model, {}));
  const double fitted = std::clock();

  const size_t count = model->parameters().size();
  const size_t first = fit.columns.size() - model->info().derived_size() - count;
  std::vector<std::vector<double>> draws;
  const std::vector<double>& rows = fit.chains[0].rows;
  size_t best = 0;
  for (const size_t row : SpreadEvenly(rows.size() / fit.columns.size(), kCheckDraws)) {
    const double* values = &rows[row * fit.columns.size()];
    // Each row begins with lp__.
    if (values[0] > rows[best]) best = row * fit.columns.size();
    draws.emplace_back(values + first, values + first + count);
  }
  v1::FitSummary summary = fit.summary;
  RETURN_IF_ERROR(CheckModel(*model, {&rows[best + first], count}, draws, {}, summary));
  std::printf("%g %g\n", (fitted - start) / CLOCKS_PER_SEC,
              (std::clock() - fitted) / CLOCKS_PER_SEC);
  return absl::OkStatus();
}

}  // namespace
}  // namespace steelyard

int main(int count, char** words) {
  const absl::Status status =
      count == 2 ? steelyard::TimeAudit(words[1]) : steelyard::BadInput("usage: time_audit MODEL");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 2;
}
