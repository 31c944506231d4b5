// Whether a stand-in's moves are accepted often enough for a chain to keep it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace steelyard {

struct StandInTrial {
  // With a larger share of its moves refused, a stand-in sticks where NUTS would not.
  static constexpr double kMostRefusedShare = 0.08;
  // Fewer moves cannot measure that share.
  static constexpr int64_t kLeastMoves = 15;
  // After warm-up, each move forgives this much refusal, so only a burst adds up to the limit.
  static constexpr double kForgivenPerMove = 0.2;
  static constexpr double kLongestBurst = 3;

  int64_t moves = 0;
  // The sum of their probabilities of being refused. After warm-up, that of the current burst.
  double refusals = 0;

  // Records a move of the warm-up. One refusal is spared, since the first move may be one.
  bool FailsEarly(double acceptance) {
    refusals += 1 - acceptance;
    return refusals > kMostRefusedShare * ++moves + 1;
  }

  bool Passed() const { return moves >= kLeastMoves && refusals <= kMostRefusedShare * moves; }

  // Records a later move. A burst of refusals means a region that the trial missed.
  bool MeetsBurst(double acceptance) {
    refusals = std::max(0.0, refusals + 1 - acceptance - kForgivenPerMove);
    return refusals > kLongestBurst;
  }
};

}  // namespace steelyard
