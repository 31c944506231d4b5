#include "core/analysis/predict/predict.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

using v1::PredictOptions;

std::string NameOfQuantity(Term::Quantity quantity) {
  return absl::AsciiStrToLower(PredictOptions::Quantity_Name(quantity));
}

// As in "'a' gives latent, mean; 'b' gives nothing", for the first few terms.
std::string ListQuantities(const Model& model) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> terms;
  for (size_t i = 0; i < std::min(kMostListed, model.term_count()); ++i) {
    std::vector<std::string> names;
    std::ranges::transform(model.term(i).quantities(), std::back_inserter(names), NameOfQuantity);
    terms.push_back(Cat(Quoted(model.info().terms(i).name()), " gives ",
                        names.empty() ? "nothing" : absl::StrJoin(names, ", ")));
  }
  return absl::StrJoin(terms, "; ");
}

absl::StatusOr<size_t> TermToPredict(const Model& model, const PredictOptions& options) {
  std::vector<std::string> names;
  std::vector<std::string> able;
  for (size_t i = 0; i < model.term_count(); ++i) {
    const std::vector<Term::Quantity> quantities = model.term(i).quantities();
    names.push_back(model.info().terms(i).name());
    if (options.has_quantity() ? std::ranges::count(quantities, options.quantity()) > 0
                               : !quantities.empty()) {
      able.push_back(names.back());
    }
  }
  const std::string& asked = options.term();
  if (!asked.empty() && std::ranges::count(names, asked) == 0) {
    return BadInput("there is no term ", Quoted(asked), Suggestion(asked, names));
  }
  if (asked.empty() && able.size() > 1) {
    return BadInput(able.size(), " terms can predict, such as ", Quoted(able[0]), " and ",
                    Quoted(able[1]), ": name one");
  }
  if (asked.empty() ? able.empty() : std::ranges::count(able, asked) == 0) {
    return BadInput(asked.empty() ? "no term can" : Cat("term ", Quoted(asked), " cannot"),
                    " predict",
                    options.has_quantity() ? " " + NameOfQuantity(options.quantity()) : "", ": ",
                    ListQuantities(model));
  }
  return std::ranges::find(names, asked.empty() ? able[0] : asked) - names.begin();
}

absl::Status CheckPredictionRequest(const Model& model, const PredictOptions& options,
                                    Draws points) {
  if (!PredictOptions::Quantity_IsValid(options.quantity())) {
    return BadInput("unknown quantity ", static_cast<int>(options.quantity()));
  }
  if (options.draws() < 0 || options.draws() > kMostPredictionDraws) {
    return BadInput("the number of joint draws must be from 0 to ", kMostPredictionDraws);
  }
  if (points.empty()) return BadInput("a prediction needs at least one point");
  for (const std::vector<double>& point : points) {
    if (point.size() != model.parameters().size()) {
      return BadInput("a point has ", point.size(), " values for ", model.parameters().size(),
                      " parameters");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Table> Predict(const Model& model, const PredictOptions& options,
                              const std::shared_ptr<const Table>& inputs, Draws points,
                              const Execution& execution, size_t max_bytes) {
  RETURN_IF_ERROR(CheckPredictionRequest(model, options, points));
  ASSIGN_OR_RETURN(const size_t index, TermToPredict(model, options));
  const Term& term = model.term(index);
  PredictOptions resolved = options;
  if (!options.has_quantity()) resolved.set_quantity(term.quantities().front());
  if (inputs != nullptr && inputs->rows() == 0) return BadInput("the table of inputs has no rows");
  const KeptRows rows = inputs == nullptr ? KeptRows() : KeptRows::All("inputs", inputs);
  ASSIGN_OR_RETURN(const Predictor predictor,
                   term.MakePredictor(resolved, inputs == nullptr ? nullptr : &rows, execution));
  // Quantiles need every point's values at once.
  constexpr size_t kMostValues = 50'000'000;
  const size_t most_points = std::clamp<size_t>(kMostValues / std::max<size_t>(predictor.rows, 1),
                                                kFewestPredictionPoints, kMostPredictionPoints);
  return RunPredictor(predictor, options, points, most_points, execution, max_bytes);
}

}  // namespace steelyard
