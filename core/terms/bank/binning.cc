#include "core/terms/bank/binning.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "core/base/text.h"
#include "core/model/levels.h"

namespace steelyard {
namespace {

// Finer than any sample could fill, and small enough to keep the edges cheap.
constexpr size_t kMostBinsOfAnAxis = 1'000'000;
// A few data beyond a finite bank are chance. More mean that it does not cover them.
constexpr double kMostDataWithoutBank = 0.01;

// Of the data, and then of each bank.
using Cells = std::vector<std::vector<uint32_t>>;

absl::StatusOr<std::vector<double>> ReadEdges(const v1::Axis& spec, const Key& key) {
  const bool even = spec.has_min() || spec.has_max() || spec.bins() != 0;
  std::vector<double> edges(spec.edges().begin(), spec.edges().end());
  if (even && !edges.empty()) return key.Error("give either `edges`, or `min`, `max` and `bins`");
  if (std::max<int64_t>(spec.bins(), spec.edges_size() - 1) >
      static_cast<int64_t>(kMostBinsOfAnAxis)) {
    return OverLimit(key.place(), ": an axis may have at most ", kMostBinsOfAnAxis, " bins");
  }
  if (even) {
    if (!spec.has_min() || !spec.has_max() || spec.bins() < 1)
      return key.Error("needs all of `min`, `max` and a positive `bins`");
    if (!(spec.min() < spec.max() && std::isfinite(spec.max() - spec.min())))
      return key.Error("`min` must be below `max`, and both finite");
    edges = EvenEdges(spec.min(), spec.max(), spec.bins());
  }
  if (edges.size() == 1 || std::ranges::adjacent_find(
                               edges, [](double a, double b) { return !(a < b); }) != edges.end()) {
    return key.Error("needs two or more edges, each above the one before");
  }
  return edges;
}

// Adds an axis to the grid, and divides the rows' cells along it.
absl::Status AddAxis(const v1::Axis& spec, const Key& key, std::span<const KeptRows* const> tables,
                     const TermContext& context, Grid& grid, Cells& cells) {
  Axis& axis = grid.axes.emplace_back(Axis{.on = spec.on()});
  ASSIGN_OR_RETURN(axis.edges, ReadEdges(spec, key));
  Levels levels;
  if (axis.edges.empty()) {
    ASSIGN_OR_RETURN(levels, FindLevels(key / "on", spec.on(), tables, context.scope, "an axis",
                                        kMostBinsOfAnAxis, context.execution));
    axis.levels = std::move(levels.names);
  }
  double size = 1;
  for (const Axis& each : grid.axes) size *= each.size();
  if (size > context.limits.bins) {
    return OverLimit(key.place(), ": makes ", size, " bins, but a term may have at most ",
                     context.limits.bins);
  }
  for (size_t t = 0; t < tables.size(); ++t) {
    std::vector<double> values;
    if (!axis.edges.empty()) {
      ASSIGN_OR_RETURN(values, tables[t]->Evaluate(key / "on", spec.on(), context.scope, "an axis",
                                                   context.execution));
    }
    for (size_t row = 0; row < cells[t].size(); ++row) {
      const uint32_t bin =
          axis.edges.empty() ? levels.of_rows[t][row] : FindBin(axis.edges, values[row]);
      uint32_t& cell = cells[t][row];
      cell = bin == kNoGroup || cell == kNoGroup ? kNoGroup : cell * axis.size() + bin;
    }
  }
  return absl::OkStatus();
}

// Every cell that holds a row, in order, with the strata numbered from 0.
std::vector<Group> CountRows(const Cells& cells, size_t cells_of_a_stratum) {
  absl::flat_hash_map<uint32_t, Group> counts;
  for (const uint32_t cell : cells[0]) ++counts[cell].data;
  for (const auto& bank : std::span(cells).subspan(1)) {
    for (const uint32_t cell : bank) ++counts[cell].rows;
  }
  counts.erase(kNoGroup);
  std::vector<Group> bins;
  bins.reserve(counts.size());
  for (const auto& [cell, count] : counts)
    bins.push_back({.cell = cell, .data = count.data, .rows = count.rows});
  std::ranges::sort(bins, {}, &Group::cell);
  for (size_t i = 1; i < bins.size(); ++i) {
    const bool same = bins[i].cell / cells_of_a_stratum == bins[i - 1].cell / cells_of_a_stratum;
    bins[i].stratum = bins[i - 1].stratum + (same ? 0 : 1);
  }
  return bins;
}

absl::Status CheckCoverage(std::vector<Group> bins, const Grid& grid, const TermContext& context) {
  constexpr size_t kMostNamed = 4;
  const v1::TermInfo& info = context.info;
  const double inside = info.data_rows() + info.data_without_bank();
  if (inside == 0)
    return context.key.Error("none of the ", info.data_outside(),
                             " data lie inside the axes and strata");
  if (info.data_without_bank() <= kMostDataWithoutBank * inside) return absl::OkStatus();
  std::erase_if(bins, [](const Group& bin) { return bin.rows > 0; });
  std::ranges::stable_sort(bins, std::greater(), &Group::data);
  std::string message = absl::StrFormat(
      "%d data (%.1f%%) lie in %d bins with no bank row, and at most 1%% may. Widen or enlarge the "
      "bank, or use coarser bins. The fullest:",
      info.data_without_bank(), 100 * info.data_without_bank() / inside, bins.size());
  for (const Group& bin : std::span(bins).first(std::min(bins.size(), kMostNamed))) {
    message += Cat("\n  ", bin.data, " at ", grid.Describe(bin.cell));
  }
  return context.key.Error(message);
}

}  // namespace

KeptRows RowsInBins(const KeptRows& kept, std::span<const uint32_t> bin_of_row) {
  KeptRows chosen{.name = kept.name, .table = kept.table};
  for (size_t i = 0; i < bin_of_row.size(); ++i) {
    if (bin_of_row[i] != kNoGroup) chosen.indices.push_back(kept.indices[i]);
  }
  return chosen;
}

std::vector<double> EvenEdges(double min, double max, size_t bins) {
  std::vector<double> edges(bins + 1, max);
  const double step = (max - min) / bins;
  for (size_t i = 0; i < bins; ++i) edges[i] = min + i * step;
  return edges;
}

uint32_t FindBin(std::span<const double> edges, double value) {
  if (!(value >= edges.front() && value <= edges.back())) return kNoGroup;
  // A binary search without branches, which the rows of a bank would defeat.
  size_t first = 0;
  for (size_t count = edges.size() - 1; count > 1; count -= count / 2) {
    first += value >= edges[first + count / 2] ? count / 2 : 0;
  }
  return first;
}

std::vector<size_t> Grid::Locate(uint32_t cell) const {
  std::vector<size_t> places(axes.size());
  for (size_t i = axes.size(); i-- > 0; cell /= axes[i].size()) places[i] = cell % axes[i].size();
  return places;
}

std::string Grid::Describe(uint32_t cell) const {
  const std::vector<size_t> places = Locate(cell);
  std::string text;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    text += Cat(i == 0 ? "" : ", ", Quoted(axis.on),
                axis.edges.empty()
                    ? Cat(" = ", Quoted(axis.levels[places[i]]))
                    : Cat(" from ", axis.edges[places[i]], " to ", axis.edges[places[i] + 1]));
  }
  return text.empty() ? "the whole sample" : text;
}

absl::StatusOr<Binning> BinRows(const AxisSpecs& strata, const AxisSpecs& axes,
                                const KeptRows& data, std::span<const KeptRows* const> banks,
                                bool keep_empty_strata, const TermContext& context) {
  Binning binning;
  std::vector<const KeptRows*> tables = {&data};
  tables.insert(tables.end(), banks.begin(), banks.end());
  Cells cells;
  for (const KeptRows* table : tables) cells.emplace_back(table->indices.size());
  for (int i = 0; i < strata.size(); ++i) {
    RETURN_IF_ERROR(
        AddAxis(strata[i], (context.key / "strata")[i], tables, context, binning.grid, cells));
  }
  size_t cells_of_a_stratum = 1;
  for (int i = 0; i < axes.size(); ++i) {
    RETURN_IF_ERROR(
        AddAxis(axes[i], (context.key / "axes")[i], tables, context, binning.grid, cells));
    cells_of_a_stratum *= binning.grid.axes.back().size();
  }

  const std::vector<Group> occupied = CountRows(cells, cells_of_a_stratum);
  binning.uncovered_data.resize(occupied.empty() ? 0 : occupied.back().stratum + 1);
  std::vector<bool> has_covered_data(binning.uncovered_data.size());
  for (const Group& bin : occupied) {
    if (bin.rows == 0) binning.uncovered_data[bin.stratum] += bin.data;
    if (bin.data > 0 && bin.rows > 0) has_covered_data[bin.stratum] = true;
  }
  v1::TermInfo& info = context.info;
  absl::flat_hash_map<uint32_t, uint32_t> places;
  for (const Group& bin : occupied) {
    if (bin.rows == 0) info.set_data_without_bank(info.data_without_bank() + bin.data);
    if (bin.rows == 0 || !(has_covered_data[bin.stratum] || keep_empty_strata)) continue;
    places[bin.cell] = binning.bins.size();
    binning.bins.push_back(bin);
    info.set_data_rows(info.data_rows() + bin.data);
    info.set_bank_rows(info.bank_rows() + bin.rows);
  }
  info.set_bins(binning.bins.size());
  info.set_data_outside(std::ranges::count(cells[0], kNoGroup));
  info.set_bank_outside(-info.bank_rows());
  for (const KeptRows* bank : banks)
    info.set_bank_outside(info.bank_outside() + bank->indices.size());
  RETURN_IF_ERROR(CheckCoverage(occupied, binning.grid, context));

  binning.uncovered = {.name = data.name, .table = data.table};
  for (size_t i = 0; i < cells[0].size(); ++i) {
    if (cells[0][i] != kNoGroup && !places.contains(cells[0][i]))
      binning.uncovered.indices.push_back(data.indices[i]);
  }
  for (std::vector<uint32_t>& of_rows : cells) {
    for (uint32_t& cell : of_rows) {
      const auto place = places.find(cell);
      cell = place == places.end() ? kNoGroup : place->second;
    }
  }
  binning.of_data = std::move(cells[0]);
  cells.erase(cells.begin());
  binning.of_banks = std::move(cells);
  return binning;
}

}  // namespace steelyard
