// An evaluation that goes through a bank in passes, a block of rows at a time.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "core/base/numbers.h"
#include "core/base/parallel.h"
#include "core/model/term.h"
#include "core/terms/bank/weights.h"

namespace steelyard {

class BankSweep {
 public:
  virtual ~BankSweep() = default;

  // NaN until the last pass has ended. Only with a finite one is anything added to a gradient.
  double value() const { return value_; }

  // Takes the sweeps through their passes side by side, so that a block is fetched from memory once
  // for them all. Each gives the bits that it would alone.
  static void Run(std::span<const std::unique_ptr<BankSweep>> sweeps, size_t blocks,
                  const Execution& execution);

 protected:
  // `weights` gives the bank's weights of this kind. The gradient gets `scale` times that of the
  // sweep's totals.
  BankSweep(const RowFunction& weights, Weights kind, const Evaluation& at, double scale)
      : kind_(kind),
        gradient_(at.gradient),
        scale_(scale),
        totals_wanted_(with_gradient() ? weights.totals() : 0),
        at_(weights, at.point, with_gradient()) {}

  Weights kind() const { return kind_; }
  bool with_gradient() const { return !gradient_.empty(); }
  size_t totals_wanted() const { return totals_wanted_; }
  const RowFunction::Point& at() const { return at_; }

  // Called for each block, on any thread. False on meeting an undefined value, which ends the
  // sweep: it spoils the whole sum, and can be very slow to compute.
  virtual bool Visit(size_t block) = 0;
  // Calls Finish, unless it wants another pass.
  virtual void EndPass() = 0;

  void Finish(double value) {
    value_ = value;
    active_ = false;
  }
  // Gives NaN instead where plain weights made a total overflow, which log-weights may not.
  void FinishWithGradient(double value, std::span<const double> totals);

 private:
  const Weights kind_;
  const std::span<double> gradient_;
  const double scale_;
  const size_t totals_wanted_;
  const RowFunction::Point at_;
  std::atomic<bool> active_ = true;
  double value_ = kNaN;
};

}  // namespace steelyard
