#include "core/analysis/compare/pointwise.h"

#include <algorithm>

namespace steelyard {

Observations::Observations(const Model& model, std::span<const double> point,
                           const Execution& execution)
    : model_(model) {
  for (size_t i = 0; i < model.term_count(); ++i) {
    if (model.weight(i) == 0 || model.term_tables(i).data.empty()) continue;
    terms_.push_back({i, model.term(i).Pointwise(point, execution).size()});
    size_ += terms_.back().count;
  }
  std::ranges::sort(terms_, {},
                    [&](const OfTerm& of) { return model.info().terms(of.term).name(); });
}

absl::StatusOr<std::vector<double>> Observations::LogLikelihoods(Draws draws,
                                                                 const Execution& execution) const {
  if (draws.size() * size_ > kMostPointwiseValues) {
    return OverLimit("pointwise log-likelihoods may hold at most ", kMostPointwiseValues,
                     " values, not ", draws.size(), " draws of ", size_, " observations");
  }
  std::vector<double> values(draws.size() * size_);
  execution.For(draws.size(), [&](size_t draw) {
    double* next = values.data() + draw * size_;
    for (const OfTerm& of : terms_) {
      for (const double value : model_.term(of.term).Pointwise(draws[draw], execution))
        *next++ = model_.weight(of.term) * value;
    }
  });
  RETURN_IF_ERROR(execution.status());
  return values;
}

Table Observations::Describe(const OfTerm& term, const Execution& execution) const {
  const KeptRows data = model_.KeptRowsOf(model_.term_tables(term.term).data);
  if (data.indices.size() == term.count) return data.table->Select(data.indices);
  const Term& source = model_.term(term.term);
  if (std::ranges::count(source.quantities(), v1::PredictOptions::HISTOGRAM) == 0) return {};
  v1::PredictOptions options;
  options.set_quantity(v1::PredictOptions::HISTOGRAM);
  const absl::StatusOr<Predictor> bins = source.MakePredictor(options, nullptr, execution);
  return bins.ok() && bins->rows == term.count ? bins->places() : Table();
}

Column Observations::TermNames() const {
  std::vector<std::string> labels;
  std::vector<uint32_t> codes;
  for (const OfTerm& of : terms_) {
    codes.insert(codes.end(), of.count, labels.size());
    labels.push_back(model_.info().terms(of.term).name());
  }
  return LabelColumn("term", std::move(labels), std::move(codes));
}

}  // namespace steelyard
