#include "core/model/cells.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/base/dates.h"
#include "core/base/encoding.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

bool IsComparison(Op op) { return op >= Op::kLess && op <= Op::kNotEqual; }

// Where `roots` use a node. A branch of an `if` is used only in the rows that take it, and the
// second half of an `and` or an `or` only where the first leaves the answer open. A test that a
// parameter moves may go either way.
class Uses {
 public:
  // The arguments of an operation that `is_tolerant` do not count as used.
  Uses(Graph graph, std::span<const NodeId> roots, bool (*is_tolerant)(Op))
      : graph_(std::move(graph)), used_(graph_.size(), Graph::kZero) {
    for (const NodeId root : roots) used_[root] = Graph::kOne;
    const std::vector<NodeId> order = graph_.Needs(roots);
    for (const NodeId id : std::views::reverse(order)) {
      const Node node = graph_[id];
      if (used_[id] == Graph::kZero || is_tolerant(node.op)) continue;
      for (size_t i = 0; i < node.arguments.size(); ++i) {
        NodeId& used = used_[node.arguments[i]];
        used = Either(used, Both(used_[id], Selects(node, i)));
      }
    }
  }

  // The first of `suspects` in which the node is used.
  std::optional<uint32_t> First(NodeId id, const Rows& suspects) const {
    const std::vector<double> used = EvaluateColumn(graph_, used_[id], suspects);
    const auto first = std::ranges::find_if(used, [](double is_used) { return is_used != 0; });
    return first == used.end() ? std::nullopt
                               : std::optional(suspects.indices[first - used.begin()]);
  }

 private:
  NodeId Both(NodeId a, NodeId b) {
    return a == Graph::kOne ? b : b == Graph::kOne ? a : graph_.Apply(Op::kAnd, {a, b});
  }
  NodeId Either(NodeId a, NodeId b) {
    if (a == Graph::kOne || b == Graph::kZero || a == b) return a;
    return b == Graph::kOne || a == Graph::kZero ? b : graph_.Apply(Op::kOr, {a, b});
  }

  // The rows in which a test can come out as `outcome` at some point.
  NodeId MayBe(NodeId test, bool outcome, int depth = 0) {
    // Tests may share their parts, so the search is bounded.
    constexpr int kDeepestTest = 8;
    const Node node = graph_[test];
    if (!node.varies_by_point())
      return graph_.Apply(outcome ? Op::kNotEqual : Op::kEqual, {test, Graph::kZero});
    if ((node.op != Op::kAnd && node.op != Op::kOr) || depth == kDeepestTest) return Graph::kOne;
    const NodeId first = MayBe(node.arguments[0], outcome, depth + 1);
    const NodeId second = MayBe(node.arguments[1], outcome, depth + 1);
    return (node.op == Op::kAnd) == outcome ? Both(first, second) : Either(first, second);
  }

  NodeId Selects(const Node& node, size_t argument) {
    if (argument == 0 || (node.op != Op::kIf && node.op != Op::kAnd && node.op != Op::kOr))
      return Graph::kOne;
    return MayBe(node.arguments[0], node.op == Op::kIf ? argument == 1 : node.op == Op::kAnd);
  }

  Graph graph_;
  std::vector<NodeId> used_;
};

class CellCheck {
 public:
  CellCheck(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
            std::string_view table_name, const Key& reader)
      : graph_(graph), roots_(roots), rows_(rows), table_name_(table_name), reader_(reader) {}

  absl::Status Encoding(NodeId leaf) {
    const Column& column = ColumnOf(leaf);
    if (!column.garbled || !column.has_text()) return absl::OkStatus();
    const auto row = FirstUsed(
        leaf, all_, [&](uint32_t at) { return HasStrayBytes(column.labels[column.codes[at]]); });
    return row ? CellError(*row, column, " holds ", Quoted(column.Cell(*row)), ", ", kNotUtf8)
               : absl::OkStatus();
  }

  absl::Status Missing(NodeId leaf) {
    const Column& column = ColumnOf(leaf);
    const Op op = graph_[leaf].op;
    const auto row = FirstUsed(leaf, unless_tested_, [&](uint32_t at) -> bool {
      if (op == Op::kDate) return !ModifiedJulianDate(column.Cell(at));
      return op == Op::kCode ? column.labels[column.codes[at]].empty()
                             : std::isnan(column.numbers[at]);
    });
    if (!row) return absl::OkStatus();
    const std::string cell =
        column.has_text() || !std::isnan(column.numbers[*row]) ? column.Cell(*row) : "";
    return CellError(
        *row, column,
        cell.empty() ? " is empty or NaN"
                     : Cat(" holds ", Quoted(cell), ", which is not ",
                           op == Op::kDate ? "a date such as 2024-01-09T18:30" : "a number"),
        ". Mend the cell, or leave such rows out with the table's `where`",
        op == Op::kCode ? ""
                        : Cat(", as in isfinite(",
                              op == Op::kDate ? Cat("mjd(", column.name, ")") : column.name, ")"));
  }

  absl::Status Sentinels(NodeId leaf) {
    const Column& column = ColumnOf(leaf);
    if (!column.has_sentinels || graph_[leaf].op != Op::kColumn) return absl::OkStatus();
    const auto row = FirstUsed(leaf, unless_compared_, [&](uint32_t at) {
      return column.numbers[at] == -9 || column.numbers[at] == -99 || column.numbers[at] == -999;
    });
    if (!row) return absl::OkStatus();
    const std::string cell = FormatNumber(column.numbers[*row]);
    return CellError(*row, column, " holds ", cell,
                     ", a sentinel that means \"no value\" in SNANA's files. Leave such rows out "
                     "with the table's `where`, as in ",
                     column.name, " != ", cell, ", or give them a value with `if`");
  }

  absl::Status Meets(const Graph::RowRequirement& requirement) {
    const std::vector<double> holds = EvaluateColumn(graph_, requirement.test, rows_);
    size_t next = 0;
    const auto row =
        FirstUsed(requirement.call, unless_tested_, [&](uint32_t) { return holds[next++] == 0; });
    if (!row) return absl::OkStatus();
    if (!requirement.culprit) return RowError(*row, requirement.words);
    const double value = EvaluateColumn(graph_, *requirement.culprit, {rows_.table, {&*row, 1}})[0];
    return RowError(*row, requirement.words, ", not ", FormatNumber(value));
  }

 private:
  // Few tables have a suspect cell, so the uses are worked out only then.
  struct LazyUses {
    bool (*is_tolerant)(Op);
    std::optional<Uses> uses = std::nullopt;
  };

  const Column& ColumnOf(NodeId leaf) const { return rows_.table->columns[graph_[leaf].index]; }

  // Asks `is_suspect` of each row in turn.
  template <typename Predicate>
  std::optional<uint32_t> FirstUsed(NodeId id, LazyUses& lazy, Predicate is_suspect) {
    std::vector<uint32_t> suspects;
    for (const uint32_t row : rows_.indices) {
      if (is_suspect(row)) suspects.push_back(row);
    }
    if (suspects.empty()) return std::nullopt;
    if (!lazy.uses) lazy.uses.emplace(graph_, roots_, lazy.is_tolerant);
    return lazy.uses->First(id, {rows_.table, suspects});
  }

  template <typename... Pieces>
  absl::Status RowError(uint32_t row, const Pieces&... pieces) const {
    return reader_.Error("table ", Quoted(table_name_), ", ", rows_.table->Locate(row), ": ",
                         pieces...);
  }
  template <typename... Pieces>
  absl::Status CellError(uint32_t row, const Column& column, const Pieces&... pieces) const {
    return RowError(row, "column ", Quoted(column.name), pieces...);
  }

  const Graph& graph_;
  std::span<const NodeId> roots_;
  const Rows& rows_;
  std::string_view table_name_;
  const Key& reader_;
  LazyUses all_ = {[](Op) { return false; }};
  LazyUses unless_tested_ = {[](Op op) { return op == Op::kIsFinite; }};
  LazyUses unless_compared_ = {[](Op op) { return op == Op::kIsFinite || IsComparison(op); }};
};

}  // namespace

absl::Status CheckEncoding(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                           std::string_view table_name, const Key& reader) {
  CellCheck check(graph, roots, rows, table_name, reader);
  for (const NodeId leaf : ColumnsOf(graph, roots)) RETURN_IF_ERROR(check.Encoding(leaf));
  return absl::OkStatus();
}

absl::Status CheckCells(const Graph& graph, std::span<const NodeId> roots, const Rows& rows,
                        std::string_view table_name, const Key& reader) {
  CellCheck check(graph, roots, rows, table_name, reader);
  for (const NodeId leaf : ColumnsOf(graph, roots)) {
    RETURN_IF_ERROR(check.Encoding(leaf));
    RETURN_IF_ERROR(check.Missing(leaf));
    RETURN_IF_ERROR(check.Sentinels(leaf));
  }
  const std::vector<NodeId> needed = graph.Needs(roots);
  for (const Graph::RowRequirement& requirement : graph.requirements()) {
    if (std::ranges::binary_search(needed, requirement.call))
      RETURN_IF_ERROR(check.Meets(requirement));
  }
  return absl::OkStatus();
}

}  // namespace steelyard
