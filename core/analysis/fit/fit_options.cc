#include "core/analysis/fit/fit_options.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/infer/metric.h"

namespace steelyard {
namespace {

constexpr int kDefaultChains = 4;
constexpr int kDefaultDraws = 1000;
constexpr int kSampleOnFactor = 10;
// Below this, a stand-in is hardly cheaper than the model.
constexpr int64_t kRowsForStandIn = 1000;

absl::Status CheckCount(std::string_view name, int value, int least, int most) {
  if (value < least) return BadInput(name, " must be at least ", least, ", not ", value);
  if (value > most) return BadInput(name, " may be at most ", most, ", not ", value);
  return absl::OkStatus();
}

absl::Status ResolveNuts(const Model& model, v1::FitOptions& options) {
  if (options.has_walkers() || options.moves() != v1::FitOptions::MIXED) {
    return BadInput("walkers and moves belong to the ensemble sampler, and the sampler is NUTS");
  }
  const auto size = static_cast<int>(model.parameters().size());
  if (!options.has_warmup()) {
    // A dense metric takes longer to learn the larger it is. The metric of a large model does not.
    options.set_warmup(model.parameters().size() > kMaxDenseMetric ? 200
                                                                   : std::min(500, 200 + 5 * size));
  }
  if (!options.has_stand_in()) options.set_stand_in(model.cost() >= kRowsForStandIn);
  return absl::OkStatus();
}

absl::Status ResolveEnsemble(const Model& model, const FitLimits& limits, v1::FitOptions& options) {
  if (options.stand_in()) return BadInput("a stand-in serves NUTS, not the ensemble sampler");
  if (!v1::FitOptions::Moves_IsValid(options.moves())) {
    return BadInput("unknown moves ", options.moves());
  }
  const auto size = static_cast<int>(model.parameters().size());
  if (!options.has_warmup()) options.set_warmup(std::max(500, 50 * size));
  if (!options.has_walkers()) options.set_walkers(std::max(24, 4 * size));
  // With fewer, the walkers cannot spread in every direction.
  const int least = std::max(4, 2 * size);
  RETURN_IF_ERROR(CheckCount(Cat("walkers, for ", size, " parameters,"), options.walkers(), least,
                             limits.walkers));
  if (options.walkers() % 2 != 0) {
    return BadInput("walkers move in two halves, so their number must be even, not ",
                    options.walkers());
  }
  return absl::OkStatus();
}

absl::Status ResolveDraws(const Model& model, const FitLimits& limits, v1::FitOptions& options) {
  const double bytes_per_draw = static_cast<double>(sizeof(double)) * options.chains() *
                                RowsPerDraw(options) * FitColumns(model, options).size();
  const auto room =
      static_cast<int>(std::min<double>(limits.iterations, limits.bytes / bytes_per_draw));
  if (!options.has_draws()) {
    if (!options.has_max_draws()) {
      options.set_max_draws(std::clamp(room, kDefaultDraws, kSampleOnFactor * kDefaultDraws));
    }
    options.set_draws(std::clamp(options.max_draws(), 1, kDefaultDraws));
  }
  if (!options.has_max_draws()) options.set_max_draws(options.draws());
  RETURN_IF_ERROR(CheckCount("draws", options.draws(), 1, limits.iterations));
  RETURN_IF_ERROR(CheckCount("max_draws", options.max_draws(), options.draws(), limits.iterations));
  if (options.max_draws() > room) {
    return OverLimit("the draws would take ", FormatBytes(bytes_per_draw * options.max_draws()),
                     ", and the limit is ", FormatBytes(limits.bytes), ": ask for at most ", room,
                     " draws or for fewer chains, or give large `by` parameters save = false");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::FitOptions> ResolveFitOptions(const Model& model, const v1::FitOptions& asked,
                                                 const FitLimits& limits) {
  if (model.parameters().size() == 0) {
    return BadInput("there is nothing to fit: the model has no free parameter");
  }
  v1::FitOptions options = asked;
  if (options.sampler() == v1::FitOptions::NUTS) {
    RETURN_IF_ERROR(ResolveNuts(model, options));
  } else if (options.sampler() == v1::FitOptions::ENSEMBLE) {
    RETURN_IF_ERROR(ResolveEnsemble(model, limits, options));
  } else {
    return BadInput("unknown sampler ", options.sampler());
  }
  if (!options.has_chains()) options.set_chains(kDefaultChains);
  RETURN_IF_ERROR(CheckCount("chains", options.chains(), 1, limits.chains));
  RETURN_IF_ERROR(CheckCount("warmup", options.warmup(), 0, limits.iterations));
  if (options.has_evidence() && !(options.evidence() > 0)) {
    return BadInput("evidence is the error to reach, so it must be above 0, not ",
                    options.evidence());
  }
  for (size_t i = 0; i < model.parameters().size() && options.has_evidence(); ++i) {
    if (model.parameters().has_proper_prior(i)) continue;
    return BadInput("the evidence needs normalised priors, and that of ",
                    model.info().parameters(i).name(), " is flat without bounds");
  }
  RETURN_IF_ERROR(ResolveDraws(model, limits, options));
  return options;
}

std::vector<std::string> FitColumns(const Model& model, const v1::FitOptions& options) {
  std::vector<std::string> columns = {"lp__", "accept_stat__"};
  if (options.sampler() == v1::FitOptions::ENSEMBLE) {
    columns.emplace_back("walker__");
  } else {
    columns.insert(columns.end(),
                   {"stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"});
  }
  for (const v1::ParameterInfo& parameter : model.info().parameters()) {
    if (!parameter.unsaved()) columns.push_back(parameter.name());
  }
  columns.insert(columns.end(), model.info().derived().begin(), model.info().derived().end());
  return columns;
}

}  // namespace steelyard
