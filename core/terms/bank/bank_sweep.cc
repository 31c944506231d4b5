#include "core/terms/bank/bank_sweep.h"

#include <algorithm>

#include "core/model/blocks.h"

namespace steelyard {

void BankSweep::Run(std::span<const std::unique_ptr<BankSweep>> sweeps, size_t blocks,
                    const Execution& execution) {
  while (std::ranges::any_of(sweeps, [](const auto& sweep) { return sweep->active_.load(); })) {
    execution.For(blocks, [&](size_t block) {
      for (const auto& sweep : sweeps) {
        if (sweep->active_ && !sweep->Visit(block)) sweep->active_ = false;
      }
    });
    if (execution.stopped()) return;
    for (const auto& sweep : sweeps) {
      if (sweep->active_) sweep->EndPass();
    }
  }
}

void BankSweep::FinishWithGradient(double value, std::span<const double> totals) {
  if (kind_ == Weights::kPlain && !AllFinite(totals)) return Finish(kNaN);
  at_.AddGradient(totals, scale_, gradient_);
  Finish(value);
}

}  // namespace steelyard
