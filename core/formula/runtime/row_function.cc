#include "core/formula/runtime/row_function.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/formula/graph/exponential.h"
#include "core/formula/graph/gradient.h"
#include "core/formula/graph/substitute.h"

namespace steelyard {
namespace {

// Past this size, memory counts for more than the work that staging saves.
constexpr size_t kLargeStaging = size_t{16} << 20;
// Haste means looking at every total after each tile.
constexpr size_t kMostHastyTotals = 128;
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

// The column-only results that the mixed stage reads; or, if those would take much more
// memory than the table's own columns, the columns themselves.
std::vector<NodeId> ColumnsToStore(const Graph& graph, std::span<const NodeId> outputs,
                                   size_t rows) {
  std::vector<NodeId> staged(outputs.begin(), outputs.end());
  for (const NodeId id : graph.Needs(outputs)) {
    if (graph[id].stage != Stage::kMixed) continue;
    staged.insert(staged.end(), graph[id].arguments.begin(), graph[id].arguments.end());
  }
  std::erase_if(staged, [&](NodeId id) { return graph[id].stage != Stage::kColumn; });
  std::ranges::sort(staged);
  staged.erase(std::unique(staged.begin(), staged.end()), staged.end());

  std::vector<NodeId> read = ColumnsOf(graph, outputs);
  const bool wasteful =
      2 * staged.size() >= 3 * read.size() && staged.size() * rows * sizeof(double) > kLargeStaging;
  return wasteful ? read : staged;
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

absl::StatusOr<RowFunction> RowFunction::Build(Graph graph, std::span<const NodeId> outputs,
                                               const Rows& rows, const Execution& execution,
                                               size_t most_bytes) {
  std::vector<NodeId> values(outputs.begin(), outputs.end());
  for (NodeId& value : values) value = WithoutIdleTests(graph, value, rows, execution);
  Fuser fuser(graph, values);
  for (NodeId& value : values) {
    value = fuser.Fuse(value);
    if (!graph[value].varies_by_row()) value = MakeSum(graph, Op::kSum, value, {});
  }

  const std::vector<NodeId> stored = ColumnsToStore(graph, values, rows.size());
  if (const size_t bytes = stored.size() * rows.size() * sizeof(double); bytes > most_bytes) {
    return OverLimit("its columns need ", FormatBytes(bytes), ", but only ",
                     FormatBytes(most_bytes), " may be used");
  }
  auto staged = std::make_shared<Staged>(Staged{graph, values, stored});
  staged->StoreColumns(rows, execution);
  RETURN_IF_ERROR(execution.status());
  return Compile(std::move(staged), rows.size(), graph, values);
}

absl::StatusOr<RowFunction> RowFunction::Exponentiated() const {
  Graph graph = staged_->graph;
  return Compile(staged_, rows_, graph, {Exponential(graph, staged_->outputs.front())});
}

absl::StatusOr<RowFunction> RowFunction::Compile(std::shared_ptr<const Staged> staged, size_t rows,
                                                 Graph& graph, const std::vector<NodeId>& values) {
  RowFunction function;
  function.staged_ = std::move(staged);
  function.rows_ = rows;
  function.stored_ = function.staged_->stored.size();
  function.inputs_ = CountInputs(graph);
  function.outputs_ = values.size();

  Fuser fuser(graph, values);
  const std::vector<NodeId> parameters = ParametersOf(graph, values);
  const std::vector<NodeId> inputs = InputNodes(graph, 0, function.inputs_);
  const std::vector<NodeId> seeds = InputNodes(graph, inputs.size(), values.size());
  std::vector<NodeId> variables = inputs;
  Append(variables, parameters);
  ASSIGN_OR_RETURN(const std::vector<NodeId> derivatives,
                   Differentiate(graph, fuser, values, seeds, variables));

  ScalarProgram& scalars = function.scalars_;
  function.value_part_ = scalars.Schedule(graph, values);
  function.first_total_ = scalars.size();
  std::vector<NodeId> backward(derivatives.begin(), derivatives.begin() + inputs.size());
  for (const NodeId id : graph.Needs(derivatives)) {
    if (!IsReduction(graph[id].op)) continue;
    scalars.Reserve(id, graph[id].op == Op::kTotal ? 1 : graph[id].index);
    backward.push_back(id);
  }
  function.totals_ = scalars.size() - function.first_total_;
  function.gradient_part_ = scalars.Schedule(graph, backward);
  function.closing_part_ = scalars.Schedule(graph, derivatives);
  for (size_t i = 0; i < parameters.size(); ++i) {
    function.derivatives_.emplace_back(graph[parameters[i]].index,
                                       scalars.slot(derivatives[inputs.size() + i]));
  }

  const bool cached = function.bytes() < kLikelyCached;
  for (const bool gradient : {false, true}) {
    TileProgram::Plan plan{.leaves = function.staged_->stored,
                           .streamed = cached ? 0 : function.stored_,
                           .results = {values, gradient ? backward : std::vector<NodeId>()},
                           .first_total = function.first_total_,
                           .amend = [&](const Node& node, Instruction& instruction) {
                             function.ShareCurve(node, gradient, instruction);
                           }};
    Append(plan.leaves, inputs);
    Append(plan.leaves, seeds);
    function.programs_[gradient ? 1 : 0] = TileProgram(graph, scalars, plan);
  }
  return function;
}

void RowFunction::Staged::StoreColumns(const Rows& rows, const Execution& execution) {
  const size_t count = rows.size();
  stride = RoundUp(count, kLanes) + kLanes;
  columns = Buffer(stored.size() * stride);
  std::vector<double*> destinations(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) destinations[i] = columns.data() + i * stride;
  EvaluateColumns(graph, stored, rows, destinations, execution);
  // The padding repeats a real row, so that it takes no slow path.
  for (double* values : destinations)
    std::fill(values + count, values + stride, count == 0 ? 0 : values[count - 1]);
}

void RowFunction::ShareCurve(const Node& node, bool gradient, Instruction& instruction) {
  if (node.op != Op::kCurve) return;
  const std::vector<NodeId>& stored = staged_->stored;
  const auto x = std::ranges::find(stored, node.arguments.front());
  const auto arguments = std::span(instruction.operands).subspan(1);
  if (x == stored.end() || std::ranges::any_of(arguments, &Operand::by_row)) return;

  auto shared = std::ranges::find_if(curves_, [&](const SharedCurve& known) {
    return known.curve == node.curve && known.arguments == node.arguments;
  });
  if (shared == curves_.end()) {
    SharedCurve added{node.curve, node.arguments, {}, 0, 0};
    std::tie(added.low, added.high) = FiniteRange({column(x - stored.begin()), rows_});
    for (const Operand& argument : arguments) added.argument_slots.push_back(argument.slot);
    shared = curves_.insert(curves_.end(), std::move(added));
  }
  shared->wanted[gradient ? 1 : 0].set(node.index);
  instruction.series = shared - curves_.begin();
}

void RowFunction::Evaluate(std::span<const double> point, std::span<double* const> destinations,
                           const Execution& execution) const {
  const Point at(*this, point, false);
  execution.For(DivideUp(rows_, kRowsOfABlock), [&](size_t block) {
    Tiles tiles(at);
    const size_t end = std::min(rows_, (block + 1) * kRowsOfABlock);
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
    : function_(function), gradient_(gradient), scalars_(function.scalars_.Start(point)) {
  function.scalars_.Run(function.value_part_, scalars_);
  if (gradient) function.scalars_.Run(function.gradient_part_, scalars_);
  for (const SharedCurve& shared : function.curves_) {
    absl::InlinedVector<double, Curve::kMostArguments> arguments;
    for (const uint32_t slot : shared.argument_slots) arguments.push_back(scalars_[slot]);
    series_.emplace_back(*shared.curve, arguments, shared.low, shared.high,
                         shared.wanted[gradient ? 1 : 0]);
  }
}

void RowFunction::Point::AddGradient(std::span<const double> totals, double weight,
                                     std::span<double> gradient) const {
  ScalarProgram::Values scalars = scalars_;
  std::ranges::copy(totals, scalars.begin() + function_.first_total_);
  function_.scalars_.Run(function_.closing_part_, scalars);
  for (const auto& [element, slot] : function_.derivatives_)
    gradient[element] += weight * scalars[slot];
}

RowFunction::Tiles::Tiles(const Point& point, bool backward)
    : function_(point.function_),
      runner_(function_.programs_[point.gradient_ && backward ? 1 : 0], point.scalars_.data(),
              point.series_.data(), function_.outputs_),
      hasty_(function_.inputs_ == 0 && function_.totals_ <= kMostHastyTotals) {
  for (size_t i = 0; i < function_.outputs_; ++i) SetInput(function_.inputs_ + i, seed(i));
}

void RowFunction::Tiles::Forward(size_t first, size_t count) {
  for (size_t i = 0; i < function_.stored_; ++i) runner_.SetLeaf(i, function_.column(i) + first);
  count_ = count;
  runner_.Run(TileProgram::kForward, count);
}

void RowFunction::Tiles::Backward(double* totals) {
  for (size_t i = 0; i < function_.outputs_; ++i)
    std::fill(seed(i) + count_, seed(i) + RoundUp(count_, kLanes), 0);
  if (hasty_) {
    absl::InlinedVector<double, kMostHastyTotals> of_tile(function_.totals_);
    runner_.Run(TileProgram::kHastyBackward, count_, of_tile.data());
    hasty_ = std::ranges::none_of(of_tile, [](double total) { return std::isnan(total); });
    if (hasty_) {
      for (size_t i = 0; i < of_tile.size(); ++i) totals[i] += of_tile[i];
      return;
    }
    // The backward pass wrote over what the forward one left.
    runner_.Run(TileProgram::kForward, count_);
  }
  runner_.Run(TileProgram::kBackward, count_, totals);
}

}  // namespace steelyard
