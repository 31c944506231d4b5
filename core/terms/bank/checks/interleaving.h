// Data and the rows of a bank along one direction, and the stretches where only the data lie.
//
// If the bank covers the data, a row that stands for c of them is followed by a datum, and not by
// another row, with the chance c / (1 + c). A long run of data without a row between is unlikely.
#pragma once

#include <cstddef>
#include <vector>

#include "core/base/numbers.h"

namespace steelyard {

class Interleaving {
 public:
  struct Gap {
    bool Holds(double value) const {
      return outer ? value <= low || value >= high : value >= low && value <= high;
    }

    // It is from `low` to `high` or, if `outer`, from them outwards.
    bool outer = false;
    double low = -kInfinity;
    double high = kInfinity;
    size_t data = 0;
    // Of so many data, anywhere along the interleaving.
    double chance = 1;
  };

  // Values that are not finite are ignored, here and in Add.
  explicit Interleaving(std::vector<double> data);

  // A row of the bank, which stands for `count` data.
  void Add(double value, double count);

  // The data beyond both ends of the bank, and the least likely run of them within it.
  Gap Outer() const;
  Gap Inner() const;

 private:
  // Mark m has slot 2 m + 1, and the open intervals beside it have the even ones.
  struct Slot {
    size_t data = 0;
    size_t rows = 0;
    double heaviest = 0;
  };

  // The chance that the next is a datum, from the slots that begin at `first` and go by `step`.
  double ChanceOfADatum(ptrdiff_t first, ptrdiff_t step) const;
  // Of the data in the slots from `first` to before `last`: all, and those that are evidence.
  std::pair<size_t, size_t> CountData(size_t first, size_t last, bool discrete) const;
  bool IsDiscrete() const;
  double MarkOf(size_t slot) const { return edges_[slot / 2 + 1]; }

  // -inf, the marks, which are distinct values of the data, and inf.
  std::vector<double> edges_;
  std::vector<Slot> slots_;
};

}  // namespace steelyard
