#include "core/analysis/fit/checkpoint.h"

#include <vector>

namespace steelyard {
namespace {

using StoredPoint = v1::ChainCheckpoint::Point;
using StoredPoints = google::protobuf::RepeatedPtrField<StoredPoint>;
using StoredNumbers = google::protobuf::RepeatedField<double>;

void Store(const std::vector<double>& numbers, StoredNumbers* stored) {
  stored->Add(numbers.begin(), numbers.end());
}

void Store(const Point& point, StoredPoint* stored) {
  Store(point.position, stored->mutable_position());
  Store(point.gradient, stored->mutable_gradient());
  stored->set_log_density(point.log_density);
}

void Store(const std::vector<Point>& points, StoredPoints* stored) {
  for (const Point& point : points) Store(point, stored->Add());
}

// Remembers whether everything that it read had the right size.
class CheckpointReader {
 public:
  explicit CheckpointReader(size_t size) : size_(size) {}

  void Expect(bool condition) { sound_ = sound_ && condition; }

  absl::Status status() const {
    return sound_ ? absl::OkStatus()
                  : absl::DataLossError("the checkpoint does not suit this model and sampler");
  }

  std::vector<double> Numbers(const StoredNumbers& stored, size_t count) {
    Expect(static_cast<size_t>(stored.size()) == count);
    return {stored.begin(), stored.end()};
  }

  Point ReadPoint(const StoredPoint& stored, bool needs_gradient) {
    return {Numbers(stored.position(), size_),
            Numbers(stored.gradient(), needs_gradient || stored.gradient_size() > 0 ? size_ : 0),
            stored.log_density()};
  }

  std::vector<Point> ReadPoints(const StoredPoints& stored, bool needs_gradients) {
    std::vector<Point> points;
    for (const StoredPoint& point : stored) points.push_back(ReadPoint(point, needs_gradients));
    return points;
  }

  Metric ReadMetric(const StoredNumbers& stored) {
    const bool dense = static_cast<size_t>(stored.size()) > size_;
    return {size_, Numbers(stored, dense ? size_ * (size_ + 1) / 2 : size_)};
  }

  Metric ReadMetric(const v1::ChainCheckpoint::Nuts& nuts) {
    if (nuts.stretches().empty()) return ReadMetric(nuts.metric());
    std::vector<Stretch> stretches;
    for (const auto& stored : nuts.stretches())
      stretches.push_back({stored.factor(), Numbers(stored.direction(), size_)});
    return {size_, Numbers(nuts.metric(), size_), std::move(stretches)};
  }

  RunningMoments ReadMoments(const v1::ChainCheckpoint::Moments& stored) {
    Expect(stored.count() >= 0);
    const size_t size = stored.count() == 0 ? 0 : size_;
    return {stored.count(), Numbers(stored.means(), size), Numbers(stored.squares(), size)};
  }

  // The first release kept all the draws of a large model's warm-up, in place of their moments.
  std::array<DrawMoments, 2> ReadWindows(const v1::ChainCheckpoint::Nuts& nuts,
                                         std::span<const Point> draws) {
    std::array<DrawMoments, 2> windows;
    if (static_cast<size_t>(nuts.windows_size()) == 2 * windows.size()) {
      for (size_t k = 0; k < windows.size(); ++k)
        windows[k] = {ReadMoments(nuts.windows(2 * k)), ReadMoments(nuts.windows(2 * k + 1))};
      for (const DrawMoments& window : windows)
        Expect(window.positions.count == window.gradients.count);
    } else if (size_ > kMaxDenseMetric && sound_) {
      for (const Point& draw : draws.subspan(draws.size() / 2)) windows[1].Add(draw);
    }
    return windows;
  }

  Component ReadComponent(const v1::FitPlan::Component& stored) {
    Expect(stored.weight() > 0);
    return {stored.weight(), Numbers(stored.centre(), size_), ReadMetric(stored.metric())};
  }

  StandIn ReadStandIn(const v1::ChainCheckpoint::StandIn& stored) {
    Expect(stored.degree() >= 1 && stored.degree() <= kMaxStandInDegree);
    if (!sound_) return {};
    return {Numbers(stored.centre(), size_), ReadMetric(stored.metric()), stored.radius(),
            stored.degree(),
            Numbers(stored.coefficients(), size_ * MonomialCount(size_, stored.degree()))};
  }

 private:
  size_t size_;
  bool sound_ = true;
};

}  // namespace

v1::ChainCheckpoint ToCheckpoint(const NutsState& state) {
  v1::ChainCheckpoint checkpoint;
  checkpoint.set_iterations(state.iteration);
  checkpoint.set_adapted_until(state.adapted_until);
  v1::ChainCheckpoint::Nuts& nuts = *checkpoint.mutable_nuts();
  Store(state.point, nuts.mutable_point());
  Store(state.metric.factor(), nuts.mutable_metric());
  for (const Stretch& stretch : state.metric.stretches()) {
    nuts.add_stretches()->set_factor(stretch.factor);
    Store(stretch.direction, nuts.mutable_stretches()->rbegin()->mutable_direction());
  }
  for (const DrawMoments& window : state.windows) {
    if (state.draws.empty() || state.metric.size() <= kMaxDenseMetric) break;
    *nuts.add_windows() = ToStored(window.positions);
    *nuts.add_windows() = ToStored(window.gradients);
  }
  nuts.set_step_size(state.step_size.value);
  nuts.set_tuned_steps(state.step_size.tuned_steps);
  nuts.set_log_step_sum(state.step_size.log_sum);
  nuts.set_kinetic_energy(state.kinetic_energy);
  Store(state.draws, nuts.mutable_draws());
  Store(state.visited, nuts.mutable_visited());
  if (state.stand_in) {
    v1::ChainCheckpoint::StandIn& stand_in = *nuts.mutable_stand_in();
    Store(state.stand_in->centre, stand_in.mutable_centre());
    Store(state.stand_in->metric.factor(), stand_in.mutable_metric());
    stand_in.set_radius(state.stand_in->radius);
    stand_in.set_degree(state.stand_in->degree);
    Store(state.stand_in->coefficients, stand_in.mutable_coefficients());
    stand_in.set_trial_moves(state.trial.moves);
    stand_in.set_trial_refusals(state.trial.refusals);
  }
  return checkpoint;
}

v1::ChainCheckpoint ToCheckpoint(const EnsembleState& state) {
  v1::ChainCheckpoint checkpoint;
  checkpoint.set_iterations(state.iteration);
  Store(state.walkers, checkpoint.mutable_ensemble()->mutable_walkers());
  return checkpoint;
}

v1::FitPlan::Component ToStored(const Component& component) {
  v1::FitPlan::Component stored;
  stored.set_weight(component.weight);
  Store(component.centre, stored.mutable_centre());
  Store(component.metric.factor(), stored.mutable_metric());
  return stored;
}

void SetJumps(const Mixture& proposal, v1::FitPlan& plan) {
  plan.clear_jumps();
  for (const Component& component : proposal.components()) *plan.add_jumps() = ToStored(component);
}

v1::ChainCheckpoint::Moments ToStored(const RunningMoments& moments) {
  v1::ChainCheckpoint::Moments stored;
  stored.set_count(moments.count);
  Store(moments.means, stored.mutable_means());
  Store(moments.squares, stored.mutable_squares());
  return stored;
}

absl::StatusOr<RunningMoments> ReadMoments(const v1::ChainCheckpoint::Moments& stored,
                                           size_t size) {
  CheckpointReader reader(size);
  reader.Expect(stored.count() > 0);
  RunningMoments moments = reader.ReadMoments(stored);
  RETURN_IF_ERROR(reader.status());
  return moments;
}

absl::StatusOr<v1::ChainCheckpoint> ParseCheckpoint(std::string_view bytes) {
  v1::ChainCheckpoint stored;
  if (stored.ParseFromArray(bytes.data(), bytes.size()) && stored.iterations() >= 0) return stored;
  return absl::DataLossError("the checkpoint is damaged");
}

absl::StatusOr<Plan> ReadPlan(const v1::ChainCheckpoint& checkpoint, size_t parameters) {
  if (!checkpoint.has_plan()) return Plan();
  const v1::FitPlan& stored = checkpoint.plan();
  CheckpointReader reader(parameters);
  Plan plan{
      .chart = {true, reader.Numbers(stored.turns(), stored.turns().empty() ? 0 : parameters)}};
  std::vector<Component> regions, jumps;
  reader.Expect(stored.modes_size() > 0);
  for (const v1::FitPlan::Mode& mode : stored.modes()) {
    plan.peaks.push_back(reader.Numbers(mode.peak(), parameters));
    regions.push_back(reader.ReadComponent(mode.region()));
    if (stored.modes_size() > 1)
      plan.tunings.push_back({reader.ReadMetric(mode.metric()), mode.step_size()});
  }
  for (const auto& peak : stored.minor_peaks())
    plan.minor_peaks.push_back(reader.ReadComponent(peak));
  for (const auto& component : stored.jumps()) jumps.push_back(reader.ReadComponent(component));
  RETURN_IF_ERROR(reader.status());
  plan.regions = Mixture(std::move(regions));
  plan.jumps = Mixture(std::move(jumps));
  return plan;
}

absl::StatusOr<NutsState> ReadNutsState(const v1::ChainCheckpoint& checkpoint, size_t parameters) {
  const v1::ChainCheckpoint::Nuts& nuts = checkpoint.nuts();
  CheckpointReader reader(parameters);
  NutsState state{.iteration = checkpoint.iterations(),
                  .point = reader.ReadPoint(nuts.point(), false),
                  .metric = reader.ReadMetric(nuts),
                  .step_size = {nuts.step_size(), nuts.tuned_steps(), nuts.log_step_sum()},
                  .draws = reader.ReadPoints(nuts.draws(), true),
                  .visited = reader.ReadPoints(nuts.visited(), true),
                  .trial = {nuts.stand_in().trial_moves(), nuts.stand_in().trial_refusals()},
                  .adapted_until = checkpoint.adapted_until(),
                  .kinetic_energy = nuts.kinetic_energy()};
  state.windows = reader.ReadWindows(nuts, state.draws);
  if (nuts.has_stand_in()) state.stand_in = reader.ReadStandIn(nuts.stand_in());
  RETURN_IF_ERROR(reader.status());
  return state;
}

absl::StatusOr<EnsembleState> ReadEnsembleState(const v1::ChainCheckpoint& checkpoint,
                                                size_t parameters, size_t walkers) {
  CheckpointReader reader(parameters);
  EnsembleState state{checkpoint.iterations(),
                      reader.ReadPoints(checkpoint.ensemble().walkers(), false)};
  reader.Expect(state.walkers.size() == walkers);
  RETURN_IF_ERROR(reader.status());
  return state;
}

}  // namespace steelyard
