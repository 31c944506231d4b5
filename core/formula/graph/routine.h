// Functions of many arguments that are written in C++, and work out their own derivatives along
// with their value. They serve where a formula cannot: roots, series and adaptive sums.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace steelyard {

// Immutable.
class Routine {
 public:
  static constexpr size_t kMostArguments = 12;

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

  // The same for one row.
  void RunOnce(std::span<const double> values, const Outputs& outputs) const {
    std::array<Argument, kMostArguments> arguments;
    for (size_t i = 0; i < values.size(); ++i) arguments[i].data = &values[i];
    Run(std::span(arguments).first(values.size()), 1, outputs);
  }
};

// A routine that is written for one row.
class RowByRow final : public Routine {
 public:
  using Values = std::array<double, kMostArguments + 1>;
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
