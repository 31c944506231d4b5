#include "core/model/simulation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/model/tables.h"
#include "steelyard/v1/model.pb.h"

namespace steelyard {
namespace {

// Rows are drawn and cut a chunk at a time, so rows that are cut never take memory.
constexpr size_t kChunkRows = 16'384;

// One line of `columns`. A draw first finds uniform numbers in its own column.
struct ColumnLine {
  Key key;
  Graph graph = {};
  NodeId root = 0;
  std::optional<uint64_t> stream = std::nullopt;
  // Of a draw, once the column holds it.
  NodeId log_density = 0;
};

// FNV-1a, since std::hash differs between libraries.
uint64_t StreamOf(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : name) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

// Adds the line's column, with no rows, to `layout`.
absl::StatusOr<ColumnLine> ReadColumnLine(const std::string& text, const Key& key,
                                          const std::string& table_name, const Scope& scope,
                                          Table& layout) {
  const size_t sign = text.find_first_of("~=");
  const absl::StatusOr<Formula> left = Formula::Parse(text.substr(0, sign), "");
  if (sign == std::string::npos || !left.ok() || left->root.kind != Syntax::Kind::kName) {
    return key.Error("expected `name ~ distribution` or `name = formula`, not ", Quoted(text));
  }
  const std::string& name = left->root.text;
  if (layout.Find(name) != nullptr) return key.Error("there is already a column ", Quoted(name));
  ASSIGN_OR_RETURN(const Formula formula, Formula::Parse(text, key.place(), sign + 1));

  ColumnLine line{.key = key};
  Graph& graph = line.graph;
  Binder binder(graph, scope, &layout, table_name);
  if (text[sign] == '=') {
    ASSIGN_OR_RETURN(line.root, binder.Bind(formula));
  } else {
    ASSIGN_OR_RETURN(const BoundDistribution distribution, binder.BindDistribution(formula));
    if (distribution.distribution->quantile.empty())
      return formula.Error(formula.root, "cannot be drawn from");
    const NodeId own = graph.Leaf(Op::kColumn, layout.columns.size());
    const NodeId draw = distribution.Quantile(graph, own);
    line.log_density = distribution.LogDensity(graph, own);
    // The density is what knows whether the arguments make sense.
    line.root = Expand(graph, "if(density == density, draw, density)",
                       {{"draw", draw}, {"density", distribution.LogDensity(graph, draw)}});
    line.stream = StreamOf(Cat(table_name, "\n", name));
  }
  layout.columns.push_back({.name = name});
  return line;
}

// A simulation's formulas, bound to a table without rows whose first column is `row`.
struct Plan {
  Table layout = {.columns = {{.name = "row"}}};
  std::vector<ColumnLine> lines = {};
  Graph cut = {};
  NodeId where = Graph::kOne;
};

absl::StatusOr<Plan> ReadPlan(const v1::TableSpec& spec, const Key& key, const Scope& truths) {
  Plan plan;
  for (int i = 0; i < spec.simulation().columns_size(); ++i) {
    ASSIGN_OR_RETURN(ColumnLine line,
                     ReadColumnLine(spec.simulation().columns(i), (key / "columns")[i], spec.name(),
                                    truths, plan.layout));
    plan.lines.push_back(std::move(line));
  }
  if (spec.where().empty()) return plan;
  ASSIGN_OR_RETURN(const Formula formula, (key / "where").Parse(spec.where()));
  ASSIGN_OR_RETURN(plan.where, Binder(plan.cut, truths, &plan.layout, spec.name()).Bind(formula));
  return plan;
}

void DrawUniform(uint64_t seed, uint64_t stream, size_t chunk, std::span<double> values) {
  Random random(seed, Purpose::kSimulation, stream, chunk);
  for (double& value : values) value = random.Uniform();
}

// `rows` count from 0, and are as many as `row_numbers`.
absl::StatusOr<Table> DrawChunk(const Plan& plan, uint64_t seed, size_t chunk,
                                const std::vector<double>& row_numbers,
                                std::span<const uint32_t> rows) {
  Table table = plan.layout;
  for (Column& column : table.columns) column.numbers.resize(rows.size());
  table.columns.front().numbers = row_numbers;
  for (size_t i = 0; i < plan.lines.size(); ++i) {
    const ColumnLine& line = plan.lines[i];
    std::vector<double>& values = table.columns[i + 1].numbers;
    if (line.stream) DrawUniform(seed, *line.stream, chunk, values);
    values = EvaluateColumn(line.graph, line.root, {&table, rows});
    const auto bad = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
    if (line.stream && bad != values.end()) {
      return line.key.Error("the distribution's arguments make no sense at row = ",
                            row_numbers[bad - values.begin()]);
    }
  }
  return table;
}

}  // namespace

absl::StatusOr<Table> Simulate(const v1::TableSpec& spec, const Key& key, const Scope& truths,
                               const Execution& execution, const ModelLimits& limits) {
  const v1::Simulation& simulation = spec.simulation();
  if (simulation.rows() < 1) return (key / "simulate").Error("needs at least one row");
  if (simulation.columns().empty()) return (key / "columns").Error("needs at least one column");
  const size_t rows = simulation.rows();
  if (rows > limits.simulated_rows) {
    return OverLimit((key / "simulate").place(), ": at most ", limits.simulated_rows,
                     " rows may be drawn");
  }
  if (const double bytes = 8.0 * rows * (simulation.columns_size() + 1); bytes > limits.bytes) {
    return OverLimit(key.place(), ": needs up to ", FormatBytes(bytes), ", but only ",
                     FormatBytes(limits.bytes), " may be used");
  }

  ASSIGN_OR_RETURN(const Plan plan, ReadPlan(spec, key, truths));
  std::vector<uint32_t> all(std::min(rows, kChunkRows));
  std::iota(all.begin(), all.end(), 0);
  std::vector<absl::StatusOr<Table>> chunks(DivideUp(rows, kChunkRows));
  execution.For(chunks.size(), [&](size_t i) {
    const auto own = std::span(all).first(std::min(kChunkRows, rows - i * kChunkRows));
    std::vector<double> numbers(own.size());
    std::iota(numbers.begin(), numbers.end(), static_cast<double>(i * kChunkRows));
    absl::StatusOr<Table>& chunk = chunks[i] = DrawChunk(plan, simulation.seed(), i, numbers, own);
    if (!chunk.ok()) return;
    const std::vector<uint32_t> kept = RowsWhere(plan.cut, plan.where, {&*chunk, own}, {});
    chunk->columns.erase(chunk->columns.begin());
    chunk = chunk->Select(kept);
  });
  RETURN_IF_ERROR(execution.status());

  size_t kept_rows = 0;
  for (const absl::StatusOr<Table>& chunk : chunks) {
    RETURN_IF_ERROR(chunk.status());
    kept_rows += chunk->rows();
  }
  Table layout = plan.layout;
  layout.columns.erase(layout.columns.begin());
  for (size_t c = 0; c < layout.columns.size(); ++c) {
    std::vector<double>& whole = layout.columns[c].numbers;
    whole.reserve(kept_rows);
    for (absl::StatusOr<Table>& chunk : chunks) {
      const std::vector<double> part = std::move(chunk->columns[c].numbers);
      whole.insert(whole.end(), part.begin(), part.end());
    }
  }
  return layout;
}

absl::StatusOr<SimulationSample> SampleSimulation(const v1::TableSpec& spec, const Key& key,
                                                  const Scope& truths, size_t rows) {
  ASSIGN_OR_RETURN(const Plan plan, ReadPlan(spec, key, truths));
  const uint64_t seed = spec.simulation().seed();
  // An even stride could miss one of two kinds of row that take turns.
  Random random(seed, Purpose::kAudit);
  std::vector<double> numbers(rows);
  for (double& number : numbers) number = random.Below(spec.simulation().rows());
  std::vector<uint32_t> all(rows);
  std::iota(all.begin(), all.end(), 0);
  SimulationSample sample;
  ASSIGN_OR_RETURN(sample.table, DrawChunk(plan, seed, 0, numbers, all));
  sample.kept = RowsWhere(plan.cut, plan.where, {&sample.table, all}, {});
  for (const ColumnLine& line : plan.lines) {
    SimulationSample::Draw& draw = sample.draws.emplace_back();
    if (!line.stream) continue;
    draw.log_density = EvaluateColumn(line.graph, line.log_density, {&sample.table, all});
    for (const NodeId leaf : ColumnsOf(line.graph, {{line.log_density}})) {
      const size_t column = line.graph[leaf].index;
      draw.reads.insert(column == 0 ? plan.lines.size() : column - 1);
    }
  }
  sample.table.columns.erase(sample.table.columns.begin());
  return sample;
}

bool HasDraws(const v1::TableSpec& spec) {
  return std::ranges::any_of(
      spec.columns(), [](const std::string& text) { return text.find('~') < text.find('='); });
}

absl::StatusOr<KeptRows> AddColumns(const v1::TableSpec& spec, const Key& key, const Scope& scope,
                                    const Table& upload, const Execution& execution) {
  const auto table = std::make_shared<Table>(upload);
  KeptRows kept = KeptRows::All(spec.name(), table);
  const bool adds_row = upload.Find("row") == nullptr;
  if (adds_row)
    table->columns.push_back(
        {.name = "row", .numbers = {kept.indices.begin(), kept.indices.end()}});
  std::vector<ColumnLine> lines;
  for (int i = 0; i < spec.columns_size(); ++i) {
    ASSIGN_OR_RETURN(ColumnLine read, ReadColumnLine(spec.columns(i), (key / "columns")[i],
                                                     spec.name(), scope, *table));
    const ColumnLine& line = lines.emplace_back(std::move(read));
    Column& column = table->columns.back();
    if (const Node& root = line.graph[line.root]; root.op == Op::kColumn && !line.stream) {
      // Another name for a column keeps its identifiers.
      column.name = std::exchange(column, table->columns[root.index]).name;
      continue;
    }
    column.numbers.resize(upload.rows());
    for (size_t first = 0; line.stream && first < upload.rows(); first += kChunkRows) {
      const size_t count = std::min(kChunkRows, upload.rows() - first);
      DrawUniform(spec.seed(), *line.stream, first / kChunkRows,
                  std::span(column.numbers).subspan(first, count));
    }
    column.numbers = EvaluateColumn(line.graph, line.root, kept.rows(), execution);
  }
  RETURN_IF_ERROR(kept.Cut(spec.where(), key / "where", scope, execution));
  for (const ColumnLine& line : lines)
    RETURN_IF_ERROR(kept.CheckCells(line.graph, {{line.root}}, line.key));
  if (adds_row) table->columns.erase(table->columns.begin() + upload.columns.size());
  return kept;
}

}  // namespace steelyard
