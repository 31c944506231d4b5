// One transition of the No-U-Turn sampler: multinomial, with U-turn checks across subtrees.
//
// A leapfrog step that changes the energy too much is redone as 2, 4, 8... shorter steps, and is
// kept if the same choice would be made going back (as in WALNUTS, arXiv:2506.18746). So one step
// size serves both the mouth and the neck of a funnel, and where no step needs it, it costs
// nothing. A transition diverges only when the shortest steps fail too. A step into a region that
// the density excludes by design ends the trajectory, and is no divergence.
#pragma once

#include <cstddef>
#include <vector>

#include "core/base/random.h"
#include "core/infer/density.h"
#include "core/infer/metric.h"
#include "core/infer/nuts/leapfrog.h"

namespace steelyard {

inline constexpr int kMaxTreeDepth = 10;

// The statistics of Stan's CSV format.
struct Transition {
  double acceptance = 0;
  double step_size = 0;
  int depth = 0;
  int gradients = 0;
  bool divergent = false;
  // It ended at a halved step that could not be retraced, which shorter steps would have spared.
  bool cut_short = false;
  double energy = 0;
};

// Holds only scratch memory, which grows with the deepest tree so far.
class Nuts {
 public:
  explicit Nuts(const LogDensity& density);

  // Moves `point`, which has its gradient. Appends the trajectory to `visited` unless it is null.
  Transition Move(const Metric& metric, double step_size, Random& random,
                  const Execution& execution, Point& point, std::vector<Point>* visited = nullptr);

 private:
  // Momenta and forces are in whitened coordinates, where the mass is 1.
  struct Phase {
    PhaseArrays arrays() { return {point.position.data(), momentum.data(), force.data()}; }

    Point point;
    std::vector<double> momentum;
    std::vector<double> force;
    double energy = 0;
  };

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

  enum class Step : uint8_t { kAccurate, kInaccurate, kExcluded };
  Step Integrate(Phase& from, double step, int halvings, Phase& to);

  // Each of these is false if the trajectory must end.
  bool Build(int depth, double step, Phase& end, Subtree& subtree);
  bool AddLeaf(double step, Phase& end);
  static bool Join(Subtree& subtree, Subtree& next);

  const LogDensity& density_;
  Phase backward_, forward_, trial_, reverse_;
  Subtree whole_;
  // One for each depth.
  std::vector<Subtree> subtrees_;

  // Of the transition under way.
  const Metric* metric_ = nullptr;
  Random* random_ = nullptr;
  const Execution* execution_ = nullptr;
  std::vector<Point>* visited_ = nullptr;
  Transition transition_;
  double initial_energy_ = 0;
  int leaves_ = 0;
  // The new subtree's weight, and a draw from it.
  double weight_ = 0;
  Point candidate_;
  double candidate_energy_ = 0;
};

}  // namespace steelyard
