// A model as samplers and optimisers see it: a log-density over the unconstrained space.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/infer/density.h"
#include "core/model/model.h"

namespace steelyard {

// Where the unconstrained space is laid on the parameters. The default is Parameters::Constrain.
struct Chart {
  // Puts a parameter's 0, if that is inside its bounds, at the position 0, where a tiny value
  // keeps its digits.
  bool from_zero = false;
  // Empty, or for each parameter: how far the ends of its periodic range are moved.
  std::vector<double> turns = {};
};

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
  Posterior(const Model& model, Form form, Chart chart = {});

  size_t size() const override { return model_.parameters().size(); }
  double Evaluate(std::span<const double> position, std::span<double> gradient,
                  const Execution& execution) const override;
  bool Excludes(std::span<const double> position) const override;
  size_t points_together() const override { return model_.points_together(); }
  void EvaluateTogether(std::span<Point> points, const Execution& execution) const override;

  // As Evaluate, with another log-likelihood, which sets the gradient in the user's parameters.
  double EvaluateWith(absl::FunctionRef<double(const Evaluation&)> log_likelihood,
                      std::span<const double> position, std::span<double> gradient) const;

  const Model& model() const { return model_; }
  Form form() const { return form_; }

  // A position, in the user's parameters. Returns the log of the Jacobian.
  double Constrain(std::span<const double> position, std::span<double> point) const;
  std::vector<double> Constrained(std::span<const double> position) const;
  std::vector<double> Unconstrained(std::span<const double> point) const;
  // The derivative of each parameter by its coordinate.
  std::vector<double> Slopes(std::span<const double> position) const;
  // What to add to a coordinate for that of Parameters::Constrain.
  double offset(size_t index) const { return offsets_.empty() ? 0 : offsets_[index]; }

 private:
  // The two halves of an evaluation, between which the likelihood goes.
  class Halves;

  // As Parameters::PullBack.
  void PullBack(std::span<const double> position, std::span<double> gradient,
                bool add_jacobian) const;

  const Model& model_;
  Form form_;
  std::vector<double> turns_;
  // The parameters that are measured from zero, and unless there are none, every offset.
  std::vector<size_t> from_zero_;
  std::vector<double> offsets_;
};

}  // namespace steelyard
