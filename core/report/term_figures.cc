#include "core/report/term_figures.h"

#include <algorithm>
#include <utility>

#include "core/analysis/blinding/blinding.h"
#include "core/analysis/fit/fit.h"
#include "core/analysis/predict/predict.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/base/thinning.h"
#include "core/report/residuals.h"

namespace steelyard {
namespace {

// These limits leave most of a page's bytes for the draws.
constexpr size_t kMostTermFigures = 12;
constexpr size_t kTermFigureBytes = 1'500'000;
constexpr size_t kMostHistograms = 30;
// A small panel has room to show this many bins, and to label this many levels.
constexpr size_t kMostShownBins = 120;
constexpr size_t kMostShownLevels = 30;
// With more, the bands would take a good part of a fit's time.
constexpr size_t kDrawsOfABand = 100;

// The parameters of the draw of highest `lp__`, and then of an even sample. Unlike the mean, that
// draw lies on the posterior whatever its shape.
std::vector<std::vector<double>> DrawsToShow(const Model& model, const v1::Run& run,
                                             ChainValues chains) {
  const size_t width = run.columns_size() + std::ranges::count_if(model.info().parameters(),
                                                                  &v1::ParameterInfo::unsaved);
  const size_t size = model.parameters().size();
  const size_t first = width - size - model.info().derived_size();
  std::vector<const double*> rows = {nullptr};
  for (const std::vector<double>& chain : chains) {
    for (size_t start = 0; start < chain.size(); start += width) {
      if (rows[0] == nullptr || chain[start] > *rows[0]) rows[0] = &chain[start];
    }
    for (const size_t row :
         SpreadEvenly(chain.size() / width, DivideUp(kDrawsOfABand, chains.size()),
                      RowsPerDraw(run.options())))
      rows.push_back(&chain[row * width]);
  }
  std::vector<std::vector<double>> draws;
  for (const double* row : rows) {
    if (row != nullptr) draws.emplace_back(row + first, row + first + size);
  }
  return draws;
}

Json PackedSums(std::span<const double> values, size_t group) {
  std::vector<double> sums(DivideUp(values.size(), group));
  for (size_t i = 0; i < values.size(); ++i) sums[i / group] += values[i];
  return Packed(sums);
}

// Neighbouring bins are joined where there are too many to see.
Json DescribeHistogram(const Histogram& histogram) {
  const Axis& axis = histogram.axis;
  const size_t group = DivideUp(axis.size(), kMostShownBins);
  Json described = {{"label", Clipped(axis.on)},
                    {"matched", histogram.matched},
                    {"within", Clipped(histogram.within)},
                    {"observed", PackedSums(histogram.observed, group)},
                    {"expected", PackedSums(histogram.expected, group)},
                    {"variance", PackedSums(histogram.variance, group)},
                    {"bank_rows", PackedSums(histogram.bank_rows, group)}};
  for (const auto& [name, expected] : histogram.components) {
    described["components"].push_back(
        {{"name", Clipped(name)}, {"expected", PackedSums(expected, group)}});
  }
  if (axis.edges.empty() && axis.size() <= kMostShownLevels) {
    for (const std::string& level : axis.levels) described["names"].push_back(Clipped(level));
    return described;
  }
  for (size_t i = 0; i < axis.size() + group; i += group) {
    const size_t edge = std::min(i, axis.size());
    // JSON has no infinity, so an open end becomes null.
    described["edges"].push_back(axis.edges.empty() ? static_cast<double>(edge) : axis.edges[edge]);
  }
  if (axis.edges.empty()) {
    described["label"] = Cat(Clipped(axis.on), " (its values, counted in order)");
  } else {
    described.update(
        {{"data", Packed(histogram.data_sample)}, {"bank", Packed(histogram.bank_sample)}});
  }
  return described;
}

// A model's values can reveal a blinded parameter: a constant mean is the parameter itself.
void KeepOnlyResiduals(Figure& figure) {
  figure.series.clear();
  for (Residuals& residuals : figure.residuals) {
    for (size_t i = 0; i < residuals.observed.size(); ++i)
      residuals.observed[i] -= std::exchange(residuals.expected[i], 0);
  }
}

absl::StatusOr<Json> DescribeFigure(const Term& term, Draws draws, bool blinded,
                                    const Execution& execution) {
  ASSIGN_OR_RETURN(Figure figure, term.Draw(draws, execution));
  if (blinded) KeepOnlyResiduals(figure);
  Json described = Json::object();
  for (size_t i = 0; i < std::min(figure.histograms.size(), kMostHistograms); ++i)
    described["histograms"].push_back(DescribeHistogram(figure.histograms[i]));
  for (const Residuals& residuals : figure.residuals)
    described["residuals"].push_back(DescribeResiduals(residuals));
  for (const SeriesPlot& plot : figure.series) {
    Json bands = Json::array();
    for (const SeriesPlot::Band& band : plot.bands) {
      ASSIGN_OR_RETURN(const Table all,
                       RunPredictor(band.predictor, {}, draws, kDrawsOfABand, execution));
      bands.push_back(PackedColumns(
          {{{"x", band.x}, *all.Find("q05"), *all.Find("median"), *all.Find("q95")}}));
      bands.back()["name"] = band.name;
    }
    described["series"].push_back({{"x_label", Clipped(plot.x_label)},
                                   {"y_label", Clipped(plot.y_label)},
                                   {"data", PackedColumns(plot.data)},
                                   {"bands", std::move(bands)}});
  }
  return described;
}

}  // namespace

void AddTermFigures(const Model& model, const v1::Run& run, ChainValues chains,
                    const Execution& execution, Json& content) {
  const std::vector<std::vector<double>> draws = DrawsToShow(model, run, chains);
  Json& terms = content["terms"] = Json::array();
  const bool blinded = Blinding(model).hides();
  size_t bytes = 0;
  for (size_t i = 0; i < model.term_count() && !draws.empty(); ++i) {
    if (terms.size() == kMostTermFigures || bytes > kTermFigureBytes) {
      content["notes"].push_back(
          Cat("There is no room to draw ", model.term_count() - i, " more terms."));
      return;
    }
    absl::StatusOr<Json> figure = DescribeFigure(model.term(i), draws, blinded, execution);
    if (!figure.ok())
      content["notes"].push_back(Cat("A figure is missing: ", figure.status().message()));
    if (!figure.ok() || figure->empty()) continue;
    (*figure)["name"] = Clipped(model.info().terms(i).name());
    bytes += JsonBytes(*figure);
    terms.push_back(*std::move(figure));
  }
}

}  // namespace steelyard
