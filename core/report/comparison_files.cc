#include <algorithm>
#include <map>

#include "core/base/thinning.h"
#include "core/io/message_json.h"
#include "core/report/page.h"
#include "core/report/report.h"

namespace steelyard {
namespace {

constexpr size_t kMostOverlaid = 8;
// These limit each fit's draws in the figure and its parameters in the table, so that the page
// stays under kLargestPage.
constexpr size_t kMostOverlaidDraws = 8000;
constexpr int kMostShifts = 200;

// Prefers the parameters that moved most, and takes last those that only one fit has. The chosen
// ones are returned in the order in which they appear in the fits.
std::vector<const v1::ComparedParameter*> ChooseOverlaid(const v1::Comparison& comparison) {
  std::vector<const v1::ComparedParameter*> all;
  std::map<std::string, double> interest;
  for (const v1::ComparedFit& result : comparison.results()) {
    for (const v1::ComparedParameter& parameter : result.parameters()) {
      const auto [entry, is_new] = interest.emplace(parameter.name(), -1);
      if (is_new) all.push_back(&parameter);
      if (!is_new) entry->second = std::fmax(entry->second, std::abs(parameter.shift()));
    }
  }
  std::vector<const v1::ComparedParameter*> ranked = all;
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](const auto* parameter) { return interest[parameter->name()]; });
  ranked.resize(std::min(ranked.size(), kMostOverlaid));
  std::erase_if(all,
                [&](const auto* parameter) { return std::ranges::count(ranked, parameter) == 0; });
  return all;
}

// Null if the fit has no such parameter.
Json ShownDraws(const FitToCompare& fit, const std::string& name) {
  const auto& parameters = fit.model->info().parameters();
  const auto found = std::ranges::find(parameters, name, &v1::ParameterInfo::name);
  if (found == parameters.end() || found->unsaved()) return nullptr;
  const double offset = Blinding(*fit.model).ShownOffset(name);
  std::vector<double> values;
  for (const size_t draw : SpreadEvenly(fit.draws.size(), kMostOverlaidDraws))
    values.push_back(fit.draws[draw][found - parameters.begin()] + offset);
  return Packed(values);
}

}  // namespace

absl::Status WriteComparisonFiles(const ComparisonResult& result,
                                  std::span<const FitToCompare> fits, const FileSink& sink) {
  v1::Comparison shown = result.comparison;
  RETURN_IF_ERROR(WriteBytes("comparison.json", MessageJson(shown, /*indented=*/true), sink));
  RETURN_IF_ERROR(WriteCsv("leave_one_out.csv", result.scores, sink));
  for (v1::ComparedFit& fit : *shown.mutable_results()) {
    while (fit.parameters_size() > kMostShifts) fit.mutable_parameters()->RemoveLast();
  }
  Json content = {{"kind", "comparison"}, {"comparison", ToJson(shown)}};
  for (const v1::ComparedParameter* parameter : ChooseOverlaid(result.comparison)) {
    Json plotted = {{"name", Clipped(parameter->name())}, {"label", Clipped(parameter->label())}};
    for (const FitToCompare& fit : fits)
      plotted["draws"].push_back(ShownDraws(fit, parameter->name()));
    content["plotted"].push_back(std::move(plotted));
  }
  return WritePage("comparison.html", content, sink);
}

}  // namespace steelyard
