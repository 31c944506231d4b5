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
#include "core/analysis/fit/row_weights.h"
#include "core/analysis/summary.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// A weighted chain becomes at most this many draws a row, which bounds the memory. A chain that
// repeats its rows more often loses nothing by being thinned so far.
constexpr double kMostDrawsOfARow = 8;

// Some rows of a table.
struct ChainRows {
  std::string table_name;
  std::vector<const Column*> columns;
  std::vector<uint32_t> rows = {};
  // One for each of the rows, or none.
  std::vector<double> weights = {};
};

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

// What Cobaya and GetDist write beside the parameters.
bool IsBookkeeping(const Table& table, const Column& column) {
  const std::string name = column.name.substr(0, column.name.find("__"));
  if (name == "weight") return &column == FindWeights(table);
  return (name == "minuslogpost" || name == "minuslogprior" || name == "chi2") &&
         HasMinusLogPosterior(table);
}

// The statistics, then the rest.
std::vector<std::string> ColumnsOfDraws(const Table& table) {
  std::vector<std::string> names;
  for (const Column& column : table.columns) {
    if (NamesChains(column) || NumbersDraws(column) || IsBookkeeping(table, column)) continue;
    names.push_back(column.name);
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
absl::Status SplitIntoChains(const Table& table, const std::string& table_name,
                             const std::vector<std::string>& names,
                             std::vector<ChainRows>& chains) {
  if (table.rows() == 0) return BadInput("it holds no draws");
  ASSIGN_OR_RETURN(const std::vector<const Column*> columns, FindColumns(table, names));
  const Column* weights = FindWeights(table);
  if (weights != nullptr && !HasMinusLogPosterior(table) && !CountRepeats(weights->numbers)) {
    return BadInput(
        "the column `weight` may hold the rows' weights or a parameter. For weights, "
        "add a column `minuslogpost`, as Cobaya has; for a parameter, rename it");
  }
  if (weights != nullptr) RETURN_IF_ERROR(CheckWeights(table, *weights));
  std::vector<const Column*> labels;
  for (const Column& column : table.columns) {
    if (NamesChains(column)) labels.push_back(&column);
  }
  std::map<std::vector<std::string>, size_t> places;
  std::vector<std::string> key(labels.size());
  for (size_t row = 0; row < table.rows(); ++row) {
    if (weights != nullptr && weights->numbers[row] == 0) continue;
    for (size_t i = 0; i < labels.size(); ++i) key[i] = labels[i]->Cell(row);
    const auto [place, added] = places.try_emplace(key, chains.size());
    if (added) chains.push_back({table_name, columns});
    chains[place->second].rows.push_back(row);
    if (weights != nullptr) chains[place->second].weights.push_back(weights->numbers[row]);
  }
  return absl::OkStatus();
}

// The draws that weighted chains are resampled to: those of the shortest, since R-hat needs one
// length and Metropolis chains end wherever they were stopped.
size_t CommonLength(std::span<const ChainRows> chains) {
  double length = kInfinity;
  for (const ChainRows& chain : chains) {
    const double rows = chain.rows.size();
    length =
        std::min({length, CountRepeats(chain.weights).value_or(rows), kMostDrawsOfARow * rows});
  }
  return static_cast<size_t>(length);
}

// Resampling rounds the weights. The mean and sd need not.
void UseExactMoments(std::span<const ChainRows> chains, size_t column,
                     v1::ParameterSummary& entry) {
  const auto sum = [&](auto of_value) {
    double total = 0;
    for (const ChainRows& chain : chains) {
      for (size_t i = 0; i < chain.rows.size(); ++i) {
        total += chain.weights[i] * of_value(chain.columns[column]->numbers[chain.rows[i]]);
      }
    }
    return total;
  };
  const double weight = sum([](double) { return 1.0; });
  const double mean = sum([](double x) { return x; }) / weight;
  const bool repeats = std::ranges::all_of(
      chains, [](const auto& c) { return CountRepeats(c.weights).has_value(); });
  entry.set_mean(std::isfinite(mean) ? mean : kNaN);
  entry.set_sd(std::sqrt(sum([&](double x) { return (x - mean) * (x - mean); }) /
                         (weight - (repeats ? 1 : 0))));
}

// Puts an ensemble's rows in the order of draws, each with every walker, and counts the walkers.
absl::StatusOr<size_t> OrderByDraw(const Column& walker, std::vector<uint32_t>& rows) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<uint32_t>> walks;
  for (const uint32_t row : rows) {
    const auto [place, added] = places.try_emplace(walker.Cell(row), walks.size());
    if (added) walks.emplace_back();
    walks[place->second].push_back(row);
  }
  for (size_t i = 0; i < walks.size(); ++i) {
    if (walks[i].size() * walks.size() != rows.size()) {
      return BadInput("every value of `walker__` must have the same number of rows");
    }
    for (size_t draw = 0; draw < walks[i].size(); ++draw)
      rows[draw * walks.size() + i] = walks[i][draw];
  }
  return walks.size();
}

// Appends the chain's draws of equal weight, row after row. `length` serves weighted chains.
absl::Status AddChain(const ChainRows& chain, size_t length, std::vector<double>& values,
                      DrawTable& draws) {
  std::vector<uint32_t> rows = chain.rows;
  if (!chain.weights.empty()) {
    rows = Resample(chain.weights, length);
    for (uint32_t& row : rows) row = chain.rows[row];
  }
  const bool first = draws.chains.empty();
  if (const size_t wanted = first ? rows.size() : draws.shape().per_chain();
      rows.size() != wanted) {
    return BadInput("chain ", draws.chains.size() + 1, " has ", rows.size(),
                    " rows and chain 1 has ", wanted, "; cut them to one length");
  }
  if (const auto walker = std::ranges::find(chain.columns, "walker__", &Column::name);
      walker != chain.columns.end()) {
    ASSIGN_OR_RETURN(const size_t walkers, OrderByDraw(**walker, rows));
    if (!first && walkers != draws.walkers)
      return BadInput("the chains differ in their number of walkers");
    draws.walkers = walkers;
  }
  values.reserve(rows.size() * chain.columns.size());
  for (const uint32_t row : rows) {
    for (const Column* column : chain.columns) values.push_back(column->numbers[row]);
  }
  draws.chains.emplace_back(values);
  return absl::OkStatus();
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
  const bool weighted = FindWeights(*tables.front()) != nullptr;
  std::vector<ChainRows> chains;
  for (size_t i = 0; i < tables.size(); ++i) {
    const std::string name = NameOfTable(*tables[i], i);
    if ((FindWeights(*tables[i]) != nullptr) != weighted) {
      return BadInput(name, ": either every table must have a `weight`, or none");
    }
    RETURN_IF_ERROR(At(name, SplitIntoChains(*tables[i], name, draws.columns, chains)));
  }
  const size_t length = weighted ? CommonLength(chains) : 0;
  std::vector<std::vector<double>> values(chains.size());
  for (size_t i = 0; i < chains.size(); ++i) {
    RETURN_IF_ERROR(At(chains[i].table_name, AddChain(chains[i], length, values[i], draws)));
  }

  v1::FitSummary summary = SummarizeDraws(draws, execution);
  for (int i = 0; weighted && i < summary.parameters_size(); ++i) {
    UseExactMoments(chains, draws.statistics + i, *summary.mutable_parameters(i));
  }
  RETURN_IF_ERROR(execution.status());
  for (const std::string& problem : JudgeChains(draws, summary).problems) {
    summary.add_problems(problem);
  }
  summary.set_ok(summary.problems().empty());
  return summary;
}

}  // namespace steelyard
