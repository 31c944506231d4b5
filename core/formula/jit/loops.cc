#include "core/formula/jit/loops.h"

#include <limits>
#include <map>
#include <mutex>
#include <ranges>
#include <utility>

#include "core/formula/jit/machine_code.h"
#include "core/formula/jit/tracer.h"

namespace steelyard {
namespace {

// A longer loop would not stay in the processor's cache of decoded instructions.
constexpr size_t kLongestRun = 48;
// A larger program is left to the interpreter, which bounds the memory that code takes.
constexpr size_t kMostOperands = 8192;

constexpr size_t kUnread = std::numeric_limits<size_t>::max();
constexpr size_t kReadLater = kUnread - 1;

// For each instruction, the last that reads its result. `of_slot` has the same for each slot: on
// entry after the pass, and on return before it.
std::vector<size_t> LastReaders(std::span<const Instruction> pass, std::vector<size_t>& of_slot) {
  std::vector<size_t> last(pass.size());
  for (size_t i = pass.size(); i-- > 0;) {
    if (pass[i].writes_result()) last[i] = std::exchange(of_slot[pass[i].result], kUnread);
    for (const Operand& operand : pass[i].operands) {
      if (operand.by_row && of_slot[operand.slot] == kUnread) of_slot[operand.slot] = i;
    }
  }
  return last;
}

// Whether the operation sums a series, which is one long chain of dependent steps.
bool SumsSeries(Op op) {
  using enum Op;
  return op == kExp || op == kWeight || op == kLog || op == kLog1p || op == kLog1pSquare ||
         op == kLogAddExp || op == kCurve;
}

// How many of the first instructions make one loop.
size_t LengthOfRun(std::span<const Instruction> pass) {
  // With AVX2's few registers, a series keeps the processor busy only if the next turn of its loop
  // can start beside it, so the loop must be short.
  size_t series_left = TracedWidth() < kLanes ? 1 : kLongestRun;
  size_t length = 0;
  for (; length < std::min(pass.size(), kLongestRun) && IsTraceable(pass[length]); ++length) {
    if (SumsSeries(pass[length].op) && series_left-- == 0) break;
  }
  return length;
}

// `pass`, with an Op::kLoop for each trace that is appended.
std::vector<Instruction> WithLoops(std::span<const Instruction> pass,
                                   std::span<const size_t> last_readers, size_t& slots,
                                   std::vector<Trace>& traces) {
  std::vector<Instruction> result;
  for (size_t next = 0; next < pass.size();) {
    const size_t end = next + LengthOfRun(pass.subspan(next));
    if (end == next) {
      result.push_back(pass[next++]);
      continue;
    }
    std::vector<TracedInstruction> run;
    for (; next < end; ++next) {
      run.push_back({pass[next], last_readers[next] >= end, static_cast<uint32_t>(slots)});
      if (pass[next].op != Op::kCurve) continue;
      // It reads only a stored column, so it may go before the loop.
      result.push_back(pass[next]);
      result.back().result = slots++;
      result.back().unless_in_powers = true;
    }
    result.push_back({.op = Op::kLoop, .index = static_cast<uint32_t>(traces.size())});
    traces.push_back(TraceOf(run));
  }
  return result;
}

// An audit or a calibration stages the same formulas again and again, and all share one copy.
std::shared_ptr<const MachineCode> CodeFor(std::vector<Trace> traces, size_t streamed) {
  using Key = std::tuple<size_t, size_t, std::vector<Trace>>;
  static std::mutex mutex;
  static auto& in_use = *new std::map<Key, std::weak_ptr<const MachineCode>>;
  Key key(TracedWidth(), streamed, std::move(traces));
  const std::scoped_lock lock(mutex);
  if (const auto known = in_use.find(key); known != in_use.end()) {
    if (auto code = known->second.lock()) return code;
  }
  std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
  auto code = std::make_shared<const MachineCode>(std::get<2>(key), TracedWidth(), streamed);
  in_use.insert_or_assign(std::move(key), code);
  return code;
}

}  // namespace

std::shared_ptr<const MachineCode> CompileLoops(std::span<std::vector<Instruction>> passes,
                                                std::span<const uint32_t> results, size_t streamed,
                                                size_t& slots) {
  size_t operands = 0;
  for (const Instruction& instruction : std::views::join(passes))
    operands += instruction.operands.size();
  if (operands > kMostOperands || TracedWidth() == 0 || !MachineCode::IsPossible()) return nullptr;

  std::vector<size_t> after_all(slots, kUnread);
  for (const uint32_t slot : results) after_all[slot] = kReadLater;
  std::vector<size_t> after_first = after_all;
  std::vector<Trace> traces;
  for (std::vector<Instruction>& pass : passes.subspan(1)) {
    std::vector<size_t> of_slot = after_all;
    pass = WithLoops(pass, LastReaders(pass, of_slot), slots, traces);
    for (size_t slot = 0; slot < of_slot.size(); ++slot)
      after_first[slot] = of_slot[slot] == kUnread ? kUnread : kReadLater;
  }
  passes[0] = WithLoops(passes[0], LastReaders(passes[0], after_first), slots, traces);
  if (traces.empty()) return nullptr;
  auto code = CodeFor(std::move(traces), streamed);
  for (Instruction& instruction : std::views::join(passes)) {
    if (instruction.op == Op::kLoop) instruction.loop = code->loop(instruction.index);
  }
  return code;
}

}  // namespace steelyard
