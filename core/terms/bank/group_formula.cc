#include "core/terms/bank/group_formula.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"
#include "core/formula/language/binder.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

GroupFormula::GroupFormula(const Statistic& statistic, std::span<const Group> groups)
    : normalized_(statistic.normalized), strata_(groups.back().stratum + 1) {
  for (const Group& group : groups) {
    if (group.rows > 0 || !statistic.other_data.empty()) strata_[group.stratum].data += group.data;
  }
  for (size_t i = 0; i < std::min(strata_.size(), statistic.other_data.size()); ++i)
    strata_[i].data += statistic.other_data[i];

  for (const bool with_data : {true, false}) {
    const size_t first = order_.size();
    for (uint32_t i = 0; i < groups.size(); ++i) {
      const Group& group = groups[i];
      Stratum& stratum = strata_[group.stratum];
      if (group.rows == 0 || (normalized_ && stratum.data == 0)) continue;
      if ((std::min(group.data, group.rows) >= statistic.fewest) != with_data) continue;
      Range& range = stratum.ranges[with_data ? 0 : 1];
      if (range.end == 0) range.begin = order_.size();
      order_.push_back(i);
      range.end = order_.size();
    }
    if (order_.size() == first) continue;
    formulas_[with_data ? 0 : 1] =
        Compile(statistic, groups, std::span(order_).subspan(first), with_data);
  }
  std::erase_if(strata_, [](const Stratum& stratum) {
    return stratum.ranges[0].end + stratum.ranges[1].end == 0;
  });
}

RowFunction GroupFormula::Compile(const Statistic& statistic, std::span<const Group> groups,
                                  std::span<const uint32_t> chosen, bool with_data) {
  Table counts{.columns = {{.name = "k"}, {.name = "n"}}};
  for (const Group& group : groups) {
    counts.columns[0].numbers.push_back(group.data);
    counts.columns[1].numbers.push_back(group.rows);
  }
  Graph graph = statistic.graph;
  const NodeId rows = graph.Leaf(Op::kColumn, 1);
  const NodeId input = graph.Leaf(Op::kInput, 0);
  const NodeId spread = graph.Leaf(Op::kInput, 1);
  Bindings names = statistic.names;
  names.insert(names.end(), {{"k", graph.Leaf(Op::kColumn, 0)},
                             {"n", rows},
                             {"v", spread},
                             {"mu", with_data ? graph.Apply(Op::kExp, {input}) : input}});
  if (with_data) names.emplace_back("log_mu", input);
  for (const auto& [name, definition] : statistic.definitions)
    names.emplace_back(name, Expand(graph, definition, names));

  const NodeId root =
      Expand(graph, with_data ? statistic.with_data : statistic.without_data, names);
  const std::vector<NodeId> read = graph.Needs({{root}});
  reads_rows_ = reads_rows_ || std::ranges::count(read, rows) > 0;
  reads_spread_ = reads_spread_ || std::ranges::count(read, spread) > 0;
  return RowFunction::Build(std::move(graph), {{root}}, {&counts, chosen}).value();
}

size_t GroupFormula::bytes() const {
  return order_.size() * sizeof(uint32_t) + formulas_[0].bytes() + formulas_[1].bytes();
}

void GroupFormula::Expect(const Arrays& arrays, double* expected, double* log_expected) const {
  for (const Stratum& stratum : strata_) {
    const auto [with_data, without_data] = stratum.ranges;
    const double shift = normalized_ && arrays.total == nullptr
                             ? std::max(LargestOf(with_data.Of(arrays.log_total)),
                                        LargestOf(without_data.Of(arrays.log_total)))
                             : 0;
    double sum = 0;
    for (const Range& range : stratum.ranges) {
      sum += arrays.total == nullptr
                 ? SumWeights(range.Of(arrays.log_total), shift, expected + range.begin)
                 : SumOf(range.Of(arrays.total));
    }
    const double scale = normalized_ ? stratum.data / sum : 1;
    const double* const total = arrays.total == nullptr ? expected : arrays.total;
    for (const Range& range : stratum.ranges)
      Rescale(range.Of(total), 0, scale, 0, expected + range.begin);
    Rescale(with_data.Of(arrays.log_total), -shift, 1, std::log(scale),
            log_expected + with_data.begin);
  }
}

double GroupFormula::Evaluate(std::span<const double> point, const Arrays& arrays,
                              std::span<double> gradient) const {
  const bool with_gradient = arrays.by_log_total != nullptr;
  const size_t stride = RoundUp(order_.size(), kLanes) + kLanes;
  const Scratch scratch(2 * stride);
  double* const expected = scratch.data();
  double* const log_expected = scratch.data() + stride;
  Expect(arrays, expected, log_expected);
  std::fill_n(expected + order_.size(), kLanes, 1);
  std::fill_n(log_expected + groups_with_data(), kLanes, 0);

  double value = 0;
  for (const bool with_data : {true, false}) {
    const RowFunction& formula = formulas_[with_data ? 0 : 1];
    if (formula.rows() == 0) continue;
    const RowFunction::Point at(formula, point, with_gradient);
    RowFunction::Tiles tiles(at);
    std::vector<double> totals(with_gradient ? formula.totals() : 0);
    if (with_gradient) std::fill_n(tiles.seed(0), std::min(formula.rows(), kTileRows), 1);
    ForEachTile(0, formula.rows(), [&](size_t first, size_t count) {
      const size_t place = first + (with_data ? 0 : groups_with_data());
      tiles.SetInput(0, (with_data ? log_expected : expected) + place);
      tiles.SetInput(1, arrays.spread + place);
      tiles.Forward(first, count);
      value += SumOf({tiles.output(0), count});
      if (arrays.values != nullptr) std::copy_n(tiles.output(0), count, arrays.values + place);
      if (with_gradient) {
        tiles.Backward(totals.data());
        std::copy_n(tiles.input_adjoint(0), count, arrays.by_log_total + place);
        std::copy_n(tiles.input_adjoint(1), count, arrays.by_spread + place);
      }
      return true;
    });
    if (!totals.empty()) at.AddGradient(totals, 1, gradient);
  }
  if (with_gradient) PullBackExpected(expected, arrays.by_log_total);
  return value;
}

// Turns derivatives by log_mu, or by mu for the groups without data, into those by log_total.
void GroupFormula::PullBackExpected(const double* expected, double* by_log_total) const {
  // A formula that has levelled off has no slope, even if mu has overflowed.
  for (size_t i = groups_with_data(); i < order_.size(); ++i)
    by_log_total[i] = by_log_total[i] == 0 ? 0 : by_log_total[i] * expected[i];
  if (!normalized_) return;
  // A group that gains weight takes counts from the whole of its stratum.
  for (const Stratum& stratum : strata_) {
    double all = 0;
    for (const Range& range : stratum.ranges) all += SumOf(range.Of(by_log_total));
    const double by_count = all / stratum.data;
    for (const Range& range : stratum.ranges) {
      for (size_t i = range.begin; i < range.end; ++i) by_log_total[i] -= by_count * expected[i];
    }
  }
}

}  // namespace steelyard
