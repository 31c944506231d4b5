#include "core/model/priors/grouping.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/formula/graph/substitute.h"
#include "core/model/levels.h"

namespace steelyard {

absl::StatusOr<Grouping> Grouping::Read(const std::string& by, const Key& key, const Scope& scope,
                                        TableLoader& tables, size_t most) {
  const Formula name{
      .text = by, .place = key.place(), .root = {.kind = Syntax::Kind::kName, .text = by}};
  Grouping grouping;
  grouping.by_ = by;
  absl::Status absence = key.Error("no term has a table with the column ", Quoted(by));
  ASSIGN_OR_RETURN(const std::vector<const KeptRows*> all, tables.LoadTermTables());
  for (const KeptRows* kept : all) {
    Graph graph;
    Binder binder = kept->MakeBinder(graph, scope);
    const absl::Status found =
        binder.TextColumn(name.root) ? absl::OkStatus() : binder.Bind(name).status();
    if (found.ok()) grouping.tables_.push_back(kept);
    if (!found.ok()) absence = found;
  }
  if (grouping.tables_.empty()) return absence;
  ASSIGN_OR_RETURN(Levels levels,
                   FindLevels(key, Cat("`", by, "`"), grouping.tables_, scope, "`by`", most, {}));
  grouping.levels_ = std::make_shared<const LevelSet>(std::move(levels.names));
  grouping.places_ = std::move(levels.of_rows);
  return grouping;
}

// Fills a block's table from the tables in which its prior has a meaning. Each part of the prior
// that depends on columns alone becomes a column of the members.
class Grouping::Reading {
 public:
  Reading(const Grouping& grouping, const Key& key, std::span<const uint32_t> free,
          ParameterBlock& block)
      : grouping_(grouping),
        key_(key),
        free_(free),
        block_(block),
        members_(grouping.levels_->names().size(), kFixed),
        sources_(free.size()) {
    for (uint32_t member = 0; member < free.size(); ++member) members_[free[member]] = member;
  }

  // `prior` is bound in `graph`, to table number `table`.
  absl::Status Add(size_t table, const Graph& graph, BoundDistribution prior) {
    const KeptRows& kept = *grouping_.tables_[table];
    RETURN_IF_ERROR(kept.CheckCells(graph, prior.arguments, key_));
    const std::vector<NodeId> parts = StagedColumnsOf(graph, prior.arguments);
    for (NodeId& argument : prior.arguments) {
      argument = CopyInto(block_.graph, graph, argument, [&](NodeId id) -> std::optional<NodeId> {
        if (graph[id].stage != Stage::kColumn) return std::nullopt;
        const auto part = std::ranges::find(parts, id);
        return part == parts.end() ? Graph::kZero
                                   : block_.graph.Leaf(Op::kColumn, 1 + (part - parts.begin()));
      });
    }
    if (prior_ && prior_->arguments != prior.arguments) return absl::OkStatus();
    prior_ = std::move(prior);
    const std::vector<uint32_t>& places = grouping_.places_[table];
    for (size_t row = 0; row < places.size(); ++row) {
      const uint32_t member = members_[places[row]];
      if (member != kFixed && sources_[member].table == nullptr) sources_[member] = {&kept, row};
    }
    block_.members.columns.resize(1 + parts.size(), {"", std::vector<double>(free_.size())});
    for (size_t k = 0; k < parts.size(); ++k)
      RETURN_IF_ERROR(Fill(table, graph, parts[k], block_.members.columns[1 + k].numbers));
    return absl::OkStatus();
  }

  // `failure` is why the prior has no meaning in some table, if it has none.
  absl::StatusOr<BoundDistribution> Finish(const absl::Status& failure) && {
    if (!prior_) return failure;
    const auto lacking = std::ranges::find(sources_, nullptr, &Source::table);
    if (lacking == sources_.end()) return *std::move(prior_);
    return key_.Error("the member ", NameOf(lacking - sources_.begin()),
                      " has no row in a table with the columns that its prior reads",
                      failure.ok() ? "" : Cat("\n", failure.message()));
  }

 private:
  static constexpr uint32_t kFixed = std::numeric_limits<uint32_t>::max();

  // A member's first row.
  struct Source {
    const KeptRows* table = nullptr;
    size_t row = 0;
  };

  std::string NameOf(size_t member) const {
    return Quoted(grouping_.levels_->names()[free_[member]]);
  }

  absl::Status Fill(size_t table, const Graph& graph, NodeId part,
                    std::vector<double>& of_members) const {
    const KeptRows& kept = *grouping_.tables_[table];
    const std::vector<double> values = EvaluateColumn(graph, part, kept.rows());
    for (size_t row = 0; row < values.size(); ++row) {
      const uint32_t member = members_[grouping_.places_[table][row]];
      if (member == kFixed) continue;
      const auto [first_table, first_row] = sources_[member];
      double& value = of_members[member];
      if (first_table == &kept && first_row == row) value = values[row];
      if (value == values[row] || (std::isnan(value) && std::isnan(values[row]))) continue;
      std::vector<std::string> names;
      for (const NodeId leaf : ColumnsOf(graph, {{part}}))
        names.push_back(Quoted(kept.table->columns[graph[leaf].index].name));
      return key_.Error("what the prior reads of ", absl::StrJoin(names, " and "),
                        " must be the same in all rows of a member, but where ", grouping_.by_,
                        " is ", NameOf(member), " it differs between ",
                        first_table->Name(first_table->indices[first_row]), " and ",
                        kept.Name(kept.indices[row]));
    }
    return absl::OkStatus();
  }

  const Grouping& grouping_;
  const Key& key_;
  std::span<const uint32_t> free_;
  ParameterBlock& block_;
  // For each level.
  std::vector<uint32_t> members_;
  // For each member.
  std::vector<Source> sources_;
  std::optional<BoundDistribution> prior_;
};

absl::StatusOr<BoundDistribution> Grouping::BindPrior(const Formula& prior, const Key& key,
                                                      const Scope& scope,
                                                      std::span<const uint32_t> free,
                                                      ParameterBlock& block) const {
  Reading reading(*this, key, free, block);
  absl::Status failure;
  for (size_t table = 0; table < tables_.size(); ++table) {
    Graph graph;
    absl::StatusOr<BoundDistribution> bound =
        tables_[table]->MakeBinder(graph, scope).BindDistribution(prior);
    failure.Update(bound.status());
    if (bound.ok()) RETURN_IF_ERROR(reading.Add(table, graph, *std::move(bound)));
  }
  return std::move(reading).Finish(failure);
}

}  // namespace steelyard
