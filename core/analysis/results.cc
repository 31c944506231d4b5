#include "core/analysis/results.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace steelyard {

void RecordFixed(const Model& model, google::protobuf::Map<std::string, double>& fixed) {
  for (const auto& [name, variable] : model.scope().parameters) {
    if (!variable.index) fixed[name] = variable.value;
  }
  for (const auto& [name, family] : model.scope().families) {
    for (size_t i = 0; i < family.members.size(); ++i) {
      const Variable& member = family.members[i];
      if (!member.index) fixed[Cat(name, "[", family.levels->names()[i], "]")] = member.value;
    }
  }
}

v1::Mode ModeAt(const Model& model, std::span<const double> point, double share,
                const Execution& execution) {
  // Keeps a result within the size of message that stock clients accept.
  constexpr size_t kMostPlaced = 200;
  v1::Mode mode;
  mode.set_share(share);
  mode.set_log_likelihood(model.LogLikelihood(point, {}, execution));
  for (size_t i = 0; i < std::min(kMostPlaced, point.size()); ++i) {
    (*mode.mutable_place())[model.info().parameters(i).name()] = point[i];
  }
  return mode;
}

std::string DescribeMissedTruths(const Model& model, std::span<const double> estimates,
                                 std::span<const double> sds) {
  constexpr double kMostPull = 5;
  int missed = 0;
  size_t worst = 0;
  double worst_pull = 0;
  for (size_t i = 0; i < estimates.size(); ++i) {
    const v1::ParameterInfo& parameter = model.info().parameters(i);
    const double gap = estimates[i] - parameter.truth();
    const double pull =
        std::abs(parameter.periodic() ? std::remainder(gap, parameter.max() - parameter.min())
                                      : gap) /
        sds[i];
    if (!parameter.has_truth() || !(pull > kMostPull)) continue;
    ++missed;
    if (pull > worst_pull) worst = i;
    worst_pull = std::max(worst_pull, pull);
  }
  if (missed == 0) return "";
  return absl::StrFormat(
      "The truth of %s is missed by %.1f sd%s. If the data were simulated from those truths, the "
      "model does not describe the simulation.",
      model.info().parameters(worst).name(), worst_pull,
      missed > 1 ? Cat(", and ", missed - 1, " more by over ", kMostPull) : "");
}

}  // namespace steelyard
