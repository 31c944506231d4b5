#include <algorithm>
#include <numeric>

#include "core/base/thinning.h"
#include "core/report/page.h"
#include "core/report/report.h"
#include "core/report/residuals.h"

namespace steelyard {
namespace {

constexpr size_t kMostPredictedRows = 3000;
constexpr size_t kMostComponents = 12;
constexpr size_t kMostInputs = 4;

// The columns of numbers that say where a row lies, and that vary.
std::vector<const Column*> InputsOf(const Table& prediction) {
  std::vector<const Column*> inputs;
  for (const Column& column : prediction.columns) {
    if (column.name == "mean" || column.name == "observed" || inputs.size() == kMostInputs) break;
    if (column.has_text() ||
        std::ranges::adjacent_find(column.numbers, std::not_equal_to()) == column.numbers.end())
      continue;
    inputs.push_back(&column);
  }
  return inputs;
}

Json PackedRows(const Column& column, std::span<const uint32_t> rows) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const uint32_t row : rows) values.push_back(column.numbers[row]);
  return Packed(values);
}

Json DescribeSeries(const Table& prediction, std::span<const Column* const> inputs,
                    std::span<const uint32_t> all_rows) {
  std::vector<uint32_t> rows = SpreadEvenly(all_rows.size(), kMostPredictedRows);
  for (uint32_t& row : rows) row = all_rows[row];
  Json series = {{"rows", all_rows.size()},
                 {"row", Packed(std::vector<double>(rows.begin(), rows.end()))},
                 {"inputs", Json::array()}};
  for (const Column* input : inputs) {
    series["inputs"].push_back(
        {{"name", Clipped(input->name)}, {"values", PackedRows(*input, rows)}});
  }
  for (const char* name : {"q05", "median", "q95", "observed", "draw_1", "draw_2", "draw_3"}) {
    if (const Column* column = prediction.Find(name)) series[name] = PackedRows(*column, rows);
  }
  return series;
}

}  // namespace

std::vector<Residuals> DataOfPrediction(const Model& model, const v1::PredictOptions& options,
                                        Draws points, const Execution& execution) {
  using Options = v1::PredictOptions;
  const Options::Quantity quantity = options.quantity();
  if (!options.formula().empty() || (quantity != Options::LATENT && quantity != Options::MEAN &&
                                     quantity != Options::OBSERVATIONS))
    return {};
  for (size_t i = 0; i < model.term_count(); ++i) {
    if (std::ranges::count(model.term(i).quantities(), quantity) == 0 ||
        (!options.term().empty() && options.term() != model.info().terms(i).name()))
      continue;
    absl::StatusOr<Figure> figure = model.term(i).Draw(points.first(1), execution);
    if (figure.ok()) return std::move(figure->residuals);
  }
  return {};
}

absl::Status WritePredictionFiles(const Table& prediction, std::span<const Residuals> data,
                                  std::string_view name, const FileSink& sink) {
  RETURN_IF_ERROR(WriteCsv("prediction.csv", prediction, sink));
  const Column* component = prediction.Find("component");
  const bool split = component != nullptr && component->has_text();
  std::vector<std::vector<uint32_t>> groups(split ? component->labels.size() : 1);
  for (uint32_t row = 0; row < prediction.rows(); ++row)
    groups[split ? component->codes[row] : 0].push_back(row);

  const std::vector<const Column*> inputs = InputsOf(prediction);
  Json content = {{"kind", "prediction"}, {"name", name}};
  for (size_t i = 0; i < std::min(groups.size(), kMostComponents); ++i) {
    Json series = DescribeSeries(prediction, inputs, groups[i]);
    if (split) series["name"] = Clipped(component->labels[i]);
    for (size_t k = 0; k < inputs.size() && !data.empty(); ++k)
      series["inputs"][k]["data"] = DescribeDataAlong(data.front(), inputs[k]->name);
    content["series"].push_back(std::move(series));
  }
  return WritePage("prediction.html", content, sink);
}

}  // namespace steelyard
