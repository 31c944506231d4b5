#include "core/terms/bank/bank_term.h"

#include <algorithm>
#include <cmath>

#include "core/base/numbers.h"

namespace steelyard {
namespace {

constexpr size_t kPointsTogether = 8;

// A row that the proposal could not have drawn would weigh infinitely much at every point.
absl::Status CheckProposal(const Graph& graph, NodeId log_proposal, const Rows& rows,
                           const RowNames& names, const TermContext& context) {
  if (graph[log_proposal].varies_by_point()) return absl::OkStatus();
  const std::vector<double> values = EvaluateColumn(graph, log_proposal, rows, context.execution);
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return (context.key / "log_proposal")
      .Error("is ", *bad, " for ", names(rows.indices[bad - values.begin()]),
             ", so it is not the density that the bank was drawn from");
}

}  // namespace

absl::StatusOr<Bank> Bank::Build(const v1::Reweighting& spec, const KeptRows& table,
                                 std::vector<uint32_t> order, const TermContext& context) {
  Graph graph;
  ASSIGN_OR_RETURN(const NodeId log_density,
                   context.Bind(graph, "log_density", spec.log_density(), &table));
  ASSIGN_OR_RETURN(const NodeId log_proposal,
                   context.Bind(graph, "log_proposal", spec.log_proposal(), &table));
  const NodeId log_weight = graph.Subtract(log_density, log_proposal);

  std::vector<uint32_t> filled = order;
  for (size_t i = 0; i < filled.size(); ++i) {
    if (filled[i] == kPadding) filled[i] = filled[i < kLanes ? 0 : i - kLanes];
  }
  const Rows rows{table.table.get(), filled};
  RowNames names(table);
  RETURN_IF_ERROR(CheckProposal(graph, log_proposal, rows, names, context));
  ASSIGN_OR_RETURN(RowFunction function, context.Stage(std::move(graph), {{log_weight}}, rows));
  ASSIGN_OR_RETURN(RowFunction weight, function.Exponentiated());
  return Bank{std::move(function), std::move(weight), std::move(order), std::move(names)};
}

BankTerm::BankTerm(Bank bank, Grid grid, std::vector<Bin> bins)
    : bank_(std::move(bank)), grid_(std::move(grid)), bins_(std::move(bins)) {}

void BankTerm::EvaluateTogether(std::span<Evaluation> evaluations, double weight,
                                const Execution& execution) const {
  absl::InlinedVector<Evaluation*, kPointsTogether> swept;
  absl::InlinedVector<std::unique_ptr<BankSweep>, kPointsTogether> sweeps;
  for (Evaluation& evaluation : evaluations) {
    evaluation.value = EvaluateData(evaluation, weight, execution);
    if (!std::isfinite(evaluation.value)) continue;
    swept.push_back(&evaluation);
    sweeps.push_back(NewSweep(Weights::kPlain, evaluation, weight));
  }
  BankSweep::Run(sweeps, blocks(), execution);
  for (size_t i = 0; i < sweeps.size(); ++i) {
    if (!std::isfinite(sweeps[i]->value())) {
      sweeps[i].reset();
      sweeps[i] = NewSweep(Weights::kLog, *swept[i], weight);
      BankSweep::Run({&sweeps[i], 1}, blocks(), execution);
    }
    swept[i]->value += sweeps[i]->value();
  }
}

double BankTerm::Evaluate(std::span<const double> point, double weight, std::span<double> gradient,
                          const Execution& execution) const {
  Evaluation one{point, gradient};
  EvaluateTogether({&one, 1}, weight, execution);
  return one.value;
}

void BankTerm::AddTo(std::span<Evaluation> evaluations, double weight,
                     const Execution& execution) const {
  if (points_together() == 1) return Term::AddTo(evaluations, weight, execution);
  std::vector<Evaluation> own;
  const auto is_wanted = [](const Evaluation& one) { return std::isfinite(one.value); };
  std::ranges::copy_if(evaluations, std::back_inserter(own), is_wanted);
  EvaluateTogether(own, weight, execution);
  auto next = own.begin();
  for (Evaluation& evaluation : evaluations) {
    if (is_wanted(evaluation)) evaluation.value += weight * (next++)->value;
  }
}

// Not if their working memory would itself crowd the caches.
size_t BankTerm::points_together() const {
  const size_t columns = bank_.log_weight.bytes();
  return columns > std::max(kLikelyCached, 4 * kPointsTogether * evaluation_bytes())
             ? kPointsTogether
             : 1;
}

size_t BankTerm::bytes() const {
  return bank_.log_weight.bytes() + bank_.weight.code_bytes() +
         bank_.order.size() * sizeof(uint32_t) + bins_.size() * sizeof(Bin);
}

std::string BankTerm::ExplainWeights(std::span<const double> point) const {
  std::vector<double> log_weights(bank_.order.size());
  bank_.log_weight.Evaluate(point, {{log_weights.data()}});
  for (size_t i = 0; i < log_weights.size(); ++i) {
    if (bank_.order[i] == kPadding || log_weights[i] < kInfinity) continue;
    return Cat("log_density - log_proposal is ", log_weights[i], " for ",
               bank_.names(bank_.order[i]));
  }
  const BinWeights weights = Weigh(point, {});
  for (size_t i = 0; i < bins_.size(); ++i) {
    if (bins_[i].data == 0 || weights.log_total[i] > -kInfinity) continue;
    return Cat("no bank row has any weight for the ", bins_[i].data, " data of ",
               grid_.Describe(bins_[i].cell));
  }
  return "";
}

}  // namespace steelyard
