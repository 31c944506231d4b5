#include "core/terms/bank/binned_term.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/terms/bank/bank_term.h"
#include "core/terms/bank/reweighting.h"

namespace steelyard {
namespace {

// A chi-square is near normal from about this many counts, as the method was published.
constexpr size_t kFewestForChi2 = 4;

// Past log_mu = 230, or 1e100 counts, a formula has reached its limit to rounding, and the squares
// of the counts would soon overflow.
Statistic StatisticOf(v1::BinnedTerm::Statistic statistic) {
  switch (statistic) {
    case v1::BinnedTerm::POISSON:
      return {"k * log_mu - mu - lgamma(k + 1)", "-mu"};
    case v1::BinnedTerm::BARLOW_BEESTON:
      return {
          "if(log_mu > 230, k * log(k) - k - 0.5 / v,"
          "   k * (log_mu + log(B)) - B * mu - (B - 1)^2 / (2 * v)) - lgamma(k + 1)",
          "if(mu * v < 1, mu * (mu * v / 2 - 1), -0.5 / v)",
          // B solves B^2 - q B - k v = 0, by whichever form does not cancel.
          {{"q", "1 - mu * v"},
           {"root", "sqrt(q^2 + 4 * k * v)"},
           {"B", "if(q > 0, (q + root) / 2, 2 * k * v / (root - q))"}}};
    case v1::BinnedTerm::CHI2:
      return {.with_data = "-0.5 * if(log_mu > 230, n, (mu - k)^2 / (k + mu^2 / n))",
              .without_data = "0",
              .fewest = kFewestForChi2};
    default:
      return {
          "k * (log_mu + log(v)) - (k + a) * log1p(mu * v) + (lgamma(k + a) - lgamma(a)) - "
          "lgamma(k + 1)",
          "-a * log1p(mu * v)",
          {{"a", "1 / v + 1"}}};
  }
}

// One bank, with the context in which its keys are written.
struct Component {
  std::string name;
  const v1::Reweighting& spec;
  TermContext context;
};

absl::StatusOr<std::vector<Component>> ComponentsOf(const v1::BinnedTerm& spec,
                                                    const TermContext& context) {
  if (spec.components().empty()) return std::vector<Component>{{"", spec.reweighting(), context}};
  v1::Reweighting of_a_bank = spec.reweighting();
  of_a_bank.clear_data();
  of_a_bank.clear_strata();
  if (of_a_bank.ByteSizeLong() > 0)
    return context.key.Error("has `components`, so each of those has the keys of a bank");
  std::vector<Component> components;
  for (const v1::BinnedTerm::Component& component : spec.components()) {
    const Key key = context.key / "components" / component.name();
    if (component.name().empty() ||
        std::ranges::count(components, component.name(), &Component::name) > 0)
      return key.Error("each component needs a name of its own");
    if (!component.reweighting().data().empty() || !component.reweighting().strata().empty())
      return key.Error("`data` and `strata` belong to the term");
    components.push_back({component.name(), component.reweighting(), context});
    components.back().context.key = key;
  }
  return components;
}

}  // namespace

TermTables TablesOfBinnedTerm(const v1::TermSpec& term) {
  const v1::BinnedTerm& spec = term.binned();
  TermTables tables{spec.reweighting().data()};
  for (const auto& component : spec.components())
    tables.banks.push_back(component.reweighting().bank());
  if (tables.banks.empty()) tables.banks.push_back(spec.reweighting().bank());
  return tables;
}

absl::StatusOr<std::unique_ptr<Term>> MakeBinnedTerm(const v1::TermSpec& term,
                                                     const TermContext& context) {
  const v1::BinnedTerm& spec = term.binned();
  if (!v1::BinnedTerm::Statistic_IsValid(spec.statistic()) ||
      !v1::BinnedTerm::Normalization_IsValid(spec.normalize())) {
    return context.key.Error("this server does not know its statistic or normalisation");
  }
  Statistic statistic = StatisticOf(spec.statistic());
  statistic.normalized = spec.normalize() == v1::BinnedTerm::DATA;
  if (spec.axes().empty() && statistic.normalized)
    return (context.key / "axes").Error("needs at least one axis");

  const v1::Reweighting& reweighting = spec.reweighting();
  ASSIGN_OR_RETURN(const KeptRows* data, context.Load("data", reweighting.data()));
  ASSIGN_OR_RETURN(const std::vector<Component> components, ComponentsOf(spec, context));
  std::vector<const KeptRows*> tables;
  for (const Component& component : components) {
    ASSIGN_OR_RETURN(tables.emplace_back(), component.context.Load("bank", component.spec.bank()));
  }
  // With absolute rates, seeing nothing in a stratum says something.
  ASSIGN_OR_RETURN(Binning binning, BinRows(reweighting.strata(), spec.axes(), *data, tables,
                                            /*keep_empty_strata=*/!statistic.normalized, context));
  if (spec.statistic() == v1::BinnedTerm::CHI2) statistic.other_data = binning.uncovered_data;
  if (std::ranges::none_of(binning.bins, [&](const Group& bin) {
        return std::min(bin.data, bin.rows) >= statistic.fewest;
      })) {
    return (context.key / "statistic")
        .Error("chi2 needs bins with at least ", kFewestForChi2, " data and ", kFewestForChi2,
               " bank rows, and there is none");
  }

  for (const Group& bin : binning.bins) {
    if (std::min(bin.data, bin.rows) < statistic.fewest)
      context.info.set_data_in_sparse_bins(context.info.data_in_sparse_bins() + bin.data);
  }

  std::vector<GroupedSum::Source> banks;
  for (const auto& [name, keys, own] : components) {
    const KeptRows& table = *tables[banks.size()];
    std::vector<uint32_t>& bins = binning.of_banks[banks.size()];
    if (std::ranges::count(bins, kNoGroup) == std::ssize(bins))
      return (own.key / "bank")
          .Error("no row of table ", Quoted(table.name), " lies inside the axes and strata");
    ASSIGN_OR_RETURN(banks.emplace_back(), ReadBank(keys, table, std::move(bins), own));
    banks.back().component = name;
  }
  const size_t matched_axes = statistic.normalized ? reweighting.strata_size() : 0;
  ASSIGN_OR_RETURN(GroupedSum sum,
                   GroupedSum::Make(std::move(banks), std::move(binning.grid),
                                    std::move(binning.bins), std::move(statistic), context));
  return std::make_unique<BankTerm>(std::move(sum), context, RowsInBins(*data, binning.of_data),
                                    std::move(binning.uncovered), matched_axes);
}

}  // namespace steelyard
