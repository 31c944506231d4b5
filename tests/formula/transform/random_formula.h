// Random formulas whose parts have extreme magnitudes, and an evaluator of them in long double that
// shares nothing with the engine.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/status.h"
#include "core/base/table.h"
#include "core/base/text.h"

namespace steelyard::testing {

class RandomFormula {
 public:
  using Real = long double;
  static constexpr size_t kRows = 11;

  struct Result {
    // Each operation rounded to a double, in the order written.
    double rounded = 0;
    Real value = 0;
    std::vector<Real> slopes = {};
    // The slopes, with every path through the formula counted as positive.
    std::vector<Real> spans = {};
    // Made only of operations that every machine rounds alike.
    bool basic = true;
  };

  // The formula as a whole is of order 1.
  explicit RandomFormula(Random& random) : random_(random), root_(Make(0, 2 + random.Below(4))) {}

  std::string text() const { return Text(root_); }
  const std::vector<Column>& columns() const { return columns_; }
  const std::vector<double>& point() const { return point_; }

  // Moves the result of each operation by about `noise`, relatively. False if a part leaves the
  // range of doubles, or if rounding that differs between libraries decides a test.
  bool Evaluate(size_t row, Real noise, Result& result) {
    row_ = row;
    noise_ = noise;
    decided_ = true;
    result = Evaluate(root_);
    return decided_;
  }

 private:
  struct Part {
    // An operator, a function, or one of "column", "parameter" and "number".
    std::string name;
    std::vector<Part> parts = {};
    double number = 0;
  };

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.Below(choices.size())];
  }

  // Few values, so that ties are common.
  double Near(int exponent) {
    const double digits =
        Pick({1.0, 0.3, 0.7, 4.9, 0.5 + random_.Uniform(), 0.5 + random_.Uniform()});
    return digits * std::pow(10.0, exponent);
  }

  Part NewColumn(auto cell) {
    Column& column = columns_.emplace_back(Column{.name = Cat("x", columns_.size())});
    for (size_t row = 0; row < kRows; ++row) column.numbers.push_back(cell());
    return {"column", {}, columns_.size() - 1.0};
  }
  Part NewParameter(double value) {
    point_.push_back(value);
    return {"parameter", {}, point_.size() - 1.0};
  }

  Part Leaf(int exponent) {
    std::vector<Part>& known = leaves_[exponent];
    if (!known.empty() && random_.Below(3) == 0) return known[random_.Below(known.size())];
    const double sign = random_.Below(8) == 0 ? -1 : 1;
    const size_t kind = random_.Below(7);
    if (kind == 0) return {"number", {}, Near(exponent)};
    return known.emplace_back(kind < 4 ? NewParameter(sign * Near(exponent))
                                       : NewColumn([&] { return sign * Near(exponent); }));
  }

  // A column less a parameter, which cancel to about 10^exponent.
  Part CloseDifference(int exponent) {
    const double large = Near(exponent + Pick({6, 12, 15}));
    return {
        "-",
        {NewColumn([&] { return large + Pick({0, 1}) * Near(exponent); }), NewParameter(large)}};
  }

  // A formula of about the size 10^k.
  Part Make(int k, int depth) {
    constexpr int kLargestExponent = 100;
    if (depth <= 0 || std::abs(k) > kLargestExponent) return Leaf(k);
    const int j = Pick({0, 0, 0, 1, -3, 15, -30, 44, -44, 90, -90});
    const auto of = [&](int exponent) { return Make(exponent, depth - 1 - random_.Below(2)); };
    const int n = Pick({2, 2, 3, 8, -2});
    const Part one = {"number", {}, 1};
    // clang-format off
    switch (random_.Below(k == 0 ? 20 : 12)) {
      case 0: case 1: return {"+", {of(k), of(k - Pick({0, 0, 9}))}};
      case 2: return {"-", {of(k), of(k)}};
      case 3: case 4: return {"*", {of(j), of(k - j)}};
      case 5: case 6: return {"/", {of(k + j), of(j)}};
      case 7: return k % n == 0 ? Part{"^", {of(k / n), {"number", {}, 1.0 * n}}} : Part{"-", {of(k)}};
      case 8: return {"sqrt", {of(2 * k)}};
      case 9: return {Pick({"+", "-"}), {CloseDifference(k), of(k)}};
      case 10: return {"if", {{Pick({"<", "<=", "=="}), {of(j), of(j)}}, of(k), of(k)}};
      case 11: return {Pick({"min", "max"}), {of(k), of(k)}};
      case 12: return {"floor", {{"/", {of(j), of(j)}}}};
      case 13: return {Pick({"sqrt", "log"}), {{"-", {one, {"/", {of(j), of(j)}}}}}};
      case 14: return {"log", {of(j)}};
      case 15: return {"^", {of(0), of(0)}};
      case 16: return {"logaddexp", {of(0), of(0)}};
      case 17: return {"*", {{"number", {}, -0.5}, {"^", {{"/", {of(j), of(j)}}, {"number", {}, 2}}}}};
      default: return {Pick({"exp", "exp", "log1p", "logistic", "sin", "atan", "abs"}), {of(0)}};
    }
    // clang-format on
  }

  static std::string Text(const Part& part) {
    if (part.name == "column") return Cat("x", part.number);
    if (part.name == "parameter") return Cat("p", part.number);
    if (part.name == "number") return Cat("(", FormatNumber(part.number), ")");
    const bool is_call = std::isalpha(part.name[0]) != 0 || part.parts.size() == 1;
    std::string text = Cat("(", is_call ? part.name + "(" : "", Text(part.parts[0]));
    for (size_t i = 1; i < part.parts.size(); ++i)
      text += Cat(is_call ? ", " : " " + part.name + " ", Text(part.parts[i]));
    return text + (is_call ? "))" : ")");
  }

  // The value, and its derivatives by a and b.
  template <typename T>
  static std::array<T, 3> Apply(const std::string& name, T a, T b, bool unary) {
    if (name == "+") return {a + b, 1, 1};
    if (name == "-") return unary ? std::array<T, 3>{-a, -1, 0} : std::array<T, 3>{a - b, 1, -1};
    if (name == "*") return {a * b, b, a};
    if (name == "/") return {a / b, 1 / b, -a / b / b};
    if (name == "^") return {std::pow(a, b), b * std::pow(a, b - 1), std::pow(a, b) * std::log(a)};
    if (name == "sqrt") return {std::sqrt(a), 1 / (2 * std::sqrt(a)), 0};
    if (name == "log") return {std::log(a), 1 / a, 0};
    if (name == "log1p") return {std::log1p(a), 1 / (1 + a), 0};
    if (name == "exp") return {std::exp(a), std::exp(a), 0};
    if (name == "sin") return {std::sin(a), std::cos(a), 0};
    if (name == "atan") return {std::atan(a), 1 / (1 + a * a), 0};
    if (name == "abs") return {std::abs(a), a < 0 ? T{-1} : T{1}, 0};
    if (name == "logistic") return {1 / (1 + std::exp(-a)), 1 / (2 + 2 * std::cosh(a)), 0};
    return {std::max(a, b) + std::log1p(std::exp(-std::abs(a - b))), 1 / (1 + std::exp(b - a)),
            1 / (1 + std::exp(a - b))};
  }

  Result Constant(double value) const {
    return {value, value, std::vector<Real>(point_.size()), std::vector<Real>(point_.size())};
  }

  // Gives up where two values are too close for any but the basic operations to tell apart.
  void RequireApart(const Result& a, const Result& b) {
    const Real error = std::abs(a.rounded - a.value) + std::abs(b.rounded - b.value);
    if (!(std::abs(a.value - b.value) > 1e3 * error + 1e-9 * std::abs(a.value))) decided_ = false;
  }

  Result Evaluate(const Part& part) {
    const std::string& name = part.name;
    if (name == "number") return Constant(part.number);
    if (name == "column") return Constant(columns_[part.number].numbers[row_]);
    if (name == "parameter") {
      Result result = Constant(point_[part.number]);
      result.slopes[part.number] = result.spans[part.number] = 1;
      return result;
    }
    Result a = Evaluate(part.parts.front());
    if (name == "if") return Evaluate(part.parts[a.rounded != 0 ? 1 : 2]);
    const bool unary = part.parts.size() == 1;
    const Result b = unary ? Constant(0) : Evaluate(part.parts.back());
    if (name == "<" || name == "<=" || name == "==") {
      if (!a.basic || !b.basic) RequireApart(a, b);
      return Constant((name != "==" && a.rounded < b.rounded) ||
                      (name != "<" && a.rounded == b.rounded));
    }
    if (name == "floor") {
      if (!a.basic) RequireApart(a, Constant(std::round(a.rounded)));
      return Constant(std::floor(a.rounded));
    }
    if (name == "abs") RequireApart(a, b);
    if (name == "min" || name == "max") {
      RequireApart(a, b);
      Result chosen = (a.rounded < b.rounded) == (name == "min") ? a : b;
      chosen.basic = a.basic && b.basic;
      return chosen;
    }
    // At the edge of a domain, a difference must be just what doubles give.
    if ((name == "sqrt" || name == "log") && part.parts[0].name == "-" &&
        part.parts[0].parts.size() == 2 && a.basic)
      a.value = a.rounded;

    Result result = Constant(Apply(name, a.rounded, b.rounded, unary)[0]);
    const auto [value, by_a, by_b] = Apply(name, a.value, b.value, unary);
    result.basic = a.basic && b.basic && (name == "sqrt" || (name.size() == 1 && name != "^"));
    // A power is taken as exp(b log a), and logaddexp is good to the last digit of 1.
    const Real size = name == "^" && value != 0
                          ? std::abs(value) * (1 + std::abs(std::log(std::abs(value))))
                          : std::abs(value) + (name == "logaddexp" ? 1 : 0);
    result.value =
        std::isfinite(value) && size > 0 ? value + size * noise_ * random_.Normal() : value;
    if (std::isfinite(value) && value != 0 && std::abs(std::log10(std::abs(value))) > 280)
      decided_ = false;
    if (std::isfinite(value) != std::isfinite(result.rounded) ||
        (value == 0) != (result.rounded == 0))
      decided_ = false;
    for (size_t i = 0; i < point_.size(); ++i) {
      for (const auto& [partial, from] :
           {std::pair(by_a, &std::as_const(a)), std::pair(by_b, &b)}) {
        if (from->spans[i] == 0) continue;
        result.slopes[i] += partial * from->slopes[i];
        result.spans[i] += std::abs(partial) * from->spans[i];
      }
    }
    return result;
  }

  Random& random_;
  std::vector<Column> columns_;
  std::vector<double> point_;
  // By their exponents.
  std::map<int, std::vector<Part>> leaves_;
  Part root_;

  size_t row_ = 0;
  Real noise_ = 0;
  bool decided_ = true;
};

}  // namespace steelyard::testing
