// Runs a predictor over a posterior's draws.

#include "core/analysis/predict/predict.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/analysis/predict/mixture.h"
#include "core/base/text.h"
#include "core/base/thinning.h"

namespace steelyard {
namespace {

// Each joint draw comes from one of the points, picked at random.
struct DrawPlan {
  DrawPlan(const v1::PredictOptions& options, size_t points) : streams(points) {
    for (int draw = 0; draw < options.draws(); ++draw) {
      Random stream(options.seed(), Purpose::kPrediction, draw);
      const size_t point = stream.Below(points);
      places.emplace_back(point, streams[point].size());
      streams[point].push_back(stream);
    }
  }

  std::vector<std::vector<Random>> streams;
  // For each draw, its point and its place among that point's.
  std::vector<std::pair<size_t, size_t>> places;
};

Table JoinColumns(Table places, std::vector<Column> results) {
  std::set<std::string> taken;
  for (const Column& result : results) taken.insert(result.name);
  for (Column& place : std::views::reverse(places.columns)) {
    while (!taken.insert(place.name).second) place.name += "_input";
  }
  std::ranges::move(results, std::back_inserter(places.columns));
  return places;
}

}  // namespace

absl::StatusOr<Table> RunPredictor(const Predictor& predictor, const v1::PredictOptions& options,
                                   Draws points, size_t most_points, const Execution& execution,
                                   size_t max_bytes) {
  const std::vector<uint32_t> picks = SpreadEvenly(points.size(), most_points);
  // Those of MixtureColumns. Each point has a mean and a variance too.
  constexpr int kSummaryColumns = 6;
  const double columns = 2.0 * picks.size() + options.draws() + kSummaryColumns;
  const double result_bytes = columns * predictor.rows * sizeof(double);
  if (const double bytes = result_bytes + predictor.work_bytes; bytes > max_bytes) {
    return OverLimit("a prediction of ", predictor.rows, " rows",
                     options.draws() > 0 ? " with joint draws" : "", " needs ", FormatBytes(bytes),
                     ", but only ", FormatBytes(max_bytes), " may be used: ask for fewer rows");
  }

  DrawPlan plan(options, picks.size());
  std::vector<Prediction> predictions(picks.size());
  std::vector<absl::Status> failures(picks.size());
  const int threads = execution.pool != nullptr ? execution.pool->threads() : 1;
  const bool room_for_all = result_bytes + threads * predictor.work_bytes <= max_bytes;
  const Execution over_points{room_for_all ? execution.pool : nullptr, execution.stop};
  over_points.For(picks.size(), [&](size_t i) {
    absl::StatusOr<Prediction> one = predictor.at(points[picks[i]], plan.streams[i], execution);
    failures[i] = one.status();
    if (one.ok()) predictions[i] = *std::move(one);
  });
  RETURN_IF_ERROR(execution.status());
  for (size_t i = 0; i < picks.size(); ++i) {
    RETURN_IF_ERROR(
        At(points.size() == 1 ? "at this point" : Cat("at draw ", picks[i] + 1), failures[i]));
  }

  std::vector<Column> results = MixtureColumns(predictions, execution);
  RETURN_IF_ERROR(execution.status());
  for (size_t draw = 0; draw < plan.places.size(); ++draw) {
    const auto [point, place] = plan.places[draw];
    results.push_back({Cat("draw_", draw + 1), std::move(predictions[point].draws[place])});
  }
  return JoinColumns(predictor.places(), std::move(results));
}

}  // namespace steelyard
