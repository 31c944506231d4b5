// Reproducible random numbers from a counter-based generator (Philox 4x64-10).
//
// A stream is named by a seed, a purpose and two indices, such as (chain, iteration) or
// (column, row). Streams are independent and cost nothing to make, so no generator state is
// ever stored or shared between threads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace steelyard {

// Keeps apart the streams of one seed. The values fix every seeded result: only append.
enum class Purpose : uint8_t {
  kSimulation,
  kStart,
  kSampling,
  kAudit,
  kPrediction,
  kCalibration,
  kTest,
  kSearch,
  kImportance,
  kPriorVolume,
};

class Random {
 public:
  Random(uint64_t seed, Purpose purpose, uint64_t first_index = 0, uint64_t second_index = 0)
      : key_{seed, static_cast<uint64_t>(purpose)}, counter_{0, first_index, second_index, 0} {}

  uint64_t Bits() {
    if (used_ == block_.size()) Refill();
    return block_[used_++];
  }

  // Strictly between 0 and 1.
  double Uniform() { return (static_cast<double>(Bits() >> 12) + 0.5) * 0x1p-52; }

  // From 0 to count - 1.
  size_t Below(size_t count) { return static_cast<size_t>(Uniform() * static_cast<double>(count)); }

  // Mean 0 and sd 1.
  double Normal();

 private:
  void Refill();

  std::array<uint64_t, 2> key_;
  std::array<uint64_t, 4> counter_;
  std::array<uint64_t, 4> block_{};
  size_t used_ = block_.size();
  double spare_normal_ = 0;
  bool has_spare_normal_ = false;
};

}  // namespace steelyard
