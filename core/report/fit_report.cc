#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/analysis/fit/fit.h"
#include "core/base/thinning.h"
#include "core/report/page.h"
#include "core/report/report.h"
#include "core/report/term_figures.h"

namespace steelyard {
namespace {

// A page's size is limited, so it lists at most kMostListed parameters and holds the draws of at
// most kMostDrawn of them.
constexpr size_t kMostListed = 1000;
constexpr size_t kMostDrawn = 300;
// This limit is for all chains together. More draws would not change the contours.
constexpr size_t kMostDraws = 12'000;
constexpr size_t kMostDivergences = 200;

// The first parameters, and after them those that mixed worst, in the model's order.
std::vector<size_t> ChooseParameters(const v1::FitSummary& summary, size_t most) {
  std::vector<size_t> chosen(summary.parameters_size());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (chosen.size() <= most) return chosen;
  const auto r_hat = [&](size_t i) { return std::fmax(summary.parameters(i).r_hat(), 0.0); };
  std::ranges::stable_sort(std::span(chosen).subspan(most / 2), std::greater(), r_hat);
  chosen.resize(most);
  std::ranges::sort(chosen);
  return chosen;
}

// The rows of each chain that a page holds.
class ThinnedChains {
 public:
  ThinnedChains(const v1::Run& run, ChainValues chains, size_t most_draws)
      : chains_(chains), width_(run.columns_size()) {
    for (size_t i = 0; i < width_; ++i) columns_[run.columns(static_cast<int>(i))] = i;
    const size_t walkers = std::max<size_t>(RowsPerDraw(run.options()), 1);
    for (const std::vector<double>& chain : chains) {
      const size_t count = width_ == 0 ? 0 : chain.size() / width_ / walkers * walkers;
      rows_.push_back(SpreadEvenly(count, most_draws / chains.size(), walkers));
      std::vector<double> iterations;
      for (const size_t row : rows_.back()) iterations.push_back(DivideUp(row + 1, walkers));
      described_.push_back({{"draw", Packed(iterations)}, {"divergent", Divergences(chain)}});
    }
  }

  // For each chain, the numbers of the draws that were kept, and of some that diverged.
  const Json& described() const { return described_; }

  // One column, chain after chain. Null if there is no such column.
  Json Draws(const std::string& name) const {
    const auto column = columns_.find(name);
    if (column == columns_.end()) return nullptr;
    std::vector<double> values;
    for (size_t chain = 0; chain < chains_.size(); ++chain) {
      for (const size_t row : rows_[chain])
        values.push_back(chains_[chain][row * width_ + column->second]);
    }
    return Packed(values);
  }

 private:
  std::vector<size_t> Divergences(const std::vector<double>& chain) const {
    const auto column = columns_.find("divergent__");
    if (column == columns_.end()) return {};
    std::vector<size_t> all;
    for (size_t row = 0; row < chain.size() / width_; ++row) {
      if (chain[row * width_ + column->second] != 0) all.push_back(row + 1);
    }
    std::vector<size_t> some;
    for (const size_t i : SpreadEvenly(all.size(), kMostDivergences)) some.push_back(all[i]);
    return some;
  }

  ChainValues chains_;
  size_t width_;
  std::map<std::string, size_t> columns_;
  std::vector<std::vector<uint32_t>> rows_;
  Json described_ = Json::array();
};

// The run as the schema has it, with only the listed parameters.
Json DescribeRun(const v1::Run& run, std::span<const size_t> listed, const v1::ModelInfo& model) {
  v1::Run shown = run;
  shown.clear_columns();
  shown.mutable_summary()->clear_parameters();
  for (const size_t i : listed) {
    v1::ParameterSummary& parameter = *shown.mutable_summary()->add_parameters();
    parameter = run.summary().parameters(static_cast<int>(i));
  }
  Json described = ToJson(shown);
  for (size_t row = 0; row < listed.size(); ++row) {
    Json& parameter = described["summary"]["parameters"][row];
    parameter["name"] = Clipped(run.summary().parameters(static_cast<int>(listed[row])).name());
    const std::string& name = run.summary().parameters(static_cast<int>(listed[row])).name();
    const auto found = std::ranges::find(model.parameters(), name, &v1::ParameterInfo::name);
    if (found == model.parameters().end()) continue;
    const v1::ParameterInfo& info = *found;
    parameter.update({{"label", Clipped(info.label())},
                      {"prior", Clipped(info.prior())},
                      {"min", info.min()},
                      {"max", info.max()}});
  }
  return described;
}

Json DescribeModel(const Model& model) {
  constexpr size_t kMostFiles = 3;
  v1::ModelInfo info = model.info();
  info.clear_parameters();
  info.clear_derived();
  Json described = ToJson(info);
  for (const v1::TableSpec& spec : model.spec().tables()) {
    const auto table = model.tables().find(spec.id());
    for (Json& use : described["tables"]) {
      if (use["name"] != spec.name()) continue;
      use["where"] = Clipped(spec.where());
      use["simulated"] = spec.has_simulation();
      if (table == model.tables().end()) continue;
      const std::vector<std::string>& files = table->second->files;
      use["file_count"] = files.size();
      for (size_t i = 0; i < std::min(files.size(), kMostFiles); ++i)
        use["files"].push_back(Clipped(files[i]));
    }
  }
  return described;
}

// Fills the room that is left in the page with draws.
void AddDraws(const v1::Run& run, ChainValues chains, std::span<const size_t> listed,
              Json& content) {
  constexpr double kBytesBesideDraws = 500'000;
  const std::vector<size_t> drawn = ChooseParameters(run.summary(), kMostDrawn);
  const double room =
      static_cast<double>(PageRoom()) - static_cast<double>(JsonBytes(content)) - kBytesBesideDraws;
  const double draws = room / kPackedBytes / static_cast<double>(drawn.size() + 2);
  const ThinnedChains thinned(run, chains,
                              static_cast<size_t>(std::clamp<double>(draws, 0, kMostDraws)));
  content["chains"] = thinned.described();
  content["log_posterior"] = thinned.Draws("lp__");
  for (size_t row = 0; row < listed.size(); ++row) {
    if (!std::ranges::binary_search(drawn, listed[row])) continue;
    content["run"]["summary"]["parameters"][row]["draws"] =
        thinned.Draws(run.summary().parameters(static_cast<int>(listed[row])).name());
  }
}

}  // namespace

absl::Status WriteFitReport(const v1::Run& run, ChainValues chains, ChainValues whole_chains,
                            const Model* model, const Blinding& blinding, const FileSink& sink,
                            const Execution& execution) {
  const ShownRun shown(blinding, run, chains);
  v1::ModelInfo info = model == nullptr ? v1::ModelInfo() : model->info();
  blinding.Hide(info);
  const std::vector<size_t> listed = ChooseParameters(shown.run().summary(), kMostListed);
  Json content = {{"kind", "fit"},
                  {"run", DescribeRun(shown.run(), listed, info)},
                  {"parameter_count", shown.run().summary().parameters_size()}};
  if (model != nullptr) {
    content["name"] = NameOfModel(model->spec());
    content["model"] = DescribeModel(*model);
    if (run.has_summary()) AddTermFigures(*model, run, whole_chains, execution, content);
    for (size_t i = 0; content.contains("notes") && i < content["notes"].size(); ++i)
      content["notes"][i] = blinding.Masked(content["notes"][i].get<std::string>());
  }
  AddDraws(shown.run(), shown.chains(), listed, content);
  RETURN_IF_ERROR(execution.status());
  return WritePage("report.html", content, sink);
}

}  // namespace steelyard
