#include "core/analysis/fit/diagnose.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/analysis/checks/verdict.h"
#include "core/analysis/summary.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// Also in capitals, and with the dot that R's `posterior` puts first.
bool IsCalled(const Column& column, std::initializer_list<const char*> names) {
  const absl::string_view name = absl::StripPrefix(column.name, ".");
  return std::ranges::any_of(names, [&](const char* n) { return absl::EqualsIgnoreCase(name, n); });
}

bool NamesChains(const Column& column) {
  return IsCalled(column, {"chain", "chain__"}) || (column.name == "source" && column.has_text());
}

// pandas and R write their row numbers under an empty name.
bool NumbersDraws(const Column& column) {
  return IsCalled(column, {"", "draw", "draw__", "iteration", "iter", "iter__"});
}

bool IsStatistic(const std::string& name) { return name.ends_with("__"); }

// The statistics, then the rest.
std::vector<std::string> ColumnsOfDraws(const Table& table) {
  std::vector<std::string> names;
  for (const Column& column : table.columns) {
    if (!NamesChains(column) && !NumbersDraws(column)) names.push_back(column.name);
  }
  std::ranges::stable_partition(names, IsStatistic);
  return names;
}

std::string NameOfTable(const Table& table, size_t index) {
  return table.files.empty() ? Cat("table ", index + 1) : table.files.front();
}

absl::StatusOr<std::vector<const Column*>> FindColumns(const Table& table,
                                                       const std::vector<std::string>& names) {
  std::map<std::string_view, const Column*> known;
  for (const Column& column : table.columns) known[column.name] = &column;
  std::vector<const Column*> columns;
  for (const std::string& name : names) {
    const Column* column = known[name];
    if (column == nullptr) return BadInput("it lacks the first table's column ", Quoted(name));
    for (size_t row = 0; column->has_text() && row < table.rows(); ++row) {
      if (std::isnan(column->numbers[row]) && !column->Cell(row).empty()) {
        return BadInput("column ", Quoted(name), " holds the text ", Quoted(column->Cell(row)),
                        " at ", table.Locate(row));
      }
    }
    columns.push_back(column);
  }
  if (ColumnsOfDraws(table).size() > names.size()) {
    return BadInput("it has more columns than the first table");
  }
  return columns;
}

// Appends the table's chains, in the order in which they first appear.
absl::Status SplitIntoChains(const Table& table, const std::vector<std::string>& names,
                             std::vector<std::vector<double>>& chains) {
  if (table.rows() == 0) return BadInput("it holds no draws");
  ASSIGN_OR_RETURN(const std::vector<const Column*> columns, FindColumns(table, names));
  std::vector<const Column*> labels;
  for (const Column& column : table.columns) {
    if (NamesChains(column)) labels.push_back(&column);
  }
  std::map<std::vector<std::string>, size_t> places;
  std::vector<std::string> key(labels.size());
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t i = 0; i < labels.size(); ++i) key[i] = labels[i]->Cell(row);
    const auto [place, added] = places.try_emplace(key, chains.size());
    if (added) chains.emplace_back();
    for (const Column* column : columns) chains[place->second].push_back(column->numbers[row]);
  }
  return absl::OkStatus();
}

// An ensemble's rows go through its walkers in one order, draw after draw.
absl::StatusOr<size_t> CountWalkers(const DrawTable& draws) {
  const std::vector<double> numbers = draws.Statistic("walker__");
  if (numbers.empty()) return 1;
  const size_t walkers =
      std::find(numbers.begin() + 1, numbers.end(), numbers[0]) - numbers.begin();
  if (draws.shape().draws % walkers != 0 ||
      !std::equal(numbers.begin() + walkers, numbers.end(), numbers.begin())) {
    return BadInput("the rows must go through the same values of `walker__` for every draw");
  }
  return walkers;
}

}  // namespace

absl::StatusOr<v1::FitSummary> Diagnose(std::span<const std::shared_ptr<const Table>> tables,
                                        const Execution& execution) {
  if (tables.empty()) return BadInput("there are no chains to diagnose");
  DrawTable draws{.columns = ColumnsOfDraws(*tables.front())};
  draws.statistics = std::ranges::count_if(draws.columns, IsStatistic);
  if (draws.statistics == draws.columns.size()) {
    return BadInput(NameOfTable(*tables.front(), 0), ": it has no column of draws");
  }
  std::vector<std::vector<double>> chains;
  for (size_t i = 0; i < tables.size(); ++i) {
    const std::string name = NameOfTable(*tables[i], i);
    RETURN_IF_ERROR(At(name, SplitIntoChains(*tables[i], draws.columns, chains)));
    for (size_t k = draws.chains.size(); k < chains.size(); ++k) {
      if (chains[k].size() != chains[0].size()) {
        return BadInput(name, ": chain ", k + 1, " has ", chains[k].size() / draws.columns.size(),
                        " rows and chain 1 has ", chains[0].size() / draws.columns.size(),
                        "; cut them to one length");
      }
      draws.chains.emplace_back(chains[k]);
    }
  }
  ASSIGN_OR_RETURN(draws.walkers, CountWalkers(draws));

  v1::FitSummary summary = SummarizeDraws(draws, execution);
  RETURN_IF_ERROR(execution.status());
  for (const std::string& problem : JudgeChains(draws, summary).problems) {
    summary.add_problems(problem);
  }
  summary.set_ok(summary.problems().empty());
  return summary;
}

}  // namespace steelyard
