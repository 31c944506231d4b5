// What stands inside an `integrate`, compiled as a function of its variable and of some arguments.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/formula/graph/graph.h"
#include "core/formula/runtime/scalar_program.h"
#include "core/formula/runtime/tile_program.h"

namespace steelyard {

// Immutable.
class Integrand {
 public:
  class At;

  // In `graph`, kInput 0 is the variable, and kParameter i is argument i. Derivatives are taken by
  // the arguments in `varied`. Where a function gives "outputs", they are a value and then those.
  static absl::StatusOr<Integrand> Compile(Graph graph, NodeId integrand,
                                           std::array<NodeId, 2> limits,
                                           std::vector<uint32_t> varied);

  const std::vector<uint32_t>& varied() const { return varied_; }

 private:
  // A switch is a function of the variable that changes sign where the integrand may jump, bend or
  // peak. Those that mark jumps come first.
  enum Program : uint8_t { kValue, kOutputs, kSwitches, kSwitchSlopes, kPrograms };

  std::vector<uint32_t> varied_;
  size_t switches_ = 0;
  size_t jumps_ = 0;
  ScalarProgram scalars_;
  ScalarProgram::Part value_part_;
  ScalarProgram::Part derivative_part_;
  // The slots of each limit's outputs.
  std::array<std::vector<uint32_t>, 2> limits_;
  std::array<TileProgram, kPrograms> programs_;
};

// An integrand at given arguments, for one thread.
class Integrand::At {
 public:
  At(const Integrand& integrand, bool derivatives);

  void SetArguments(std::span<const double> arguments);

  size_t outputs() const { return outputs_; }
  // The argument that an output after the first is the derivative by.
  double argument(size_t output) const { return arguments_[integrand_.varied_[output - 1]]; }
  // `end` is 0 for the lower limit, and 1 for the upper.
  double limit(size_t end, size_t output = 0) const {
    return scalars_[integrand_.limits_[end][output]];
  }

  size_t switches() const { return integrand_.switches_; }
  bool IsJump(size_t number) const { return number < integrand_.jumps_; }

  // Each writes one result after another, for all the places.
  void Evaluate(std::span<const double> places, std::vector<double>& outputs) const;
  void EvaluateSwitches(std::span<const double> places, std::vector<double>& switches) const;
  // How fast a jump at `place` moves with each argument. The first of the outputs is unused.
  std::vector<double> VelocityOfJump(size_t number, double place) const;

 private:
  void Run(Program program, size_t results, std::span<const double> places,
           std::vector<double>& values) const;

  const Integrand& integrand_;
  size_t outputs_;
  std::span<const double> arguments_;
  ScalarProgram::Values scalars_;
};

}  // namespace steelyard
