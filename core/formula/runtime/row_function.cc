#include "core/formula/runtime/row_function.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/formula/transform/exponential.h"
#include "core/simd/arrays.h"

namespace steelyard {

absl::StatusOr<RowFunction> RowFunction::Build(Graph graph, std::span<const NodeId> outputs,
                                               const Rows& rows, const Execution& execution,
                                               size_t most_bytes) {
  ASSIGN_OR_RETURN(Staging built,
                   Staging::Build(std::move(graph), outputs, rows, execution, most_bytes));
  const auto staging = std::make_shared<const Staging>(std::move(built));
  return Compile(staging, staging->graph, staging->versions);
}

absl::StatusOr<RowFunction> RowFunction::Exponentiated() const {
  Graph graph = staging_->graph;
  std::vector<Version> versions = staging_->versions;
  for (Version& version : versions) version.outputs = {Exponential(graph, version.outputs.front())};
  return Compile(staging_, graph, versions);
}

absl::StatusOr<RowFunction> RowFunction::Compile(std::shared_ptr<const Staging> staging,
                                                 const Graph& graph,
                                                 std::span<const Version> versions) {
  RowFunction function;
  function.outputs_ = versions.front().outputs.size();
  for (const Version& version : versions) {
    ASSIGN_OR_RETURN(function.programs_.emplace_back(),
                     RowProgram::Compile(*staging, graph, version));
    function.program_totals_ = std::max(function.program_totals_, function.programs_.back().totals);
  }
  if (staging->inputs == 0 && function.programs_.front().checks_totals())
    function.rescue_ = GradientRescue::Make(graph, versions.back().outputs, *staging);
  function.staging_ = std::move(staging);
  return function;
}

size_t RowFunction::code_bytes() const {
  size_t bytes = 0;
  for (const RowProgram& program : programs_)
    bytes += program.tiles[0].code_bytes() + program.tiles[1].code_bytes();
  return bytes;
}

void RowFunction::Evaluate(std::span<const double> point, std::span<double* const> destinations,
                           const Execution& execution) const {
  const Point at(*this, point, false);
  execution.For(DivideUp(rows(), kRowsOfATask), [&](size_t block) {
    Tiles tiles(at);
    const size_t end = std::min(rows(), (block + 1) * kRowsOfATask);
    ForEachTile(block * kRowsOfATask, end, [&](size_t first, size_t count) {
      tiles.Forward(first, count);
      for (size_t i = 0; i < destinations.size(); ++i) {
        if (destinations[i] != nullptr)
          std::copy_n(tiles.output(i), count, destinations[i] + first);
      }
      return true;
    });
  });
}

RowFunction::Point::Point(const RowFunction& function, std::span<const double> point, bool gradient)
    : function_(function), point_(point), gradient_(gradient) {
  for (const RowProgram& program : function.programs_) {
    program_ = &program;
    program.scalars.Start(point, scalars_);
    program.scalars.Run(program.value_part, scalars_);
    if (program.AssumptionsHold(scalars_)) break;
  }
  if (gradient) program_->scalars.Run(program_->gradient_part, scalars_);
  if (gradient && function.rescue_) {
    for (const uint32_t element : function.rescue_->parameters())
      parameters_.push_back(point[element]);
  }
  const auto arguments_of = [&](const auto& shared) {
    absl::InlinedVector<double, Routine::kMostArguments> arguments;
    for (const uint32_t slot : shared.argument_slots) arguments.push_back(scalars_[slot]);
    return arguments;
  };
  for (const RowProgram::SharedSeries& shared : program_->curves) {
    const auto [low, high] = shared.range;
    series_.emplace_back(*shared.node.curve, arguments_of(shared), low, high,
                         shared.wanted[gradient]);
  }
  for (const RowProgram::SharedSeries& shared : program_->routines) {
    const std::vector<double>& xs = function.staging_->abscissas.at(shared.node.arguments.front());
    piecewise_.emplace_back(*shared.node.routine, xs, arguments_of(shared),
                            shared.wanted[gradient]);
  }
}

void RowFunction::Point::AddGradient(std::span<const double> totals, double weight,
                                     std::span<double> gradient) const {
  ScalarProgram::Values scalars = scalars_;
  std::ranges::copy(totals.first(program_->totals), scalars.begin() + program_->first_total);
  program_->scalars.AddDerivatives(program_->closing_part, scalars, program_->derivatives, weight,
                                   gradient);
  for (size_t i = 0; i < parameters_.size(); ++i)
    gradient[function_.rescue_->parameters()[i]] += weight * totals[function_.program_totals_ + i];
  size_t next = function_.first_member_total();
  for (const auto& [first, size] : function_.staging_->blocks) {
    AddScaled(weight, totals.subspan(next, size), gradient.subspan(first, size));
    next += size;
  }
}

RowFunction::Tiles::Tiles(const Point& point, bool backward)
    : point_(point),
      function_(point.function_),
      runner_(point.program_->tiles[point.gradient_ && backward ? 1 : 0], point.scalars_.data(),
              point.series_.data(), function_.outputs_ + function_.staging_->gathers.size(),
              point.piecewise_.data()),
      // A costly branch is mostly undefined in the rows that do not take it, and is costly to run
      // twice.
      unmasked_(!point.program_->tiles[1].skips_branches()) {
  const size_t first_seed = function_.staging_->inputs + function_.staging_->gathers.size();
  for (size_t i = 0; i < function_.outputs_; ++i) SetInput(first_seed + i, seed(i));
}

void RowFunction::Tiles::Forward(size_t first, size_t count) {
  const Staging& staging = *function_.staging_;
  for (size_t i = 0; i < staging.stored.size(); ++i) runner_.SetLeaf(i, staging.column(i) + first);
  first_ = first;
  count_ = count;
  for (size_t i = 0; i < staging.gathers.size(); ++i) SetInput(staging.inputs + i, Gather(i));
  runner_.Run(TileProgram::kForward, count);
}

const double* RowFunction::Tiles::Gather(size_t gather) const {
  const Staging::Gather& of = function_.staging_->gathers[gather];
  return of.index->Gather(&point_.point_[of.first_element], first_, count_, gathered(gather));
}

void RowFunction::Tiles::Scatter(size_t gather, const double* adjoints, double* totals) const {
  const Staging::Gather& of = function_.staging_->gathers[gather];
  of.index->Scatter(adjoints, first_, count_,
                    totals + function_.first_member_total() + of.first_total);
}

void RowFunction::Tiles::Backward(double* totals) {
  for (size_t i = 0; i < function_.outputs_; ++i)
    std::fill(seed(i) + count_, seed(i) + RoundUp(count_, kLanes), 0);
  if (!point_.program_->checks_totals()) {
    runner_.Run(TileProgram::kBackward, count_, totals);
  } else if (!AddCheckedTotals(totals)) {
    return;
  }
  const Staging& staging = *function_.staging_;
  for (size_t i = 0; i < staging.gathers.size(); ++i)
    Scatter(i, input_adjoint(staging.inputs + i), totals);
}

// Runs the backward pass. False if the rescue took its place.
bool RowFunction::Tiles::AddCheckedTotals(double* totals) {
  const RowProgram& program = *point_.program_;

  absl::InlinedVector<double, RowProgram::kMostCheckedTotals> of_tile;
  const auto is_finite_after = [&](TileProgram::Pass pass) {
    of_tile.assign(program.totals + program.check_totals, 0);
    runner_.Run(pass, count_, of_tile.data());
    return std::ranges::all_of(of_tile, [](double total) { return std::isfinite(total); });
  };
  if (unmasked_ && !is_finite_after(TileProgram::kUnmaskedBackward)) {
    unmasked_ = false;
    // The backward pass wrote over what the forward one left.
    runner_.Run(TileProgram::kForward, count_);
  }
  if (!unmasked_ && !is_finite_after(TileProgram::kBackward) && Rescue(totals)) return false;
  for (size_t i = 0; i < program.totals; ++i) totals[i] += of_tile[i];
  return true;
}

// False where the gradient is lost in any case, since the rescue is slow.
bool RowFunction::Tiles::Rescue(double* totals) const {
  if (!function_.rescue_) return false;
  const std::span<double> rescued(totals + function_.program_totals_, point_.parameters_.size());
  if (std::ranges::any_of(rescued, [](double total) { return std::isnan(total); })) return false;

  std::vector<const double*> seeds;
  for (size_t i = 0; i < function_.outputs_; ++i) {
    seeds.push_back(seed(i));
    for (size_t row = 0; row < count_; ++row) {
      if (seed(i)[row] != 0 && !std::isfinite(output(i)[row] + seed(i)[row])) return false;
    }
  }
  const Staging& staging = *function_.staging_;
  std::vector<const double*> leaves;
  leaves.reserve(staging.gathers.size() + staging.stored.size());
  for (size_t i = 0; i < staging.gathers.size(); ++i) leaves.push_back(Gather(i));
  for (size_t i = 0; i < staging.stored.size(); ++i) leaves.push_back(staging.column(i) + first_);
  std::vector<double> adjoints(staging.gathers.size() * count_ + kLanes);
  function_.rescue_->Add(point_.parameters_, leaves, seeds, count_, rescued, adjoints.data());
  for (size_t i = 0; i < staging.gathers.size(); ++i) Scatter(i, &adjoints[i * count_], totals);
  return true;
}

}  // namespace steelyard
