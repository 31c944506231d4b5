#include <algorithm>
#include <cmath>
#include <memory>

#include "core/analysis/predict/bank_view.h"
#include "core/analysis/predict/predictor.h"

namespace steelyard {
namespace {

// A bank's predictions are certain, given the parameters.
template <typename Values>
Predictor CertainPredictor(const BankTerm& term, size_t rows, const Values& values) {
  return {.rows = rows,
          .at = [&term, values](std::span<const double> point, std::span<Random> streams,
                                const Execution& execution) -> absl::StatusOr<gp::Conditional> {
            gp::Conditional result(0, 0);
            result.means = values(point, execution);
            RETURN_IF_ERROR(execution.status());
            if (!std::ranges::all_of(result.means, [](double x) { return std::isfinite(x); })) {
              return BadInput(term.Explain(point));
            }
            result.variances.resize(result.means.size());
            result.draws.assign(streams.size(), result.means);
            return result;
          }};
}

Table BinPlaces(const BankTerm& term) {
  Table places;
  for (size_t index = 0; index < term.grid().axes.size(); ++index) {
    const Axis& axis = term.grid().axes[index];
    std::vector<uint32_t> cells;
    for (const Bin& bin : term.bins()) cells.push_back(term.grid().Locate(bin.cell)[index]);
    if (axis.edges.empty()) {
      places.columns.push_back(LabelColumn(axis.on, axis.levels, std::move(cells)));
      continue;
    }
    for (const int side : {0, 1}) {
      Column& edge = places.columns.emplace_back(Column{axis.on + (side == 0 ? "_low" : "_high")});
      for (const uint32_t cell : cells) edge.numbers.push_back(axis.edges[cell + side]);
    }
  }
  Column& observed = places.columns.emplace_back(Column{"observed"});
  for (const Bin& bin : term.bins()) observed.numbers.push_back(bin.data);
  return places;
}

// The bins of each coordinate, one after another.
Table ProjectionPlaces(const BankView& view) {
  Column component{"component"};
  Column low{"low"};
  Column high{"high"};
  Column observed{"observed"};
  const auto label = [&](const std::string& text) {
    const size_t code = std::ranges::find(component.labels, text) - component.labels.begin();
    if (code == component.labels.size()) component.labels.push_back(text);
    component.codes.push_back(code);
    component.numbers.push_back(kNaN);
  };
  for (const Coordinate& coordinate : view.coordinates()) {
    const Axis& axis = coordinate.axis;
    const std::vector<double> counts = BankView::Project(coordinate, {}).observed;
    for (size_t bin = 0; bin < axis.size(); ++bin) {
      label(axis.edges.empty() ? Cat(axis.on, " = ", axis.levels[bin]) : axis.on);
      low.numbers.push_back(axis.edges.empty() ? kNaN : axis.edges[bin]);
      high.numbers.push_back(axis.edges.empty() ? kNaN : axis.edges[bin + 1]);
      observed.numbers.push_back(counts[bin]);
    }
  }
  return {{component, low, high, observed}};
}

Predictor BinsPredictor(const BankTerm& term) {
  Predictor predictor =
      CertainPredictor(term, term.bins().size(), [&term](auto point, const Execution& execution) {
        return term.ExpectedCounts(term.Weigh(point, execution));
      });
  predictor.places = [&term] { return BinPlaces(term); };
  return predictor;
}

Predictor ProjectionsPredictor(const BankTerm& term, const std::shared_ptr<const BankView>& view) {
  size_t bins = 0;
  for (const Coordinate& coordinate : view->coordinates()) bins += coordinate.axis.size();
  Predictor predictor =
      CertainPredictor(term, bins, [view](auto point, const Execution& execution) {
        const std::vector<double> weights = view->Weights(point, execution);
        std::vector<double> counts;
        for (const Coordinate& coordinate : view->coordinates()) {
          std::ranges::copy(BankView::Project(coordinate, weights).expected,
                            std::back_inserter(counts));
        }
        return counts;
      });
  predictor.places = [view] { return ProjectionPlaces(*view); };
  predictor.work_bytes = (view->bank_rows().back() + 1.0) * sizeof(double);
  return predictor;
}

Predictor WeightsPredictor(const BankTerm& term, const std::shared_ptr<const BankView>& view) {
  Predictor predictor = CertainPredictor(
      term, view->bank_rows().size(),
      [view](auto point, const Execution& execution) { return view->Weights(point, execution); });
  predictor.places = [view] {
    return Table{{{"row", {view->bank_rows().begin(), view->bank_rows().end()}}}};
  };
  return predictor;
}

}  // namespace

absl::StatusOr<Predictor> BankPredictor(const Model& model, size_t term,
                                        v1::PredictOptions::Quantity quantity,
                                        const Execution& execution) {
  const auto& bank_term = dynamic_cast<const BankTerm&>(model.term(term));
  const bool weights = quantity == v1::PredictOptions::WEIGHTS;
  if (!weights && model.spec().terms(term).has_binned()) return BinsPredictor(bank_term);
  ASSIGN_OR_RETURN(BankView made, BankView::Make(model, term, execution));
  const auto view = std::make_shared<const BankView>(std::move(made));
  return weights ? WeightsPredictor(bank_term, view) : ProjectionsPredictor(bank_term, view);
}

}  // namespace steelyard
