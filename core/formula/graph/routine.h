// Functions of many arguments that are written in C++, and work out their own derivatives along
// with their value. They serve where a formula cannot: roots, series and adaptive sums.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace steelyard {

// Immutable.
class Routine {
 public:
  // A word has a bit for each output.
  static constexpr size_t kMostArguments = 31;

  // How the value depends on the first argument. Where it is known to be a curve, and that argument
  // is the only one to vary by row, a series may stand in for the routine.
  enum class Shape : uint8_t { kUnknown, kSmooth, kCumulative };

  struct Argument {
    const double* data = nullptr;
    // Otherwise one value serves all rows.
    bool by_row = false;

    double operator[](size_t row) const { return data[by_row ? row : 0]; }
  };
  // The value, then the derivative by each argument. Those that nobody reads are null.
  using Outputs = std::array<double*, kMostArguments + 1>;

  virtual ~Routine() = default;

  // Writes `count` rows of each output. They overlap no argument. A row's value must depend
  // neither on the other rows nor on which derivatives are wanted.
  virtual void Run(std::span<const Argument> arguments, size_t count,
                   const Outputs& outputs) const = 0;

  virtual Shape shape() const { return Shape::kUnknown; }

  // If a routine only looks numbers up, those. A graph takes two with equal tables for one.
  virtual std::span<const double> table() const { return {}; }

  // The same as Run, for the nodes of a series. The last digits of a row may depend on the others.
  virtual void Sample(std::span<const Argument> arguments, size_t count,
                      const Outputs& outputs) const {
    Run(arguments, count, outputs);
  }

  // The same as Run, for one row.
  void RunOnce(std::span<const double> values, const Outputs& outputs) const {
    std::array<Argument, kMostArguments> arguments;
    for (size_t i = 0; i < values.size(); ++i) arguments[i].data = &values[i];
    Run(std::span(arguments).first(values.size()), 1, outputs);
  }
};

// For a node whose routine outlives every graph.
inline std::shared_ptr<const Routine> Unowned(const Routine* routine) {
  return {std::shared_ptr<void>(), routine};
}

// A routine that is written for one row.
class RowByRow final : public Routine {
 public:
  // Of at most 12 arguments.
  using Values = std::array<double, 13>;
  // It may leave out the derivatives that are null in `wanted`.
  using Function = Values (*)(std::span<const double> arguments, const Outputs& wanted);

  explicit RowByRow(Function function) : function_(function) {}

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    std::array<double, kMostArguments> of_row{};
    for (size_t row = 0; row < count; ++row) {
      for (size_t i = 0; i < arguments.size(); ++i) of_row[i] = arguments[i][row];
      const Values values = function_(std::span(of_row).first(arguments.size()), outputs);
      for (size_t i = 0; i <= arguments.size(); ++i) {
        if (outputs[i] != nullptr) outputs[i][row] = values[i];
      }
    }
  }

 private:
  Function function_;
};

}  // namespace steelyard
