#include "core/analysis/predict/predict.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/analysis/predict/formula_predictor.h"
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

// The term that the options name, or else all.
absl::StatusOr<std::vector<size_t>> TermsAsked(const Model& model, const PredictOptions& options) {
  std::vector<std::string> names;
  std::vector<size_t> terms;
  for (const v1::TermInfo& term : model.info().terms()) {
    if (options.term().empty() || options.term() == term.name()) terms.push_back(names.size());
    names.push_back(term.name());
  }
  if (options.term().empty() || !terms.empty()) return terms;
  return BadInput("there is no term ", Quoted(options.term()), Suggestion(options.term(), names));
}

absl::StatusOr<size_t> TermToPredict(const Model& model, const PredictOptions& options,
                                     std::vector<size_t> terms) {
  std::erase_if(terms, [&](size_t term) {
    const std::vector<Term::Quantity> quantities = model.term(term).quantities();
    return options.has_quantity() ? std::ranges::count(quantities, options.quantity()) == 0
                                  : quantities.empty();
  });
  if (terms.size() == 1) return terms.front();
  if (terms.size() > 1) {
    return BadInput(terms.size(), " terms can predict, such as ",
                    Quoted(model.info().terms(terms[0]).name()), " and ",
                    Quoted(model.info().terms(terms[1]).name()), ": name one");
  }
  const std::string& asked = options.term();
  return BadInput(asked.empty() ? "no term can" : Cat("term ", Quoted(asked), " cannot"),
                  " predict",
                  options.has_quantity() ? " " + NameOfQuantity(options.quantity()) : "", ": ",
                  ListQuantities(model), ". A formula can be predicted for any term");
}

absl::StatusOr<Predictor> PredictorFor(const Model& model, PredictOptions options,
                                       const KeptRows* inputs, const Execution& execution) {
  ASSIGN_OR_RETURN(const std::vector<size_t> terms, TermsAsked(model, options));
  if (!options.formula().empty()) {
    return MakeFormulaPredictor(model, options.formula(), inputs, terms, execution);
  }
  ASSIGN_OR_RETURN(const size_t index, TermToPredict(model, options, terms));
  const Term& term = model.term(index);
  if (!options.has_quantity()) options.set_quantity(term.quantities().front());
  return term.MakePredictor(options, inputs, execution);
}

absl::Status CheckPredictionRequest(const Model& model, const PredictOptions& options,
                                    Draws points) {
  if (!PredictOptions::Quantity_IsValid(options.quantity())) {
    return BadInput("unknown quantity ", static_cast<int>(options.quantity()));
  }
  if (options.has_quantity() && !options.formula().empty()) {
    return BadInput("ask for a quantity or a formula, not both");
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
  if (inputs != nullptr && inputs->rows() == 0) return BadInput("the table of inputs has no rows");
  const KeptRows rows = inputs == nullptr ? KeptRows() : KeptRows::All("inputs", inputs);
  ASSIGN_OR_RETURN(const Predictor predictor,
                   PredictorFor(model, options, inputs == nullptr ? nullptr : &rows, execution));
  // Quantiles need every point's values at once.
  constexpr size_t kMostValues = 50'000'000;
  const size_t most_points = std::clamp<size_t>(kMostValues / std::max<size_t>(predictor.rows, 1),
                                                kFewestPredictionPoints, kMostPredictionPoints);
  return RunPredictor(predictor, options, points, most_points, execution, max_bytes);
}

}  // namespace steelyard
