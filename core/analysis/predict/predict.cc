#include "core/analysis/predict/predict.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/analysis/predict/predictor.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

using v1::PredictOptions;

bool IsOfABank(PredictOptions::Quantity quantity) {
  return quantity == PredictOptions::HISTOGRAM || quantity == PredictOptions::WEIGHTS;
}

bool CanPredict(const v1::TermSpec& term, const PredictOptions& options) {
  if (term.has_rows()) return false;
  return !options.has_quantity() || IsOfABank(options.quantity()) != term.has_gaussian();
}

absl::StatusOr<size_t> TermToPredict(const v1::ModelSpec& spec, const PredictOptions& options) {
  std::vector<std::string> names;
  std::vector<std::string> able;
  for (const v1::TermSpec& term : spec.terms()) {
    names.push_back(term.name());
    if (CanPredict(term, options)) able.push_back(term.name());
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
    const std::string quantity = PredictOptions::Quantity_Name(options.quantity());
    return BadInput(asked.empty() ? "no term can" : Cat("term ", Quoted(asked), " cannot"),
                    " predict", options.has_quantity() ? " " + absl::AsciiStrToLower(quantity) : "",
                    ": a gaussian term gives latent, mean, components and observations, and a "
                    "term with a bank gives histogram and weights");
  }
  return std::ranges::find(names, asked.empty() ? able[0] : asked) - names.begin();
}

absl::Status CheckPredictionRequest(const Model& model, const PredictOptions& options,
                                    PredictionPoints points) {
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

absl::StatusOr<Predictor> MakePredictor(const Model& model, size_t term,
                                        const PredictOptions& options,
                                        const std::shared_ptr<const Table>& inputs,
                                        const Execution& execution) {
  if (!model.spec().terms(term).has_gaussian()) {
    if (inputs != nullptr) return BadInput("a term with a bank takes no table of inputs");
    return BankPredictor(model, term, options.quantity(), execution);
  }
  if (inputs == nullptr) {
    ASSIGN_OR_RETURN(const KeptRows data, GaussianData(model, term, execution));
    return GaussianPredictor(model, term, options, data, execution);
  }
  if (inputs->rows() == 0) return BadInput("the table of inputs has no rows");
  return GaussianPredictor(model, term, options, KeptRows::All("inputs", inputs), execution);
}

}  // namespace

absl::StatusOr<Table> Predict(const Model& model, const PredictOptions& options,
                              const std::shared_ptr<const Table>& inputs, PredictionPoints points,
                              const Execution& execution, size_t max_bytes) {
  RETURN_IF_ERROR(CheckPredictionRequest(model, options, points));
  ASSIGN_OR_RETURN(const size_t term, TermToPredict(model.spec(), options));
  ASSIGN_OR_RETURN(const Predictor predictor,
                   MakePredictor(model, term, options, inputs, execution));
  // Quantiles need every point's values at once.
  constexpr size_t kMostValues = 50'000'000;
  const size_t most_points = std::clamp<size_t>(kMostValues / std::max<size_t>(predictor.rows, 1),
                                                kFewestPredictionPoints, kMostPredictionPoints);
  return RunPredictor(predictor, options, points, most_points, execution, max_bytes);
}

}  // namespace steelyard
