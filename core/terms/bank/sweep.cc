#include "core/terms/bank/sweep.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

namespace steelyard {

Sweep::Sweep(const GroupedSum& sum, Weights kind, const Evaluation& at, double weight)
    : sum_(sum),
      kind_(kind),
      at_(at),
      weight_(weight),
      one_pass_(!at.gradient.empty() && kind == Weights::kPlain && sum.strands_.one_group_a_block),
      sums_(sum.strands_, sum.leaders_, kind) {
  size_t totals = 0;
  points_.reserve(sum.banks_.size());
  for (const GroupedSum::Bank& bank : sum.banks_) {
    const RowFunction& function = kind == Weights::kPlain ? bank.weight : bank.log_weight;
    points_.emplace_back(function, at.point, !at.gradient.empty());
    totals = std::max(totals, function.totals());
  }
  if (!at.gradient.empty()) totals_.emplace(sum.strands_.block_count(), totals);
}

void Sweep::Run(std::span<const std::unique_ptr<Sweep>> sweeps, const Execution& execution) {
  while (std::ranges::any_of(sweeps, [](const auto& sweep) { return sweep->active_.load(); })) {
    execution.For(sweeps.front()->sum_.strands_.block_count(), [&](size_t block) {
      if (sweeps.size() > 1) return VisitTogether(sweeps, block);
      if (sweeps[0]->active_ && !sweeps[0]->Visit(block)) sweeps[0]->active_ = false;
    });
    if (execution.stopped()) return;
    for (const auto& sweep : sweeps) {
      if (sweep->active_) sweep->factors_ ? sweep->AddGradient() : sweep->EndFirstPass();
    }
  }
}

std::optional<GroupFormula::Arrays> Sweep::SumWeights(const Execution& execution) {
  const auto visit = [&](size_t block) { return Visit(block); };
  if (!ForEachBlock(sum_.strands_.block_count(), execution, visit) ||
      !sums_.Finish(sum_.formula_.groups_with_data(), sum_.leaders_.size())) {
    return std::nullopt;
  }
  return sums_.arrays();
}

size_t Sweep::BankOf(size_t block) const {
  return std::ranges::upper_bound(sum_.banks_, block, {}, &GroupedSum::Bank::first_block) -
         sum_.banks_.begin() - 1;
}

Sweep::Cursor::Cursor(const Sweep& sweep, size_t block, bool backward)
    : sweep(sweep),
      block(block),
      bank(sweep.BankOf(block)),
      tiles(sweep.points_[bank], backward),
      bundle(sweep.sum_.strands_.blocks[block]),
      first(sweep.sum_.strands_.starts[bundle]),
      end(sweep.sum_.strands_.starts[sweep.sum_.strands_.blocks[block + 1]]) {}

StrandTile Sweep::Cursor::Next() {
  const size_t count = std::min(kTileRows, end - first);
  tiles.Forward(first - sweep.sum_.banks_[bank].first_position, count);
  first += count;
  return {sweep.sum_.strands_, bundle, first - count, sweep.kind_, {tiles.output(0), count}};
}

void Sweep::VisitTogether(std::span<const std::unique_ptr<Sweep>> sweeps, size_t block) {
  std::deque<Cursor> cursors;
  for (const auto& sweep : sweeps) cursors.emplace_back(*sweep, block, sweep->needs_backward());
  // A turn's columns stay well within a core's own cache. A shorter turn would only make each sweep
  // fetch its scratch memory more often.
  constexpr size_t kBytesOfATurn = size_t{128} << 10;
  const Staging& staging = sweeps[0]->sum_.banks_[cursors[0].bank].log_weight.staging();
  const size_t tiles = DivideUp(
      kBytesOfATurn, std::max<size_t>(staging.stored.size(), 1) * kTileRows * sizeof(double));
  for (bool any = true; std::exchange(any, false);) {
    for (size_t i = 0; i < sweeps.size(); ++i) {
      for (size_t tile = 0; tile < tiles && sweeps[i]->active_ && !cursors[i].done(); ++tile) {
        if (!sweeps[i]->VisitTile(cursors[i])) sweeps[i]->active_ = false;
        any = true;
      }
    }
  }
}

bool Sweep::Visit(size_t block) {
  Cursor cursor(*this, block, needs_backward());
  while (!cursor.done()) {
    if (!VisitTile(cursor)) return false;
  }
  return true;
}

bool Sweep::VisitTile(Cursor& cursor) {
  const Strands& strands = sum_.strands_;
  RowFunction::Tiles& tiles = cursor.tiles;
  const StrandTile tile = cursor.Next();
  if (factors_) {
    ScaleShares(tile, *factors_, tiles.seed(0));
  } else {
    const size_t count = tile.values.size();
    const bool is_first = tile.first == strands.starts[tile.bundle];
    if (!sums_.Add(tile)) return false;
    if (!one_pass_) return true;
    if (is_first) std::fill_n(tiles.seed(0), count, 1);
    if (cursor.done()) {
      for (size_t i = count - 1; strands.rows[tile.first + i] == kPadding; --i)
        tiles.seed(0)[i] = 0;
    }
  }
  if (totals_) tiles.Backward((*totals_)[cursor.block].data());
  return true;
}

void Sweep::EndFirstPass() {
  const GroupFormula& formula = sum_.formula_;
  if (!sums_.Finish(formula.groups_with_data(), formula.groups_with_data())) return Finish(kNaN);
  GroupFormula::Arrays arrays = sums_.arrays();
  if (!totals_) return Finish(formula.Evaluate(at_.point, arrays));

  const ScratchArrays slopes(sum_.leaders_.size());
  arrays.by_log_total = slopes[0];
  arrays.by_spread = slopes[1];
  if (formula.reads_parameters()) formula_gradient_.resize(at_.gradient.size());
  log_likelihood_ = formula.Evaluate(at_.point, arrays, formula_gradient_);
  if (!std::isfinite(log_likelihood_)) return Finish(log_likelihood_);
  factors_ = sums_.Factors(slopes[0], slopes[1]);
  if (!one_pass_) return;
  for (size_t block = 0; block < sum_.strands_.block_count(); ++block) {
    for (double& total : (*totals_)[block]) total *= factors_->linear[block * kLanes];
  }
  AddGradient();
}

void Sweep::AddGradient() {
  if (!totals_) return Finish(log_likelihood_);
  absl::InlinedVector<std::span<const double>, 1> totals;
  for (size_t i = 0; i < points_.size(); ++i) {
    const GroupedSum::Bank& bank = sum_.banks_[i];
    const size_t end =
        i + 1 < points_.size() ? sum_.banks_[i + 1].first_block : sum_.strands_.block_count();
    totals.push_back(
        totals_->Fold(bank.first_block, end)
            .first((kind_ == Weights::kPlain ? bank.weight : bank.log_weight).totals()));
    // Plain weights can make a total overflow where log-weights do not.
    if (kind_ == Weights::kPlain && !AllFinite(totals.back())) return Finish(kNaN);
  }
  for (size_t i = 0; i < points_.size(); ++i)
    points_[i].AddGradient(totals[i], weight_, at_.gradient);
  for (size_t i = 0; i < formula_gradient_.size(); ++i)
    at_.gradient[i] += weight_ * formula_gradient_[i];
  Finish(log_likelihood_);
}

void Sweep::Finish(double value) {
  value_ = value;
  active_ = false;
}

}  // namespace steelyard
