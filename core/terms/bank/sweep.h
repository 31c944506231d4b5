// One evaluation of a GroupedSum, which goes through the rows in passes, a block at a time.
//
// The first pass sums the weights. The second computes them again for the gradient, which is
// quicker than keeping them. Where each block holds one group and w^2 plays no part, the gradient
// of each block's sum is taken in the first pass and scaled afterwards, so there is no second.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "core/model/blocks.h"
#include "core/terms/bank/grouped_sum.h"
#include "core/terms/bank/strand_sums.h"

namespace steelyard {

class Sweep {
 public:
  // The gradient, if there is one, gets `weight` times the sum's.
  Sweep(const GroupedSum& sum, Weights kind, const Evaluation& at, double weight);

  // Takes the sweeps through their passes side by side, so that a row is fetched from memory once
  // for them all. Each gives the bits that it would alone.
  static void Run(std::span<const std::unique_ptr<Sweep>> sweeps, const Execution& execution);

  // NaN until the last pass has ended, and where plain weights do not serve. Only with a finite
  // value is anything added to the gradient.
  double value() const { return value_; }

  // In place of Run: the first pass alone, with every log_total. Nothing if the value would be NaN.
  std::optional<GroupFormula::Arrays> SumWeights(const Execution& execution);

  // Hands each tile of a block, with its weights, to body(bank, tile, tiles) until that is false.
  template <typename Body>
  bool ForEachTileOf(size_t block, bool backward, Body body) const {
    Cursor cursor(*this, block, backward);
    while (!cursor.done()) {
      if (!body(cursor.bank, cursor.Next(), cursor.tiles)) return false;
    }
    return true;
  }

 private:
  // Goes through the tiles of one block.
  struct Cursor {
    Cursor(const Sweep& sweep, size_t block, bool backward);

    bool done() const { return first >= end; }
    // Computes the weights of the next tile.
    StrandTile Next();

    const Sweep& sweep;
    const size_t block, bank;
    RowFunction::Tiles tiles;
    size_t bundle, first;
    const size_t end;
  };

  static void VisitTogether(std::span<const std::unique_ptr<Sweep>> sweeps, size_t block);
  size_t BankOf(size_t block) const;
  bool needs_backward() const { return factors_ || one_pass_; }
  // Takes in the cursor's next tile, on any thread. False on meeting an undefined value, which ends
  // the sweep: it spoils the whole sum, and can be very slow to compute.
  bool VisitTile(Cursor& cursor);
  bool Visit(size_t block);
  void EndFirstPass();
  void AddGradient();
  void Finish(double value);

  const GroupedSum& sum_;
  const Weights kind_;
  const Evaluation at_;
  const double weight_;
  const bool one_pass_;
  // For each bank.
  absl::InlinedVector<RowFunction::Point, 1> points_;
  const StrandSums sums_;
  // What the gradient is made from, for each block.
  std::optional<BlockSums> totals_;
  // Set by the first pass, for the gradient.
  double log_likelihood_ = 0;
  std::optional<ShareFactors> factors_;
  std::vector<double> formula_gradient_;

  std::atomic<bool> active_ = true;
  double value_ = kNaN;
};

}  // namespace steelyard
