#include "core/report/term_figures.h"
#include "core/analysis/predict/predictor.h"

#include <algorithm>

#include "core/analysis/predict/bank_view.h"
#include "core/base/numbers.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

constexpr size_t kMostTermFigures = 12;
constexpr size_t kTermFigureBytes = 1'500'000;
constexpr size_t kMostCoordinates = 12;
constexpr size_t kMostShownBins = 120;
constexpr size_t kMostShownLevels = 30;
constexpr size_t kMostScattered = 1500;

// Views of the parameters in a run's rows, which hold them after the sampler's statistics.
class DrawPoints {
 public:
  DrawPoints(const Model& model, const v1::Run& run, ChainValues chains)
      : chains_(chains),
        width_(run.columns_size()),
        size_(model.parameters().size()),
        first_(width_ - size_ - model.info().derived_size()) {}

  bool empty() const { return std::ranges::all_of(chains_, &std::vector<double>::empty); }

  // The draw of highest `lp__`. Unlike the mean, it lies on the posterior whatever its shape.
  std::vector<double> Best() const {
    const double* best = nullptr;
    for (const std::vector<double>& chain : chains_) {
      for (size_t start = 0; start < chain.size(); start += width_) {
        if (best == nullptr || chain[start] > *best) best = &chain[start];
      }
    }
    return PointOf(best);
  }

  std::vector<std::vector<double>> Thinned(size_t most) const {
    std::vector<std::vector<double>> points;
    for (const std::vector<double>& chain : chains_) {
      for (const size_t row : SpreadEvenly(chain.size() / width_, DivideUp(most, chains_.size()))) {
        points.push_back(PointOf(&chain[row * width_]));
      }
    }
    return points;
  }

 private:
  std::vector<double> PointOf(const double* row) const {
    return {row + first_, row + first_ + size_};
  }

  ChainValues chains_;
  size_t width_;
  size_t size_;
  size_t first_;
};

Json PackedSums(std::span<const double> values, size_t group) {
  std::vector<double> sums(DivideUp(values.size(), group));
  for (size_t i = 0; i < values.size(); ++i) sums[i / group] += values[i];
  return Packed(sums);
}

Json PackedSample(std::span<const double> values) {
  std::vector<double> sample;
  for (const size_t i : SpreadEvenly(values.size(), kMostScattered)) sample.push_back(values[i]);
  return Packed(sample);
}

// Neighbouring bins are joined where there are too many to see.
Json DescribeProjection(const Coordinate& coordinate, std::span<const double> weights) {
  const Axis& axis = coordinate.axis;
  const Projection projection = BankView::Project(coordinate, weights);
  const size_t group = DivideUp(axis.size(), kMostShownBins);
  Json described = {{"label", Clipped(axis.on)},
                    {"observed", PackedSums(projection.observed, group)},
                    {"expected", PackedSums(projection.expected, group)},
                    {"variance", PackedSums(projection.variance, group)},
                    {"bank_rows", PackedSums(projection.bank_rows, group)}};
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
        {{"data", PackedSample(coordinate.data)}, {"bank", PackedSample(coordinate.bank)}});
  }
  return described;
}

absl::StatusOr<Json> DescribeBankTerm(const Model& model, int term, std::span<const double> point,
                                      const Execution& execution) {
  ASSIGN_OR_RETURN(const BankView view, BankView::Make(model, term, execution));
  const std::vector<double> weights = view.Weights(point, execution);
  std::vector<Json> projections(std::min(view.coordinates().size(), kMostCoordinates));
  // The strata come first, and the bank is scaled to the data in each.
  const v1::TermSpec& spec = model.spec().terms(term);
  const size_t matched =
      spec.binned().normalize() == v1::BinnedTerm::DATA ? ReweightingOf(spec).strata_size() : 0;
  execution.For(projections.size(), [&](size_t i) {
    projections[i] = DescribeProjection(view.coordinates()[i], weights);
    projections[i]["matched"] = i < matched;
  });
  return Json{{"name", Clipped(model.info().terms(term).name())}, {"projections", projections}};
}

Json DescribeGaussianTerm(const GaussianFigure& figure) {
  return {{"name", Clipped(figure.term)},
          {"x_label", Clipped(figure.x_label)},
          {"y_label", Clipped(figure.y_label)},
          {"data", PackedColumns(figure.data)},
          {"mean_function", PackedColumns(figure.mean_function)},
          {"process", PackedColumns(figure.process)}};
}

}  // namespace

void AddTermFigures(const Model& model, const v1::Run& run, ChainValues chains,
                    const Execution& execution, Json& content) {
  const DrawPoints draws(model, run, chains);
  if (draws.empty()) return;
  Json& terms = content["terms"] = Json::array();
  size_t bytes = 0;
  size_t left_out = 0;
  const auto full = [&] { return terms.size() == kMostTermFigures || bytes > kTermFigureBytes; };
  const auto add = [&](absl::StatusOr<Json> figure) {
    if (figure.ok()) {
      bytes += JsonBytes(*figure);
      terms.push_back(*std::move(figure));
    } else {
      content["notes"].push_back(Cat("A figure is missing: ", figure.status().message()));
    }
  };

  for (int term = 0; term < model.info().terms_size(); ++term) {
    if (model.info().terms(term).bank_rows() == 0) continue;
    if (full()) {
      ++left_out;
    } else {
      add(DescribeBankTerm(model, term, draws.Best(), execution));
    }
  }
  const auto gaussians = GaussianFigures(model, draws.Thinned(kMostPredictionPoints), execution);
  if (!gaussians.ok()) return add(gaussians.status());
  for (const GaussianFigure& figure : *gaussians) {
    if (full()) {
      ++left_out;
    } else {
      add(DescribeGaussianTerm(figure));
    }
  }
  if (left_out > 0)
    content["notes"].push_back(Cat("There is no room to draw ", left_out, " more terms."));
}

}  // namespace steelyard
