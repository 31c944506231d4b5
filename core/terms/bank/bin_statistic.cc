#include "core/terms/bank/bin_statistic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/model/blocks.h"
#include "core/terms/bank/weights.h"

namespace steelyard {
namespace {

// A bin has k data and n bank rows, and expects mu = exp(log_mu). v is the variance of mu that
// comes from the bank's finite size, over mu^2. Working from log_mu keeps the far tails right
// where there are data. Elsewhere mu itself is given.
struct Statistic {
  std::string_view with_data;
  std::string_view without_data;
  // Bins with fewer data or bank rows count as having no data.
  size_t fewest = 1;
};

Statistic FormulasOf(v1::BinnedTerm::Statistic statistic) {
  switch (statistic) {
    case v1::BinnedTerm::POISSON:
      return {"k * log_mu - mu - lgamma(k + 1)", "-mu"};
    case v1::BinnedTerm::BARLOW_BEESTON:
      return {"k * (log_mu + log(B)) - B * mu - (B - 1)^2 / (2 * v) - lgamma(k + 1)",
              "if(mu * v < 1, mu * (mu * v / 2 - 1), -0.5 / v)"};
    case v1::BinnedTerm::CHI2:
      return {"-0.5 * (mu - k)^2 / (k + mu^2 / n)", "0", 4};
    default:
      return {
          "k * (log_mu + log(v)) - (k + a) * log1p(mu * v) + (lgamma(k + a) - lgamma(a)) - "
          "lgamma(k + 1)",
          "-a * log1p(mu * v)"};
  }
}

RowFunction StageStatistic(std::string_view formula, std::span<const Bin> bins,
                           std::span<const uint32_t> chosen, bool with_data) {
  Table counts{.columns = {{.name = "k"}, {.name = "n"}}};
  for (const Bin& bin : bins) {
    counts.columns[0].numbers.push_back(bin.data);
    counts.columns[1].numbers.push_back(bin.bank);
  }
  Graph graph;
  Bindings names = {{"k", graph.Leaf(Op::kColumn, 0)},
                    {"n", graph.Leaf(Op::kColumn, 1)},
                    {with_data ? "log_mu" : "mu", graph.Leaf(Op::kInput, 0)},
                    {"v", graph.Leaf(Op::kInput, 1)}};
  if (with_data) names.emplace_back("mu", Expand(graph, "exp(log_mu)", names));
  for (const auto& [name, definition] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"a", "1 / v + 1"},
           // B solves B^2 - q B - k v = 0, by whichever form does not cancel.
           {"q", "1 - mu * v"},
           {"root", "sqrt(q^2 + 4 * k * v)"},
           {"B", "if(q > 0, (q + root) / 2, 2 * k * v / (root - q))"}}) {
    names.emplace_back(name, Expand(graph, definition, names));
  }
  const NodeId root = Expand(graph, formula, names);
  return RowFunction::Build(std::move(graph), {{root}}, {&counts, chosen}).value();
}

}  // namespace

BinStatistic::BinStatistic(v1::BinnedTerm::Statistic statistic,
                           v1::BinnedTerm::Normalization normalization, std::span<const Bin> bins,
                           std::span<const size_t> stratum_data)
    : normalized_(normalization == v1::BinnedTerm::DATA), strata_(stratum_data.size()) {
  const Statistic formulas = FormulasOf(statistic);
  for (const Bin& bin : bins) strata_[bin.stratum].data += bin.bank > 0 ? bin.data : 0;
  if (statistic == v1::BinnedTerm::CHI2) {
    for (size_t i = 0; i < strata_.size(); ++i) strata_[i].data = stratum_data[i];
  }
  for (size_t kind = 0; kind < formulas_.size(); ++kind) {
    const size_t first = order_.size();
    for (uint32_t i = 0; i < bins.size(); ++i) {
      const Bin& bin = bins[i];
      Stratum& stratum = strata_[bin.stratum];
      const bool has_data = std::min(bin.data, bin.bank) >= formulas.fewest;
      if (bin.bank == 0 || has_data != (kind == 0) || (normalized_ && stratum.data == 0)) continue;
      Range& range = stratum.ranges[kind];
      if (range.end == 0) range.begin = order_.size();
      order_.push_back(i);
      range.end = order_.size();
    }
    formulas_[kind] = StageStatistic(kind == 0 ? formulas.with_data : formulas.without_data, bins,
                                     std::span(order_).subspan(first), kind == 0);
  }
  std::erase_if(strata_, [](const Stratum& stratum) {
    return stratum.ranges[0].end + stratum.ranges[1].end == 0;
  });
}

size_t BinStatistic::bytes() const {
  return order_.size() * sizeof(uint32_t) + formulas_[0].bytes() + formulas_[1].bytes();
}

void BinStatistic::Expect(const Arrays& arrays, double* expected, double* log_expected) const {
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

double BinStatistic::Evaluate(const Arrays& arrays) const {
  const bool with_gradient = arrays.by_log_total != nullptr;
  const size_t stride = RoundUp(order_.size(), kLanes) + kLanes;
  const Scratch scratch(2 * stride);
  double* const expected = scratch.data();
  double* const log_expected = scratch.data() + stride;
  Expect(arrays, expected, log_expected);
  std::fill_n(expected + order_.size(), kLanes, 1);
  std::fill_n(log_expected + bins_with_data(), kLanes, 0);

  double value = 0;
  size_t offset = 0;
  for (const RowFunction& formula : formulas_) {
    const RowFunction::Point at(formula, {}, with_gradient);
    RowFunction::Tiles tiles(at);
    if (with_gradient) std::fill_n(tiles.seed(0), std::min(formula.rows(), kTileRows), 1);
    ForEachTile(0, formula.rows(), [&](size_t first, size_t count) {
      tiles.SetInput(0, (&formula == formulas_.data() ? log_expected : expected) + offset + first);
      tiles.SetInput(1, arrays.spread + offset + first);
      tiles.Forward(first, count);
      value += SumOf({tiles.output(0), count});
      if (with_gradient) {
        tiles.Backward(nullptr);
        std::copy_n(tiles.input_adjoint(0), count, arrays.by_log_total + offset + first);
        std::copy_n(tiles.input_adjoint(1), count, arrays.by_spread + offset + first);
      }
      return true;
    });
    offset += formula.rows();
  }
  if (!with_gradient) return value;
  for (size_t i = bins_with_data(); i < order_.size(); ++i)
    arrays.by_log_total[i] = AddLink(arrays.by_log_total[i], expected[i], 0);
  if (!normalized_) return value;

  // A bin that gains weight takes counts from the whole of its stratum.
  for (const Stratum& stratum : strata_) {
    double all = 0;
    for (const Range& range : stratum.ranges) all += SumOf(range.Of(arrays.by_log_total));
    const double by_count = all / stratum.data;
    for (const Range& range : stratum.ranges) {
      for (size_t i = range.begin; i < range.end; ++i)
        arrays.by_log_total[i] -= by_count * expected[i];
    }
  }
  return value;
}

}  // namespace steelyard
