// A normalised density that is cheap to draw from: the proposal of importance samples and of
// jumps between modes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/base/random.h"
#include "core/infer/metric.h"

namespace steelyard {

// Nearly normal, with a faint Student-t halo that bounds the weights in a density's tails.
struct Component {
  double weight = 1;
  std::vector<double> centre = {};
  Metric metric = {};
};

class Mixture {
 public:
  Mixture() = default;
  // The weights must be positive. They are normalised here.
  explicit Mixture(std::vector<Component> components);

  bool empty() const { return components_.empty(); }
  size_t count() const { return components_.size(); }
  const std::vector<Component>& components() const { return components_; }
  const Component& operator[](size_t index) const { return components_[index]; }

  // Unless `shares` is empty, it gets each component's part of the density there.
  double LogDensity(std::span<const double> position, std::span<double> shares = {}) const;
  // The component with the largest part.
  size_t Nearest(std::span<const double> position) const;

  std::vector<double> Draw(Random& random) const;

  // With more components, each of this weight beside a total of 1 for the present ones.
  Mixture With(std::span<const Component> more, double weight) const;

  // One step of expectation-maximisation towards weighted points. A component that gets few
  // points keeps much of its shape, and one that gets no weight is dropped.
  Mixture Refitted(std::span<const Point> points, std::span<const double> weights) const;

 private:
  // A Student-t, as a function of the squared distance from its centre.
  struct Radial {
    Radial() = default;
    Radial(size_t size, int freedom, double share);
    double LogDensity(double squared) const;

    // Even, which makes it simple to draw from.
    int freedom = 2;
    double power = 0;
    double log_height = 0;
  };

  std::vector<Component> components_;
  std::vector<double> weights_;
  // Of each component: the log of its weight over its volume.
  std::vector<double> log_scales_;
  Radial core_, halo_;
};

// An index, drawn with these probabilities.
size_t DrawIndex(std::span<const double> probabilities, Random& random);

}  // namespace steelyard
