#include "core/formula/runtime/staging.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/formula/graph/substitute.h"
#include "core/formula/kernels/instruction.h"
#include "core/formula/transform/fuser.h"

namespace steelyard {
namespace {

// Past this size and this growth of the table, memory counts for more than the work that staging
// saves.
constexpr size_t kLargeStaging = size_t{16} << 20;
constexpr double kWastefulGrowth = 2;

// Removes each branch that no row takes, such as those that guard a distribution's support.
NodeId WithoutDeadBranches(Graph& graph, NodeId root, const Rows& rows,
                           const Execution& execution) {
  absl::flat_hash_map<NodeId, std::optional<NodeId>> outcomes;
  for (const NodeId id : graph.Needs({{root}})) {
    const Node& node = graph[id];
    if (node.stage != Stage::kMixed || (node.op != Op::kIf && node.op != Op::kAnd)) continue;
    for (const NodeId test : std::span(node.arguments).first(node.op == Op::kIf ? 1 : 2)) {
      if (graph[test].stage != Stage::kColumn || !outcomes.try_emplace(test).second) continue;
      const std::vector<double> values = EvaluateColumn(graph, test, rows, execution);
      for (const NodeId outcome : {Graph::kZero, Graph::kOne}) {
        if (std::ranges::count(values, graph[outcome].value) == std::ssize(values))
          outcomes[test] = outcome;
      }
    }
  }
  return Substitute(graph, root, [&](NodeId id) { return outcomes[id]; });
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
  double largest = 0;
  for (const double x : values)
    largest = std::max(largest, std::isnan(x) ? kInfinity : std::abs(x));
  return {.not_negative = std::ranges::none_of(values, [](double x) { return x < 0; }),
          .invertible = std::ranges::all_of(values, is_invertible),
          .largest = largest};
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

// The column-only results that the mixed stage reads; or, if the quickest version's would take much
// more memory than the table's own columns, or more than there is, the columns themselves.
std::vector<NodeId> ColumnsToStore(const Graph& graph, std::span<const NodeId> outputs,
                                   const Version& quickest, size_t rows, size_t most_bytes) {
  std::vector<NodeId> read = ColumnsOf(graph, outputs);
  const size_t staged = StagedColumnsOf(graph, quickest.outputs).size();
  std::vector<NodeId> all_staged = StagedColumnsOf(graph, outputs);
  const size_t column_bytes = rows * sizeof(double);
  if (all_staged.size() * column_bytes <= most_bytes &&
      (staged < kWastefulGrowth * read.size() || staged * column_bytes <= kLargeStaging))
    return all_staged;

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

// Whether any of `rows` may take a branch that reads the node.
bool IsReadIn(Graph& graph, std::span<const NodeId> roots, NodeId node, const Rows& rows,
              const Execution& execution) {
  if (rows.size() == 0) return false;
  // Unlike the node itself, a leaf stays the same when branches are removed.
  const NodeId mark = graph.Leaf(Op::kVariable, graph.size());
  const auto marked = [&](NodeId root) {
    return Substitute(graph, root,
                      [&](NodeId id) { return id == node ? std::optional(mark) : std::nullopt; });
  };
  return std::ranges::any_of(roots, [&](NodeId root) {
    const NodeId taken = WithoutDeadBranches(graph, marked(root), rows, execution);
    return std::ranges::binary_search(graph.Needs({{taken}}), mark);
  });
}

// Puts a kGathered leaf in the place of each kMember, and works out which member each row reads.
void StageGathers(std::span<NodeId> roots, const Rows& rows, const Execution& execution,
                  Staging& staging) {
  Graph& graph = staging.graph;
  // For each node of positions: its index, and the rows that have no position.
  std::map<NodeId, std::pair<std::shared_ptr<const MemberIndex>, std::vector<uint32_t>>> indices;
  std::map<uint32_t, size_t> first_totals;
  absl::flat_hash_map<NodeId, std::optional<NodeId>> staged;
  for (const NodeId id : graph.Needs(roots)) {
    if (graph[id].op != Op::kMember) continue;
    const Node member = graph[id];
    const NodeId position = member.arguments[0];
    auto& [index, lacking] = indices[position];
    if (index == nullptr) {
      const std::vector<double> values = EvaluateColumn(graph, position, rows, execution);
      std::vector<uint32_t> positions(values.size());
      for (size_t row = 0; row < values.size(); ++row) {
        if (std::isnan(values[row])) lacking.push_back(rows.indices[row]);
        positions[row] = std::isnan(values[row]) ? 0 : static_cast<uint32_t>(values[row]);
      }
      index = std::make_shared<const MemberIndex>(std::move(positions));
      staging.index_bytes += index->bytes();
    }
    const auto [entry, is_new] = first_totals.try_emplace(member.index, staging.member_totals);
    if (is_new) {
      const auto count = static_cast<size_t>(member.value);
      staging.blocks.push_back({member.index, count});
      staging.member_totals += count;
    }
    const NodeId leaf = graph.Leaf(Op::kGathered, staging.gathers.size());
    staging.gathers.push_back({leaf, index, member.index, entry->second});
    // A NaN in a branch that is not taken would cost a second backward pass.
    const bool complete = !IsReadIn(graph, roots, id, {rows.table, lacking}, execution);
    staged[id] = complete ? leaf
                          : graph.Apply(Op::kIf, {graph.Apply(Op::kIsFinite, {position}), leaf,
                                                  graph.Constant(kNaN)});
  }
  if (staged.empty()) return;
  for (NodeId& root : roots) root = Substitute(graph, root, [&](NodeId id) { return staged[id]; });
}

size_t CountInputs(const Graph& graph) {
  size_t count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::kInput) count = std::max<size_t>(count, graph[id].index + 1);
  }
  return count;
}

}  // namespace

absl::StatusOr<Staging> Staging::Build(Graph graph, std::span<const NodeId> outputs,
                                       const Rows& rows, const Execution& execution,
                                       size_t most_bytes) {
  std::vector<NodeId> roots(outputs.begin(), outputs.end());
  for (NodeId& root : roots) root = WithoutDeadBranches(graph, root, rows, execution);
  Staging staging{.graph = std::move(graph), .rows = rows.size()};
  staging.inputs = CountInputs(staging.graph);
  StageGathers(roots, rows, execution, staging);
  staging.versions = VersionsOf(staging.graph, roots, rows, execution);

  std::vector<NodeId> fused;
  for (const Version& version : staging.versions)
    std::ranges::copy(version.outputs, std::back_inserter(fused));
  staging.stored =
      ColumnsToStore(staging.graph, fused, staging.versions.front(), rows.size(), most_bytes);
  const size_t count = rows.size();
  const size_t bytes = staging.stored.size() * count * sizeof(double) + staging.index_bytes;
  if (bytes > most_bytes) {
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
  return values * sizeof(double) + index_bytes;
}

}  // namespace steelyard
