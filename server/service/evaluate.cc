#include "server/service/evaluate.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "server/system/limits.h"

namespace steelyard::server {
namespace {

using Request = v1::EvaluateRequest;
using Doubles = google::protobuf::RepeatedField<double>;

// Enough that threads end together, and few enough that handing them out costs nothing.
constexpr size_t kBlocksPerThread = 64;
// With this many points for every thread, sharing each point between threads would only add cost.
constexpr size_t kPointsPerThread = 8;
// The points under way may take this part of the budget, which leaves room for their model.
constexpr size_t kBatchesInABudget = 2;

absl::StatusOr<size_t> CountPoints(const Model& model, const Request& request) {
  const size_t size = model.parameters().size();
  const size_t values = request.points_size();
  if (request.count() < 0) return BadInput("the count of points is negative");
  size_t count = request.count();
  if (count == 0) count = size == 0 ? 1 : values / size;
  if (count * size != values) {
    std::string names;
    for (const auto& parameter : model.info().parameters()) {
      if (names.size() < kLongestError) names += Cat(names.empty() ? " (" : ", ", parameter.name());
    }
    return BadInput("got ", values, " values",
                    request.count() > 1 ? Cat(" for ", count, " points") : "", ", but a point has ",
                    size, names, size > 0 ? ")" : "");
  }
  const size_t most = request.bank_health() ? kMostHealthPoints : kMostPoints;
  if (count > most || (count > 1 && values > kMostPointValues)) {
    return OverLimit("a batch may have ", most, " points and ", kMostPointValues,
                     " values; this one has ", count, " and ", values);
  }
  return count;
}

absl::Status CheckSpace(const Model& model, const Request& request) {
  if (!Request::Space_IsValid(request.space())) return BadInput("the space is not a known one");
  if (request.space() != Request::UNIT_CUBE) return absl::OkStatus();
  if (request.gradient()) return BadInput("there are no gradients in the unit cube");
  if (model.parameters().conditions()) {
    return BadInput(
        "a prior that `require` cuts has no quantiles: use the log-posterior, or write the "
        "conditions into the priors' bounds");
  }
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    if (model.parameters().has_proper_prior(i)) continue;
    return BadInput("the prior of ", Quoted(model.info().parameters(i).name()),
                    " has no quantiles: give it finite bounds");
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const Model& model, const Request& request) {
  const bool in_cube = request.space() == Request::UNIT_CUBE;
  const size_t size = model.parameters().size();
  for (int i = 0; i < request.points_size(); ++i) {
    const double value = request.points(i);
    if (in_cube ? value >= 0 && value <= 1 : !std::isnan(value)) continue;
    return BadInput("point ", i / size + 1, ": ", Quoted(model.info().parameters(i % size).name()),
                    " is ",
                    std::isnan(value) ? "NaN" : FormatNumber(value) + ", outside the unit cube");
  }
  return absl::OkStatus();
}

// One request and its response. Different points may be evaluated at once.
class Batch {
 public:
  Batch(const Model& model, const Request& request, size_t count)
      : model_(model), request_(request), size_(model.parameters().size()) {
    const int values = request.points_size();
    const bool likelihood = !request.prior_only();
    response_.mutable_log_prior()->Resize(count, 0);
    if (likelihood) response_.mutable_log_likelihood()->Resize(count, 0);
    if (request.gradient()) response_.mutable_prior_gradient()->Resize(values, 0);
    if (request.gradient() && likelihood)
      response_.mutable_likelihood_gradient()->Resize(values, 0);
    if (request.space() != Request::NATURAL) response_.mutable_natural()->Resize(values, 0);
    if (request.bank_health()) health_.resize(count);
  }

  // The points from `first` up to `end`, together.
  void Evaluate(size_t first, size_t end, const Execution& execution) {
    absl::InlinedVector<Evaluation, 8> likelihoods;
    for (size_t i = first; i < end; ++i)
      likelihoods.push_back({PriorAt(i), Part(*response_.mutable_likelihood_gradient(), i)});
    if (!request_.prior_only()) model_.LogLikelihoods(likelihoods, execution);
    for (size_t i = first; i < end; ++i) {
      const auto& [point, gradient, value] = likelihoods[i - first];
      if (!request_.prior_only())
        response_.set_log_likelihood(i, InCallersSpace(value, Given(i), gradient, false));
      if (request_.bank_health()) health_[i] = model_.Health(point, execution);
    }
  }

  v1::EvaluateResponse Finish() && {
    for (const auto& terms : health_)
      response_.mutable_bank_health()->Add(terms.begin(), terms.end());
    return std::move(response_);
  }

 private:
  bool unconstrained() const { return request_.space() == Request::UNCONSTRAINED; }

  std::span<const double> Given(size_t index) const {
    return {request_.points().data() + index * size_, size_};
  }

  // Fills in a point's prior, and returns the point in the user's parameters.
  std::span<const double> PriorAt(size_t index) {
    const Parameters& parameters = model_.parameters();
    const std::span<const double> given = Given(index);
    const std::span<double> natural = Part(*response_.mutable_natural(), index);
    if (request_.space() == Request::UNIT_CUBE) {
      parameters.FromUnitCube(given, natural);
      return natural;
    }
    const double log_jacobian = unconstrained() ? parameters.Constrain(given, natural) : 0;
    const std::span<const double> point = unconstrained() ? natural : given;
    const std::span<double> gradient = Part(*response_.mutable_prior_gradient(), index);
    const double value = parameters.LogPrior(point, gradient) + log_jacobian;
    response_.set_log_prior(index, InCallersSpace(value, given, gradient, true));
    return point;
  }

  // One point's values, or none if the field was not asked for.
  std::span<double> Part(Doubles& field, size_t index) const {
    if (field.empty()) return {};
    return {field.mutable_data() + index * size_, size_};
  }

  // Returns the value to report, and moves its gradient to the space of the request.
  double InCallersSpace(double value, std::span<const double> given, std::span<double> gradient,
                        bool add_jacobian) const {
    if (std::isnan(value) || value == -kInfinity) {
      std::ranges::fill(gradient, 0);
      return -kInfinity;
    }
    if (unconstrained() && !gradient.empty()) {
      model_.parameters().PullBack(given, gradient, add_jacobian);
    }
    return value;
  }

  const Model& model_;
  const Request& request_;
  const size_t size_;
  v1::EvaluateResponse response_;
  std::vector<std::vector<v1::BankHealth>> health_;
};

}  // namespace

absl::StatusOr<v1::EvaluateResponse> EvaluateBatch(const Model& model, const Request& request,
                                                   size_t budget, const Execution& execution) {
  ASSIGN_OR_RETURN(const size_t count, CountPoints(model, request));
  RETURN_IF_ERROR(CheckSpace(model, request));
  RETURN_IF_ERROR(CheckValues(model, request));

  const size_t threads = execution.pool == nullptr ? 1 : execution.pool->threads();
  const size_t together = model.points_together();
  const size_t wanted = std::min(DivideUp(count, together), threads);
  const size_t point_bytes = std::max<size_t>(1, model.info().evaluation_bytes());
  const size_t room = std::max<size_t>(1, budget / kBatchesInABudget / point_bytes);
  const bool cramped = room < wanted;
  const size_t block_size =
      cramped ? DivideUp(count, room)
              : RoundUp(std::max<size_t>(1, count / (threads * kBlocksPerThread)), together);
  const bool share_points = cramped || count < kPointsPerThread * threads * together;
  const Execution within_point = {.pool = share_points ? execution.pool : nullptr,
                                  .stop = execution.stop};
  Batch batch(model, request, count);
  execution.For(DivideUp(count, block_size), [&](size_t block) {
    const size_t end = std::min(count, (block + 1) * block_size);
    for (size_t i = block * block_size; i < end && !execution.stopped(); i += together) {
      batch.Evaluate(i, std::min(end, i + together), within_point);
    }
  });
  RETURN_IF_ERROR(execution.status());
  return std::move(batch).Finish();
}

}  // namespace steelyard::server
