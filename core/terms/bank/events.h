// Events that are known only through posterior samples. Each adds
//
//     log(mean over its samples of exp(log_density - log_sample_prior))
#pragma once

#include <memory>

#include "core/model/levels.h"
#include "core/terms/bank/grouped_sum.h"

namespace steelyard {

absl::StatusOr<Levels> FindEvents(const v1::UnbinnedTerm& spec, const KeptRows& samples,
                                  const TermContext& context);

// Its groups are the events.
class EventSamples final : public GroupedSum {
 public:
  static absl::StatusOr<std::unique_ptr<EventSamples>> Make(const v1::UnbinnedTerm& spec,
                                                            const KeptRows& samples,
                                                            const TermContext& context);

  explicit EventSamples(GroupedSum sum) : GroupedSum(std::move(sum)) {}

 private:
  void AmendHealth(const GroupWeights& weights, v1::BankHealth& health) const override;
  std::string DescribeEmpty(const Group& group) const override;
};

}  // namespace steelyard
