// The vector instructions of one loop over rows, recorded by running ordinary arithmetic on
// stand-ins for vectors. So a function such as Exp is written once, as a template: with Highway's
// vectors it computes, and with Traced values it says what machine code to write.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

namespace steelyard {

// The values that one AVX-512 instruction chooses among. AVX2 reads only the first half.
inline constexpr size_t kTableSize = 16;

struct Step {
  enum class Kind : uint8_t {
    // The same in all rows, and read from the place `index` of:
    kConstant,     // the trace's constants;
    kScalar,       // the evaluation's scalars;
    kSeriesField,  // the evaluation's series, in bytes;
    kTableHalf,    // the trace's tables, two to each.

    kRows,  // Read from the slot `index`.

    // Of the inputs a, b, c and d.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kLesser,   // a < b ? a : b
    kGreater,  // a > b ? a : b
    kAnd,
    kOr,
    kXor,
    kAddBits,
    kShiftUp,    // By the 52 bits of a fraction.
    kShiftDown,  // The same.
    kSqrt,
    kFloor,
    kMulAdd,     // a b + c
    kNegMulAdd,  // c - a b
    kSelect,     // c where a and b compare as `index` says, else d.
    kKeep,       // The same, but else 0.
    kAddNumber,  // a + b, or a where b is NaN.
    kPick,       // From the table halves b and c, by the lowest bits of a.
    // These three need AVX-512.
    kScale,     // a 2^floor(b)
    kExponent,  // floor(log2 |a|)
    kMantissa,  // a, scaled by a power of 2 into [3/4, 3/2). NaN if a < 0, and +-1 for 0 and inf.
    // The polynomial in a whose Series::Powers lie at the byte `index` of the series. If there is
    // none, the rows b.
    kPolynomial,

    // For their effects.
    kStore,  // Writes a to the slot `index`.
    kTotal,  // Adds a, or a b, to the total `index`.
  };
  static constexpr int kNone = -1;

  Kind kind;
  uint32_t index = 0;
  std::array<int, 4> inputs = {kNone, kNone, kNone, kNone};

  bool is_uniform() const { return kind < Kind::kRows; }
  bool is_in_memory() const { return kind <= Kind::kRows; }
  bool is_effect() const { return kind >= Kind::kStore; }
  auto operator<=>(const Step&) const = default;
};

// As x86 numbers them. Only the last three hold for NaN.
enum class Comparison : uint8_t {
  kEqual = 0,
  kLess = 1,
  kAtMost = 2,
  kNotEqual = 4,
  kNotLess = 5,
  kNotAtMost = 6,
};

// Flipping this bit of a comparison negates it.
inline constexpr auto kNegation = static_cast<uint8_t>(Comparison::kNotEqual);

class Trace;

// A step's result, or a constant that has joined no trace yet.
class Traced {
 public:
  struct Test;

  Traced() = default;
  explicit Traced(double constant) : constant_(constant) {}

  // A step in the trace of the inputs, of which one at least must have one.
  static Traced Apply(Step::Kind kind, std::initializer_list<Traced> inputs, uint32_t index = 0);
  static Traced Select(const Test& test, Traced then, Traced otherwise);
  Traced Pick(std::span<const Traced> table) const;

 private:
  friend class Trace;

  Traced(Trace* trace, int step) : trace_(trace), step_(step) {}
  bool Is(double constant) const;

  Trace* trace_ = nullptr;
  int step_ = Step::kNone;
  double constant_ = 0;
};

struct Traced::Test {
  Comparison comparison;
  Traced a;
  Traced b;
};

class Trace {
 public:
  // A step's inputs come before it.
  const std::vector<Step>& steps() const { return steps_; }
  // As bits.
  const std::vector<uint64_t>& constants() const { return constants_; }
  // Of uniform steps.
  const std::vector<std::array<int, kTableSize>>& tables() const { return tables_; }

  // Equal steps are recorded once, unless they are effects.
  Traced Record(Step::Kind kind, std::initializer_list<Traced> inputs, uint32_t index);
  Traced Constant(double value);

  bool operator<(const Trace& other) const {
    return std::tie(steps_, constants_, tables_) <
           std::tie(other.steps_, other.constants_, other.tables_);
  }

 private:
  friend class Traced;

  int StepOf(const Traced& value);

  std::vector<Step> steps_;
  std::map<Step, int> known_;
  std::vector<uint64_t> constants_;
  std::vector<std::array<int, kTableSize>> tables_;
};

// Named as in Highway and in lanes-inl.h.
// clang-format off
inline Traced operator+(Traced a, Traced b) { return Traced::Apply(Step::Kind::kAdd, {a, b}); }
inline Traced operator-(Traced a, Traced b) { return Traced::Apply(Step::Kind::kSubtract, {a, b}); }
inline Traced operator*(Traced a, Traced b) { return Traced::Apply(Step::Kind::kMultiply, {a, b}); }
inline Traced operator/(Traced a, Traced b) { return Traced::Apply(Step::Kind::kDivide, {a, b}); }
inline Traced Lesser(Traced a, Traced b) { return Traced::Apply(Step::Kind::kLesser, {a, b}); }
inline Traced Greater(Traced a, Traced b) { return Traced::Apply(Step::Kind::kGreater, {a, b}); }
inline Traced And(Traced a, Traced b) { return Traced::Apply(Step::Kind::kAnd, {a, b}); }
inline Traced Or(Traced a, Traced b) { return Traced::Apply(Step::Kind::kOr, {a, b}); }
inline Traced Xor(Traced a, Traced b) { return Traced::Apply(Step::Kind::kXor, {a, b}); }
inline Traced AddBits(Traced a, Traced b) { return Traced::Apply(Step::Kind::kAddBits, {a, b}); }
inline Traced AddNumber(Traced a, Traced b) { return Traced::Apply(Step::Kind::kAddNumber, {a, b}); }
inline Traced Scale(Traced a, Traced b) { return Traced::Apply(Step::Kind::kScale, {a, b}); }
inline Traced ShiftUp(Traced a) { return Traced::Apply(Step::Kind::kShiftUp, {a}); }
inline Traced ShiftDown(Traced a) { return Traced::Apply(Step::Kind::kShiftDown, {a}); }
inline Traced Exponent(Traced a) { return Traced::Apply(Step::Kind::kExponent, {a}); }
inline Traced Mantissa(Traced a) { return Traced::Apply(Step::Kind::kMantissa, {a}); }
inline Traced Sqrt(Traced a) { return Traced::Apply(Step::Kind::kSqrt, {a}); }
inline Traced Floor(Traced a) { return Traced::Apply(Step::Kind::kFloor, {a}); }
inline Traced MulAdd(Traced a, Traced b, Traced c) { return Traced::Apply(Step::Kind::kMulAdd, {a, b, c}); }
inline Traced NegMulAdd(Traced a, Traced b, Traced c) { return Traced::Apply(Step::Kind::kNegMulAdd, {a, b, c}); }
// clang-format on
Traced Pick(Traced position, const std::array<double, kTableSize>& table);

inline Traced::Test operator==(Traced a, Traced b) { return {Comparison::kEqual, a, b}; }
inline Traced::Test operator<(Traced a, Traced b) { return {Comparison::kLess, a, b}; }
inline Traced::Test operator<=(Traced a, Traced b) { return {Comparison::kAtMost, a, b}; }
Traced::Test Not(Traced::Test test);

inline Traced IfThenElse(const Traced::Test& test, Traced then, Traced otherwise) {
  return Traced::Select(test, then, otherwise);
}
inline Traced IfThenElseZero(const Traced::Test& test, Traced then) {
  return IfThenElse(test, then, Traced(0));
}
inline Traced IfThenZeroElse(const Traced::Test& test, Traced otherwise) {
  return IfThenElse(test, Traced(0), otherwise);
}

}  // namespace steelyard
