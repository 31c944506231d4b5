#include "core/model/levels.h"

#include <cmath>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "core/base/text.h"

namespace steelyard {
namespace {

// Sorts as Levels::names does.
struct Level {
  bool is_text = false;
  double number = 0;
  // Identifiers may share a number.
  std::string name;

  auto operator<=>(const Level&) const = default;
};

}  // namespace

absl::StatusOr<Levels> FindLevels(const Key& key, const std::string& formula,
                                  std::span<const KeptRows* const> tables, const Scope& scope,
                                  std::string_view role, size_t most, const Execution& execution) {
  ASSIGN_OR_RETURN(const Formula parsed, key.Parse(formula));
  Levels levels;
  // Each level's number in the order of meeting.
  absl::btree_map<Level, uint32_t> met;
  for (const KeptRows* kept : tables) {
    Graph graph;
    const Column* text = nullptr;
    std::vector<double> values;
    if (const auto column = kept->MakeBinder(graph, scope).TextColumn(parsed.root)) {
      text = &kept->table->columns[*column];
      const NodeId codes = graph.Leaf(Op::kCode, *column);
      RETURN_IF_ERROR(kept->CheckCells(graph, {{codes}}, key));
      values = EvaluateColumn(graph, codes, kept->rows());
    } else {
      ASSIGN_OR_RETURN(values, kept->Evaluate(key, formula, scope, role, execution));
    }
    absl::flat_hash_map<double, uint32_t> by_value;
    std::vector<uint32_t>& of_rows = levels.of_rows.emplace_back(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [entry, is_new] = by_value.try_emplace(values[i]);
      if (is_new) {
        const double number = text == nullptr ? values[i] : text->numbers[kept->indices[i]];
        // Adding 0 turns -0 into 0.
        const Level level = {
            .is_text = std::isnan(number),
            .number = std::isnan(number) ? 0 : number,
            .name = text == nullptr ? FormatNumber(number + 0.0) : text->Level(kept->indices[i])};
        entry->second = met.try_emplace(level, met.size()).first->second;
        if (met.size() > most)
          return OverLimit(key.place(), ": has more than ", most, " distinct values");
      }
      of_rows[i] = entry->second;
    }
  }

  std::vector<uint32_t> ranks(met.size());
  for (const auto& [level, number] : met) {
    ranks[number] = levels.names.size();
    levels.names.push_back(level.name);
  }
  for (std::vector<uint32_t>& of_rows : levels.of_rows) {
    for (uint32_t& level : of_rows) level = ranks[level];
  }
  return levels;
}

}  // namespace steelyard
