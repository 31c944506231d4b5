// A model as samplers and optimisers see it: a log-density over the unconstrained space.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/infer/density.h"
#include "core/model/model.h"

namespace steelyard {

class Posterior : public LogDensity {
 public:
  enum class Form : uint8_t {
    // Likelihood, prior and Jacobian: what a sampler draws from.
    kDensity,
    // Without the Jacobian, so that its peak is the mode in the user's parameters.
    kPosterior,
    // The likelihood alone, wherever the prior does not vanish.
    kLikelihood,
  };

  // The model must outlive it.
  Posterior(const Model& model, Form form) : model_(model), form_(form) {}

  size_t size() const override { return model_.parameters().size(); }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;
  size_t points_together() const override { return model_.points_together(); }
  void EvaluateTogether(std::span<Point> points, const Execution& execution) const override;

  const Model& model() const { return model_; }
  // A position, in the user's parameters.
  std::vector<double> Constrained(std::span<const double> position) const;

 private:
  // The two halves of an evaluation, between which the likelihood goes.
  class Halves;

  const Model& model_;
  Form form_;
};

}  // namespace steelyard
