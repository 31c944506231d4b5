// One transition of the No-U-Turn sampler: multinomial, with U-turn checks across subtrees.
#pragma once

#include <vector>

#include "core/infer/nuts/integrator.h"

namespace steelyard {

inline constexpr int kMaxTreeDepth = 10;

// Holds only scratch memory, which grows with the deepest tree so far.
class Nuts {
 public:
  explicit Nuts(const LogDensity& density);

  // Moves `point`, which has its gradient. Appends the trajectory to `visited` unless it is null.
  Transition Move(const Metric& metric, double step_size, Random& random,
                  const Execution& execution, Point& point, std::vector<Point>* visited = nullptr,
                  double last_kinetic_energy = 0);

 private:
  // Holds Momenta. A single leaf has only its first, which serves for all three.
  struct Subtree {
    Momenta momenta() const {
      return is_leaf ? Momenta{first.data(), first.data(), first.data()}
                     : Momenta{first.data(), last.data(), sum.data()};
    }

    std::vector<double> first;
    std::vector<double> last;
    std::vector<double> sum;
    bool is_leaf = true;
  };

  // Each of these is false if the trajectory must end.
  bool Build(int depth, bool forward, Subtree& subtree);
  bool AddLeaf(bool forward, Subtree& leaf);
  static bool Join(Subtree& subtree, Subtree& next);

  SymplecticIntegrator integrator_;
  Phase backward_, forward_;
  Subtree whole_;
  // One for each depth.
  std::vector<Subtree> subtrees_;

  // Of the transition under way.
  Random* random_ = nullptr;
  std::vector<Point>* visited_ = nullptr;
  // The new subtree's weight, and a draw from it.
  double weight_ = 0;
  Point candidate_;
  double candidate_energy_ = 0;
};

}  // namespace steelyard
