#include "core/gp/groups/grouped_solver.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "core/base/status.h"
#include "core/gp/dense/cholesky.h"
#include "core/gp/linear/timeline.h"
#include "core/gp/workspace.h"

namespace steelyard::gp {
namespace {

// Batches are summed in up to this many parts, whatever the threads, so that the bits never change.
constexpr size_t kMostSumParts = 64;
// With fewer rows than this in a part, handing it to a thread costs more than it saves.
constexpr size_t kLeastRowsOfAPart = 512;

// How many of the first groups to solve abreast: all lanes cost as much as the longest, so at least
// half of that work must be of use.
size_t BatchSize(std::span<const std::vector<uint32_t>> groups, size_t most_rows_abreast) {
  const size_t count = std::min(groups.size(), StripWidth());
  size_t rows = 0;
  for (const std::vector<uint32_t>& group : groups.first(count)) rows += group.size();
  const size_t longest = groups.front().size();
  return longest <= most_rows_abreast && 2 * rows >= longest * StripWidth() ? count : 1;
}

}  // namespace

GroupedSolver::Part::Part(const Operands& whole, std::span<const uint32_t> rows)
    : arguments(whole.arguments),
      residuals(Gather(whole.residuals, rows)),
      variances(Gather(whole.variances, rows)),
      inputs(whole.inputs.Select(rows)),
      log_det(whole.log_det) {}

GroupedSolver::GroupedSolver(Kernel kernel, Groups groups, size_t most_rows_abreast)
    : kernel_(std::move(kernel)), places_(groups.size()) {
  std::vector<uint32_t> by_size = AllRows(groups.size());
  std::ranges::stable_sort(by_size, std::greater(), [&](uint32_t g) { return groups[g].size(); });
  for (const uint32_t group : by_size) {
    rows_ += groups_.emplace_back(std::move(groups[group])).size();
  }
  for (size_t first = 0; first < groups_.size(); first += batches_.back().size()) {
    const Batch rest = std::span(groups_).subspan(first);
    const size_t count = BatchSize(rest, most_rows_abreast);
    for (uint32_t lane = 0; lane < count; ++lane) {
      places_[by_size[first + lane]] = {static_cast<uint32_t>(batches_.size()), lane};
    }
    batches_.push_back(rest.first(count));
  }
}

size_t GroupedSolver::GroupBytes() const {
  return rows_ * sizeof(uint32_t) + groups_.size() * (sizeof(Groups::value_type) + sizeof(Place)) +
         batches_.size() * sizeof(Batch);
}

std::string GroupedSolver::DescribeGroups() const {
  return Cat(", in ", groups_.size(), groups_.size() == 1 ? " group" : " groups");
}

Likelihood GroupedSolver::LogLikelihood(const Operands& operands, const Adjoints* adjoints,
                                        const Execution& execution) const {
  const size_t parts =
      std::min({kMostSumParts, batches_.size(), DivideUp(rows_, kLeastRowsOfAPart)});
  const size_t count = operands.arguments.size();
  // Each part has its own cache lines.
  const size_t stride = RoundUp(count, StripWidth());
  Workspace workspace(parts * stride);
  const std::span<double> by_argument = workspace.TakeZeros(parts * stride);
  std::vector<Likelihood> sums(parts, {0});
  if (adjoints != nullptr) adjoints->StartSums();
  const Execution over_parts{is_parallel_over_batches() ? execution.pool : nullptr, execution.stop};
  over_parts.For(parts, [&](size_t part) {
    Adjoints own = adjoints != nullptr ? *adjoints : Adjoints{};
    own.arguments = by_argument.subspan(part * stride, count);
    Likelihood sum{0};
    const size_t end = (part + 1) * batches_.size() / parts;
    for (size_t batch = part * batches_.size() / parts; batch < end && sum.log_value != -kInfinity;
         ++batch) {
      const Likelihood one =
          Solve(batch, operands, adjoints != nullptr ? &own : nullptr, execution);
      sum = {sum.log_value + one.log_value, one.singular_row};
    }
    sums[part] = sum;
  });
  if (execution.stopped()) return {};

  double log_value = 0;
  for (size_t part = 0; part < parts; ++part) {
    if (sums[part].log_value == -kInfinity) return sums[part];
    log_value += sums[part].log_value;
    for (size_t i = 0; adjoints != nullptr && i < count; ++i) {
      adjoints->arguments[i] += by_argument[part * stride + i];
    }
  }
  return {log_value};
}

bool GroupedSolver::Whiten(const Operands& operands, std::span<double> white,
                           const Execution& execution) const {
  for (const auto [batch, lane] : places_) {
    const std::vector<uint32_t>& rows = batches_[batch][lane];
    const Part part(operands, rows);
    std::vector<double> own(rows.size());
    if (!SolverOfGroup(batch, part.inputs)->Whiten(part.operands(), own, execution)) return false;
    for (size_t i = 0; i < rows.size(); ++i) white[rows[i]] = own[i];
  }
  return true;
}

Conditional GroupedSolver::Condition(const Operands& operands, const Query& query,
                                     const Execution& execution) const {
  std::map<uint32_t, std::vector<uint32_t>> targets_by_group;
  for (uint32_t target = 0; target < query.at.rows; ++target) {
    targets_by_group[query.groups[target]].push_back(target);
  }
  Conditional all(query.parts(kernel_) * query.at.rows, query.draws.size());
  for (const auto& [group, targets] : targets_by_group) {
    const bool has_data = group < places_.size();
    const Place place = has_data ? places_[group] : Place{};
    const Part part(operands, has_data ? std::span(batches_[place.batch][place.lane])
                                       : std::span<const uint32_t>());
    const Inputs at = query.at.Select(targets);
    const Conditional own =
        SolverOfGroup(place.batch, part.inputs)
            ->Condition(part.operands(), {at, query.by_component, query.draws}, execution);
    if (execution.stopped()) break;
    for (size_t i = 0; i < own.means.size(); ++i) {
      const size_t to = i / targets.size() * query.at.rows + targets[i % targets.size()];
      all.means[to] = own.means[i];
      all.variances[to] = own.variances[i];
      for (size_t draw = 0; draw < own.draws.size(); ++draw)
        all.draws[draw][to] = own.draws[draw][i];
    }
  }
  return all;
}

}  // namespace steelyard::gp
