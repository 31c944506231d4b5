#include "core/formula/jit/trace.h"

#include <algorithm>
#include <bit>

namespace steelyard {

Traced Trace::Record(Step::Kind kind, std::initializer_list<Traced> inputs, uint32_t index) {
  Step step{kind, index};
  std::ranges::transform(inputs, step.inputs.begin(),
                         [&](const Traced& input) { return StepOf(input); });
  const auto [entry, is_new] = known_.try_emplace(step, steps_.size());
  if (is_new || step.is_effect()) steps_.push_back(step);
  return {this, entry->second};
}

Traced Trace::Constant(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const size_t index = std::ranges::find(constants_, bits) - constants_.begin();
  if (index == constants_.size()) constants_.push_back(bits);
  return Record(Step::Kind::kConstant, {}, index);
}

int Trace::StepOf(const Traced& value) {
  return value.trace_ == nullptr ? Constant(value.constant_).step_ : value.step_;
}

bool Traced::Is(double constant) const {
  const auto bits = std::bit_cast<uint64_t>(constant);
  if (trace_ == nullptr) return std::bit_cast<uint64_t>(constant_) == bits;
  const Step& step = trace_->steps_[step_];
  return step.kind == Step::Kind::kConstant && trace_->constants_[step.index] == bits;
}

Traced Traced::Apply(Step::Kind kind, std::initializer_list<Traced> inputs, uint32_t index) {
  const auto has_trace = [](const Traced& input) { return input.trace_ != nullptr; };
  return std::ranges::find_if(inputs, has_trace)->trace_->Record(kind, inputs, index);
}

Traced Traced::Select(const Test& test, Traced then, Traced otherwise) {
  if (then.Is(0) && !otherwise.Is(0)) return Select(Not(test), otherwise, then);
  // Whether a truth value is 0 is better asked of the comparison that made it.
  const bool unequal = test.comparison == Comparison::kNotEqual;
  if (Trace* const trace = test.a.trace_;
      trace != nullptr && (unequal || test.comparison == Comparison::kEqual) && test.b.Is(0)) {
    const Step truth = trace->steps_[test.a.step_];
    if (truth.kind == Step::Kind::kKeep && Traced(trace, truth.inputs[2]).Is(1)) {
      const Test made{static_cast<Comparison>(truth.index), Traced(trace, truth.inputs[0]),
                      Traced(trace, truth.inputs[1])};
      return Select(unequal ? made : Not(made), then, otherwise);
    }
  }
  const auto comparison = static_cast<uint32_t>(test.comparison);
  return otherwise.Is(0)
             ? Apply(Step::Kind::kKeep, {test.a, test.b, then}, comparison)
             : Apply(Step::Kind::kSelect, {test.a, test.b, then, otherwise}, comparison);
}

Traced Traced::Pick(std::span<const Traced> table) const {
  std::array<int, kTableSize> entries{};
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i] = trace_->StepOf(table[std::min(i, table.size() - 1)]);
  auto& tables = trace_->tables_;
  const size_t index = std::ranges::find(tables, entries) - tables.begin();
  if (index == tables.size()) tables.push_back(entries);
  return Apply(Step::Kind::kPick, {*this, trace_->Record(Step::Kind::kTableHalf, {}, 2 * index),
                                   trace_->Record(Step::Kind::kTableHalf, {}, 2 * index + 1)});
}

Traced Pick(Traced position, const std::array<double, kTableSize>& table) {
  return position.Pick(std::vector<Traced>(table.begin(), table.end()));
}

Traced::Test Not(Traced::Test test) {
  test.comparison = static_cast<Comparison>(static_cast<uint8_t>(test.comparison) ^ kNegation);
  return test;
}

}  // namespace steelyard
