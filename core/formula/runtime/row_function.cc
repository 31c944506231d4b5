#include "core/formula/runtime/row_function.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/formula/graph/substitute.h"
#include "core/formula/transform/exponential.h"
#include "core/formula/transform/fuser.h"
#include "core/formula/transform/gradient.h"

namespace steelyard {
namespace {

// Past this size and this growth of the table, memory counts for more than the work that staging
// saves.
constexpr size_t kLargeStaging = size_t{16} << 20;
constexpr double kWastefulGrowth = 1.5;
constexpr size_t kRowsOfABlock = 16 * kTileRows;

// Removes each branch that no row takes, such as those that guard a distribution's support.
NodeId WithoutIdleTests(Graph& graph, NodeId root, const Rows& rows, const Execution& execution) {
  absl::flat_hash_map<NodeId, std::optional<NodeId>> verdicts;
  for (const NodeId id : graph.Needs({{root}})) {
    const Node& node = graph[id];
    if (node.stage != Stage::kMixed || (node.op != Op::kIf && node.op != Op::kAnd)) continue;
    for (const NodeId test : std::span(node.arguments).first(node.op == Op::kIf ? 1 : 2)) {
      if (graph[test].stage != Stage::kColumn || !verdicts.try_emplace(test).second) continue;
      const std::vector<double> values = EvaluateColumn(graph, test, rows, execution);
      for (const NodeId verdict : {Graph::kZero, Graph::kOne}) {
        if (std::ranges::count(values, graph[verdict].value) == std::ssize(values))
          verdicts[test] = verdict;
      }
    }
  }
  return Substitute(graph, root, [&](NodeId id) { return verdicts[id]; });
}

// Removes the branches that parameters rarely choose, and assumes that they do not.
NodeId WithoutRareBranches(Graph& graph, NodeId root, std::vector<Assumption>& assumptions) {
  return Substitute(graph, root, [&](NodeId id) -> std::optional<NodeId> {
    if (graph[id].op != Op::kRarely || graph[id].stage != Stage::kParameter) return std::nullopt;
    assumptions.push_back({id, Assumption::kZero});
    return Graph::kZero;
  });
}

ColumnFacts FactsOf(std::span<const double> values) {
  const auto is_invertible = [](double x) {
    return x == 0 || !std::isfinite(x) || std::isnormal(1 / x);
  };
  return {.not_negative = std::ranges::none_of(values, [](double x) { return x < 0; }),
          .invertible = std::ranges::all_of(values, is_invertible)};
}

std::vector<Version> VersionsOf(Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                                const Execution& execution) {
  absl::flat_hash_map<NodeId, ColumnFacts> facts;
  const auto facts_of = [&](NodeId id) {
    if (!facts.contains(id)) facts[id] = FactsOf(EvaluateColumn(graph, id, rows, execution));
    return facts[id];
  };
  Version quick{{roots.begin(), roots.end()}};
  for (NodeId& root : quick.outputs) root = WithoutRareBranches(graph, root, quick.assumptions);
  quick.outputs = Fuse(graph, quick.outputs, {facts_of, &quick.assumptions});
  if (quick.assumptions.empty()) return {quick};
  return {quick, {Fuse(graph, roots, {facts_of})}};
}

// The columns in which some routine is a curve.
std::vector<NodeId> AbscissasOf(const Graph& graph, std::span<const NodeId> outputs) {
  std::vector<NodeId> abscissas;
  for (const NodeId id : graph.Needs(outputs)) {
    const Node& node = graph[id];
    if (node.op == Op::kRoutine && node.stage == Stage::kMixed &&
        node.routine->shape() != Routine::Shape::kUnknown)
      abscissas.push_back(node.arguments.front());
  }
  return abscissas;
}

std::vector<double> DistinctValues(std::span<const double> column) {
  std::vector<double> values;
  std::ranges::copy_if(column, std::back_inserter(values), [](double x) { return !std::isnan(x); });
  std::ranges::sort(values);
  return {values.begin(), std::ranges::unique(values).begin()};
}

// The column-only results that the mixed stage reads.
std::vector<NodeId> StagedColumnsOf(const Graph& graph, std::span<const NodeId> outputs) {
  std::vector<NodeId> staged(outputs.begin(), outputs.end());
  for (const NodeId id : graph.Needs(outputs)) {
    if (graph[id].stage != Stage::kMixed) continue;
    staged.insert(staged.end(), graph[id].arguments.begin(), graph[id].arguments.end());
  }
  std::erase_if(staged, [&](NodeId id) { return graph[id].stage != Stage::kColumn; });
  std::ranges::sort(staged);
  staged.erase(std::unique(staged.begin(), staged.end()), staged.end());
  return staged;
}

// Those results; or, if the quickest version's would take much more memory than the table's own
// columns, the columns themselves.
std::vector<NodeId> ColumnsToStore(const Graph& graph, std::span<const NodeId> outputs,
                                   const Version& quickest, size_t rows) {
  std::vector<NodeId> read = ColumnsOf(graph, outputs);
  const size_t staged = StagedColumnsOf(graph, quickest.outputs).size();
  if (staged < kWastefulGrowth * read.size() || staged * rows * sizeof(double) <= kLargeStaging)
    return StagedColumnsOf(graph, outputs);

  // A threshold must still see what the standard library gives, as in floor(log10(x)).
  std::vector<NodeId> thresholds = graph.Needs(outputs);
  std::erase_if(thresholds, [&](NodeId id) { return !IsThreshold(graph[id].op); });
  for (const NodeId id : graph.Needs(thresholds)) {
    const Node& node = graph[id];
    if (node.stage == Stage::kColumn && (node.op == Op::kPower || node.op == Op::kLog10))
      read.push_back(id);
  }
  // And a routine is too slow to run again for each point.
  for (const NodeId id : graph.Needs(outputs)) {
    if (graph[id].stage == Stage::kColumn && graph[id].op == Op::kRoutine) read.push_back(id);
  }
  std::ranges::copy(AbscissasOf(graph, outputs), std::back_inserter(read));
  std::ranges::sort(read);
  read.erase(std::unique(read.begin(), read.end()), read.end());
  return read;
}

size_t CountInputs(const Graph& graph) {
  size_t count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::kInput) count = std::max<size_t>(count, graph[id].index + 1);
  }
  return count;
}

std::vector<NodeId> InputNodes(Graph& graph, size_t first, size_t count) {
  std::vector<NodeId> nodes(count);
  for (size_t i = 0; i < count; ++i) nodes[i] = graph.Leaf(Op::kInput, first + i);
  return nodes;
}

void Append(std::vector<NodeId>& nodes, std::span<const NodeId> more) {
  nodes.insert(nodes.end(), more.begin(), more.end());
}

}  // namespace

absl::StatusOr<Staging> Staging::Build(Graph graph, std::span<const NodeId> outputs,
                                       const Rows& rows, const Execution& execution,
                                       size_t most_bytes) {
  std::vector<NodeId> roots(outputs.begin(), outputs.end());
  for (NodeId& root : roots) root = WithoutIdleTests(graph, root, rows, execution);
  Staging staging{.graph = std::move(graph), .rows = rows.size()};
  staging.inputs = CountInputs(staging.graph);
  staging.versions = VersionsOf(staging.graph, roots, rows, execution);

  std::vector<NodeId> fused;
  for (const Version& version : staging.versions) Append(fused, version.outputs);
  staging.stored = ColumnsToStore(staging.graph, fused, staging.versions.front(), rows.size());
  const size_t count = rows.size();
  if (const size_t bytes = staging.stored.size() * count * sizeof(double); bytes > most_bytes) {
    return OverLimit("its columns need ", FormatBytes(bytes), ", but only ",
                     FormatBytes(most_bytes), " may be used");
  }
  staging.stride = RoundUp(count, kLanes) + kLanes;
  staging.columns = Buffer(staging.stored.size() * staging.stride);
  std::vector<double*> destinations(staging.stored.size());
  for (size_t i = 0; i < destinations.size(); ++i)
    destinations[i] = staging.columns.data() + i * staging.stride;
  EvaluateColumns(staging.graph, staging.stored, rows, destinations, execution);
  RETURN_IF_ERROR(execution.status());
  // The padding repeats a real row, so that it takes no slow path.
  for (double* values : destinations)
    std::fill(values + count, values + staging.stride, count == 0 ? 0 : values[count - 1]);
  for (const NodeId x : AbscissasOf(staging.graph, fused)) {
    const size_t index = std::ranges::find(staging.stored, x) - staging.stored.begin();
    std::vector<double> values = DistinctValues({staging.column(index), count});
    if (!values.empty() && std::isfinite(values.back() - values.front()))
      staging.abscissas[x] = std::move(values);
  }
  return staging;
}

size_t Staging::bytes() const {
  size_t values = columns.size();
  for (const auto& [x, distinct] : abscissas) values += distinct.size();
  return values * sizeof(double);
}

absl::StatusOr<RowProgram> RowProgram::Compile(const Staging& staging, Graph graph,
                                               const Version& version) {
  const std::vector<NodeId>& values = version.outputs;
  const std::vector<NodeId> parameters = ParametersOf(graph, values);
  const std::vector<NodeId> inputs = InputNodes(graph, 0, staging.inputs);
  const std::vector<NodeId> seeds = InputNodes(graph, inputs.size(), values.size());
  std::vector<NodeId> variables = inputs;
  Append(variables, parameters);
  ASSIGN_OR_RETURN(const std::vector<NodeId> derivatives,
                   Differentiate(graph, values, seeds, variables));

  RowProgram program;
  ScalarProgram& scalars = program.scalars;
  std::vector<NodeId> checked = values;
  for (const Assumption& assumption : version.assumptions) checked.push_back(assumption.node);
  program.value_part = scalars.Schedule(graph, checked);
  for (const auto& [node, kind] : version.assumptions)
    program.assumed_slots.emplace_back(scalars.slot(node), kind);

  program.first_total = scalars.size();
  std::vector<NodeId> backward(derivatives.begin(), derivatives.begin() + inputs.size());
  for (const NodeId id : graph.Needs(derivatives)) {
    if (!IsReduction(graph[id].op)) continue;
    scalars.Reserve(id, graph[id].op == Op::kTotal ? 1 : graph[id].index);
    backward.push_back(id);
  }
  program.totals = scalars.size() - program.first_total;
  for (size_t i = 0; i < inputs.size() && program.checks_totals(); ++i) {
    const NodeId check = graph.Apply(Op::kTotal, {derivatives[i], Graph::kOne});
    if (std::ranges::count(backward, check) > 0) continue;
    scalars.Reserve(check, 1);
    backward.push_back(check);
    ++program.check_totals;
  }
  program.gradient_part = scalars.Schedule(graph, backward);
  program.closing_part = scalars.Schedule(graph, derivatives);
  for (size_t i = 0; i < parameters.size(); ++i) {
    program.derivatives.push_back(
        {graph[parameters[i]].index, scalars.slot(derivatives[inputs.size() + i])});
  }

  for (const bool gradient : {false, true}) {
    TileProgram::Plan plan{.leaves = staging.stored,
                           .streamed = staging.bytes() < kLikelyCached ? 0 : staging.stored.size(),
                           .results = {values, gradient ? backward : std::vector<NodeId>()},
                           .first_total = program.first_total,
                           .amend = [&](const Node& node, Instruction& instruction) {
                             program.ShareCurve(staging, node, gradient, instruction);
                             program.ShareRoutine(staging, node, gradient, instruction);
                           }};
    Append(plan.leaves, inputs);
    Append(plan.leaves, seeds);
    program.tiles[gradient ? 1 : 0] = TileProgram(graph, scalars, plan);
  }
  return program;
}

bool RowProgram::AssumptionsHold(const ScalarProgram::Values& values) const {
  return std::ranges::all_of(assumed_slots, [&](const auto& assumed) {
    return Assumption::Holds(assumed.second, values[assumed.first]);
  });
}

void RowProgram::ShareCurve(const Staging& staging, const Node& node, bool gradient,
                            Instruction& instruction) {
  if (node.op != Op::kCurve) return;
  const std::vector<NodeId>& stored = staging.stored;
  const auto x = std::ranges::find(stored, node.arguments.front());
  const auto arguments = std::span(instruction.operands).subspan(1);
  if (x == stored.end() || std::ranges::any_of(arguments, &Operand::by_row)) return;

  auto shared = std::ranges::find_if(curves, [&](const SharedCurve& known) {
    return known.curve == node.curve && known.arguments == node.arguments;
  });
  if (shared == curves.end()) {
    SharedCurve added{node.curve, node.arguments, {}, 0, 0};
    std::tie(added.low, added.high) =
        FiniteRange({staging.column(x - stored.begin()), staging.rows});
    for (const Operand& argument : arguments) added.argument_slots.push_back(argument.slot);
    shared = curves.insert(curves.end(), std::move(added));
  }
  shared->wanted[gradient ? 1 : 0].set(node.index);
  instruction.series = shared - curves.begin();
}

void RowProgram::ShareRoutine(const Staging& staging, const Node& node, bool gradient,
                              Instruction& instruction) {
  if (node.op != Op::kRoutine || node.routine->shape() == Routine::Shape::kUnknown ||
      !staging.abscissas.contains(node.arguments.front()))
    return;
  auto shared = std::ranges::find_if(routines, [&](const SharedRoutine& known) {
    return known.routine == node.routine && known.arguments == node.arguments;
  });
  if (shared == routines.end()) {
    shared = routines.insert(routines.end(), {node.routine, node.arguments});
    for (const Operand& argument : std::span(instruction.operands).subspan(1))
      shared->argument_slots.push_back(argument.slot);
  }
  for (const auto& [output, slot] : instruction.derivatives)
    shared->wanted[gradient ? 1 : 0] |= 1U << output;
  instruction.series = shared - routines.begin();
}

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
    function.rescue_ = GradientRescue::Make(graph, versions.back().outputs, staging->stored);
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
  execution.For(DivideUp(rows(), kRowsOfABlock), [&](size_t block) {
    Tiles tiles(at);
    const size_t end = std::min(rows(), (block + 1) * kRowsOfABlock);
    ForEachTile(block * kRowsOfABlock, end, [&](size_t first, size_t count) {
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
    : function_(function), gradient_(gradient) {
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
  for (const RowProgram::SharedCurve& shared : program_->curves) {
    series_.emplace_back(*shared.curve, arguments_of(shared), shared.low, shared.high,
                         shared.wanted[gradient ? 1 : 0]);
  }
  for (const RowProgram::SharedRoutine& shared : program_->routines) {
    piecewise_.emplace_back(*shared.routine,
                            function.staging_->abscissas.at(shared.arguments.front()),
                            arguments_of(shared), shared.wanted[gradient ? 1 : 0]);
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
}

RowFunction::Tiles::Tiles(const Point& point, bool backward)
    : point_(point),
      function_(point.function_),
      runner_(point.program_->tiles[point.gradient_ && backward ? 1 : 0], point.scalars_.data(),
              point.series_.data(), function_.outputs_, point.piecewise_.data()) {
  for (size_t i = 0; i < function_.outputs_; ++i) SetInput(function_.staging_->inputs + i, seed(i));
}

void RowFunction::Tiles::Forward(size_t first, size_t count) {
  const Staging& staging = *function_.staging_;
  for (size_t i = 0; i < staging.stored.size(); ++i) runner_.SetLeaf(i, staging.column(i) + first);
  first_ = first;
  count_ = count;
  runner_.Run(TileProgram::kForward, count);
}

void RowFunction::Tiles::Backward(double* totals) {
  for (size_t i = 0; i < function_.outputs_; ++i)
    std::fill(seed(i) + count_, seed(i) + RoundUp(count_, kLanes), 0);
  const RowProgram& program = *point_.program_;
  if (!program.checks_totals()) return runner_.Run(TileProgram::kBackward, count_, totals);

  absl::InlinedVector<double, RowProgram::kMostCheckedTotals> of_tile;
  const auto is_finite_after = [&](TileProgram::Pass pass) {
    of_tile.assign(program.totals + program.check_totals, 0);
    runner_.Run(pass, count_, of_tile.data());
    return std::ranges::all_of(of_tile, [](double total) { return std::isfinite(total); });
  };
  if (hasty_ && !is_finite_after(TileProgram::kHastyBackward)) {
    hasty_ = false;
    // The backward pass wrote over what the forward one left.
    runner_.Run(TileProgram::kForward, count_);
  }
  if (!hasty_ && !is_finite_after(TileProgram::kBackward) && Rescue(totals)) return;
  for (size_t i = 0; i < program.totals; ++i) totals[i] += of_tile[i];
}

// False where the gradient is lost in any case, since the rescue is slow.
bool RowFunction::Tiles::Rescue(double* totals) const {
  if (!function_.rescue_) return false;
  const std::span<double> rescued(totals + function_.program_totals_, point_.parameters_.size());
  if (std::ranges::any_of(rescued, [](double total) { return std::isnan(total); })) return false;
  std::vector<const double*> columns;
  std::vector<const double*> seeds;
  for (size_t i = 0; i < function_.outputs_; ++i) {
    seeds.push_back(seed(i));
    for (size_t row = 0; row < count_; ++row) {
      if (seed(i)[row] != 0 && !std::isfinite(output(i)[row] + seed(i)[row])) return false;
    }
  }
  for (size_t i = 0; i < function_.staging_->stored.size(); ++i)
    columns.push_back(function_.staging_->column(i) + first_);
  function_.rescue_->Add(point_.parameters_, columns, seeds, count_, rescued);
  return true;
}

}  // namespace steelyard
