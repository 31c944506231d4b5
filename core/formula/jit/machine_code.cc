#include "core/formula/jit/machine_code.h"

#ifdef __x86_64__

#include <xbyak/xbyak.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "core/base/numbers.h"
#include "core/formula/jit/register_allocator.h"

namespace steelyard {
namespace {

using Kind = Step::Kind;
using Table = std::array<int, kTableSize>;
using Value = RegisterAllocator::Value;
using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Ymm;
// NOLINTNEXTLINE(google-build-using-namespace): the names of the registers.
using namespace Xbyak::util;

// What the general registers hold. The first two are the arguments.
constexpr Xbyak::Reg64 kState = rdi;
constexpr Xbyak::Reg64 kRowsLeft = rsi;
constexpr Xbyak::Reg64 kBytesDone = rdx;
constexpr Xbyak::Reg64 kSlots = rcx;
constexpr Xbyak::Reg64 kScalars = r8;
constexpr Xbyak::Reg64 kSeries = r9;
constexpr Xbyak::Reg64 kOfSlot = r10;
// Written ahead of the code: the tables that are constant, then the constants.
constexpr Xbyak::Reg64 kData = r11;

constexpr int kCacheLine = 64;

// Eight copies of each step keep the multipliers busy. AVX2 has registers for only four.
constexpr int kWideCopies = 8, kNarrowCopies = 4;
// In bytes. Each column is fetched far enough ahead to hide the wait, and all together take a
// fraction of the L1 cache.
constexpr size_t kLeastAhead = 1024, kMostAhead = 4096, kPrefetched = 12288;
constexpr uint8_t kWordBits = 32, kHighWords = 0b1010'1010;
constexpr uint8_t kIsOrdered = 7;
constexpr uint8_t kRoundDownQuietly = 9;
constexpr uint8_t kAroundOneOrNaN = 11;

// Writes one function. Its frame holds vectors: the tables, the totals, and then what is spilled.
class LoopWriter : RegisterAllocator::Mover {
 public:
  LoopWriter(Xbyak::CodeGenerator& code, const Trace& trace, int width, size_t streamed)
      : x_(code), trace_(trace), width_(width), streamed_(streamed), spare_(Vector(4 * width - 1)) {
    frame_ = first_spill_ = 2 * static_cast<int>(trace.tables().size());
    for (const Step& step : trace.steps()) {
      if (step.kind == Kind::kTotal && totals_.try_emplace(step.index, frame_).second)
        first_spill_ = ++frame_;
    }
  }

  // Returns where the function starts. That is last, since only then is the frame's size known.
  size_t Write() {
    x_.align(kCacheLine);
    x_.L(data_);
    for (const Table& table : trace_.tables()) {
      for (const int entry : table) {
        const uint32_t index = trace_.steps()[entry].index;
        x_.dq(IsInData(table) ? trace_.constants()[index] : 0);
      }
    }
    for (const uint64_t constant : trace_.constants()) x_.dq(constant);
    Label loops;
    x_.L(loops);
    WriteLoop(wide() ? kWideCopies : kNarrowCopies);
    WriteLoop(1);
    WriteExit();
    const size_t start = x_.getSize();
    WriteEntry();
    x_.jmp(loops);
    return start;
  }

 private:
  bool wide() const { return width_ == 8; }
  int vector_bytes() const { return width_ * static_cast<int>(sizeof(double)); }
  Ymm Vector(int number) const { return wide() ? Xbyak::Zmm(number) : Ymm(number); }
  Address InFrame(size_t place) const { return x_.ptr[rsp + place * vector_bytes()]; }

  // If not, it is gathered into the frame.
  bool IsInData(const Table& table) const {
    return wide() && std::ranges::all_of(table, [&](int entry) {
             return trace_.steps()[entry].kind == Kind::kConstant;
           });
  }

  bool IsNaN(const Step& step) const {
    return step.kind == Kind::kConstant &&
           std::isnan(std::bit_cast<double>(trace_.constants()[step.index]));
  }

  Address OfUniform(const Step& step) const {
    const size_t bytes = step.index * sizeof(double);
    const size_t of_tables = trace_.tables().size() * kTableSize * sizeof(double);
    if (step.kind == Kind::kConstant) return x_.ptr[kData + (of_tables + bytes)];
    return x_.ptr[step.kind == Kind::kScalar ? kScalars + bytes : kSeries + step.index];
  }

  Address InSlot(uint32_t slot, int copy, size_t ahead = 0) {
    if (std::exchange(addressed_slot_, slot) != slot)
      x_.mov(kOfSlot, x_.ptr[kSlots + slot * sizeof(double*)]);
    return x_.ptr[kOfSlot + kBytesDone + (static_cast<size_t>(copy) * vector_bytes() + ahead)];
  }

  void Load(int to, Value value) override {
    const Step& step = trace_.steps()[value.step];
    if (step.kind == Kind::kTableHalf) {
      const bool constant = IsInData(trace_.tables()[step.index / 2]);
      x_.vmovapd(Vector(to),
                 x_.ptr[(constant ? kData : rsp) + size_t{step.index} * vector_bytes()]);
    } else if (step.is_uniform()) {
      x_.vbroadcastsd(Vector(to), OfUniform(step));
    } else {
      x_.vmovupd(Vector(to), InSlot(step.index, value.copy));
    }
  }
  void Spill(int from, int place) override {
    frame_ = std::max(frame_, first_spill_ + place + 1);
    x_.vmovapd(InFrame(first_spill_ + place), Vector(from));
  }
  void Restore(int to, int place) override {
    x_.vmovapd(Vector(to), InFrame(first_spill_ + place));
  }

  // AVX2 chooses among eight values of 32 bits, so there one half holds the entries' low words, and
  // the other their high words.
  void GatherTable(size_t number) {
    const Xbyak::RegExp start = rsp + 2 * number * vector_bytes();
    for (size_t i = 0; i < 2 * static_cast<size_t>(width_); ++i) {
      x_.mov(rax, OfUniform(trace_.steps()[trace_.tables()[number][i]]));
      if (wide()) {
        x_.mov(x_.ptr[start + i * sizeof(double)], rax);
        continue;
      }
      x_.mov(x_.ptr[start + i * sizeof(uint32_t)], eax);
      x_.shr(rax, kWordBits);
      x_.mov(x_.ptr[start + (vector_bytes() + i * sizeof(uint32_t))], eax);
    }
  }

  void Pick(const Ymm& position, const Ymm& first_half, const Ymm& second_half) {
    if (wide()) return x_.vpermi2pd(position, first_half, second_half);
    x_.vpermd(spare_, position, second_half);
    x_.vpermd(position, position, first_half);
    x_.vpsllq(spare_, spare_, kWordBits);
    x_.vpblendd(position, position, spare_, kHighWords);
  }

  void WriteEntry() {
    x_.push(rbp);
    x_.mov(rbp, rsp);
    x_.sub(rsp, frame_ * vector_bytes());
    x_.and_(rsp, -kCacheLine);
    x_.mov(kData, data_);
    x_.mov(kSlots, x_.ptr[kState + offsetof(TileState, rows)]);
    x_.mov(kScalars, x_.ptr[kState + offsetof(TileState, scalars)]);
    x_.mov(kSeries, x_.ptr[kState + offsetof(TileState, series)]);
    for (size_t number = 0; number < trace_.tables().size(); ++number) {
      if (!IsInData(trace_.tables()[number])) GatherTable(number);
    }
    x_.vxorpd(xmm0, xmm0, xmm0);
    for (const auto& [total, place] : totals_) x_.vmovapd(InFrame(place), Vector(0));
    x_.xor_(kBytesDone, kBytesDone);
  }

  void WriteExit() {
    x_.mov(rax, x_.ptr[kState + offsetof(TileState, totals)]);
    for (const auto& [total, place] : totals_) {
      x_.vmovapd(Vector(0), InFrame(place));
      if (wide()) {
        x_.vextractf64x4(ymm1, zmm0, 1);
        x_.vaddpd(ymm0, ymm0, ymm1);
      }
      x_.vextractf128(xmm1, ymm0, 1);
      x_.vaddpd(xmm0, xmm0, xmm1);
      x_.vhaddpd(xmm0, xmm0, xmm0);
      x_.vaddsd(xmm0, xmm0, x_.ptr[rax + total * sizeof(double)]);
      x_.vmovsd(x_.ptr[rax + total * sizeof(double)], xmm0);
    }
    x_.vzeroupper();
    x_.leave();
    x_.ret();
  }

  // Goes on while `copies` vectors of rows are left.
  void WriteLoop(int copies) {
    Label top;
    Label test;
    x_.jmp(test);
    x_.align(kCacheLine);
    x_.L(top);
    addressed_slot_.reset();
    RegisterAllocator registers(trace_.steps(), copies, spare_.getIdx(), *this);
    for (int number = 0; number < std::ssize(trace_.steps()); ++number) {
      if (registers.IsNeeded(number)) WriteStep(number, copies, registers);
    }
    x_.add(kBytesDone, copies * vector_bytes());
    x_.sub(kRowsLeft, copies * width_);
    x_.L(test);
    x_.cmp(kRowsLeft, copies * width_);
    x_.jae(top);
  }

  void WriteStep(int number, int copies, RegisterAllocator& registers) {
    const Step& step = trace_.steps()[number];
    if (step.kind == Kind::kRows && step.index < streamed_ && copies > 1) {
      const size_t ahead =
          RoundUp(std::clamp(kPrefetched / streamed_, kLeastAhead, kMostAhead), kCacheLine);
      for (int copy = 0; copy < copies; copy += kCacheLine / vector_bytes())
        x_.prefetcht0(InSlot(step.index, copy, ahead));
    }
    if (step.is_in_memory()) return;
    if (step.kind == Kind::kPolynomial) return WritePolynomial(number, copies, registers);
    if (step.kind == Kind::kTotal) return WriteTotal(number, copies, registers);
    for (int copy = 0; copy < copies; ++copy) {
      Inputs inputs;
      for (int i = 0; i < std::ssize(inputs) && step.inputs[i] != Step::kNone; ++i)
        inputs[i] = Vector(registers.Read({number, copy}, i));
      if (step.kind == Kind::kStore) {
        x_.vmovupd(InSlot(step.index, copy), inputs[0]);
      } else if (!WriteInPlace({number, copy}, inputs, registers)) {
        registers.Unpin();
        WriteArithmetic(step, Vector(registers.Define({number, copy})), inputs);
      }
      registers.Unpin();
    }
  }

  using Inputs = std::array<Ymm, 4>;

  void WriteArithmetic(const Step& step, const Ymm& y, const Inputs& inputs) {
    const auto& [a, b, c, d] = inputs;
    // clang-format off
    switch (step.kind) {
      case Kind::kAdd: return x_.vaddpd(y, a, b);
      case Kind::kSubtract: return x_.vsubpd(y, a, b);
      case Kind::kMultiply: return x_.vmulpd(y, a, b);
      case Kind::kDivide: return x_.vdivpd(y, a, b);
      case Kind::kLesser: return x_.vminpd(y, a, b);
      case Kind::kGreater: return x_.vmaxpd(y, a, b);
      case Kind::kAnd: return x_.vandpd(y, a, b);
      case Kind::kOr: return x_.vorpd(y, a, b);
      case Kind::kXor: return x_.vxorpd(y, a, b);
      case Kind::kAddBits: return x_.vpaddq(y, a, b);
      case Kind::kShiftUp: return x_.vpsllq(y, a, 52);
      case Kind::kShiftDown: return x_.vpsrlq(y, a, 52);
      case Kind::kSqrt: return x_.vsqrtpd(y, a);
      case Kind::kScale: return x_.vscalefpd(y, a, b);
      case Kind::kExponent: return x_.vgetexppd(y, a);
      case Kind::kMantissa: return x_.vgetmantpd(y, a, kAroundOneOrNaN);
      case Kind::kFloor:
        return wide() ? x_.vrndscalepd(y, a, kRoundDownQuietly) : x_.vroundpd(y, a, kRoundDownQuietly);
      case Kind::kSelect:
        if (!wide() && IsNaN(trace_.steps()[step.inputs[3]])) {
          // A mask of ones is itself a NaN, and a blend would hold up the multipliers.
          Compare(a, b, step.index ^ kNegation);
          return x_.vorpd(y, c, spare_);
        }
        Compare(a, b, step.index);
        return wide() ? x_.vblendmpd(y | k1, d, c) : x_.vblendvpd(y, d, c, spare_);
      default:
        Compare(a, b, step.index);
        return wide() ? x_.vmovapd(y | k1 | T_z, c) : x_.vandpd(y, c, spare_);
    }
    // clang-format on
  }

  void Compare(const Ymm& a, const Ymm& b, uint8_t how) {
    return wide() ? x_.vcmppd(k1, a, b, how) : x_.vcmppd(spare_, a, b, how);
  }

  void AddNumberTo(const Ymm& sum, const Ymm& addend) {
    Compare(addend, addend, kIsOrdered);
    if (wide()) return x_.vaddpd(sum | k1, sum, addend);
    x_.vandpd(spare_, spare_, addend);
    x_.vaddpd(sum, sum, spare_);
  }

  // For the instructions that overwrite an input. False for the rest.
  bool WriteInPlace(Value result, Inputs inputs, RegisterAllocator& registers) {
    const auto spent = [&](const Ymm& input) { return registers.IsSpent(input.getIdx()); };
    const auto overwrite = [&](const Ymm& input) {
      if (spent(input)) {
        registers.Replace(input.getIdx(), result);
        return input;
      }
      const Ymm copy = Vector(registers.Define(result));
      x_.vmovapd(copy, input);
      return copy;
    };
    auto& [a, b, c, unused] = inputs;
    switch (const Kind kind = trace_.steps()[result.step].kind) {
      case Kind::kMulAdd:
      case Kind::kNegMulAdd:
        if (spent(b)) std::swap(a, b);
        if (spent(a)) {
          kind == Kind::kMulAdd ? x_.vfmadd213pd(overwrite(a), b, c)
                                : x_.vfnmadd213pd(overwrite(a), b, c);
        } else {
          kind == Kind::kMulAdd ? x_.vfmadd231pd(overwrite(c), a, b)
                                : x_.vfnmadd231pd(overwrite(c), a, b);
        }
        return true;
      case Kind::kAddNumber:
        AddNumberTo(overwrite(a), b);
        return true;
      case Kind::kPick:
        Pick(overwrite(a), b, c);
        return true;
      default:
        return false;
    }
  }

  void WriteTotal(int number, int copies, RegisterAllocator& registers) {
    const Step& step = trace_.steps()[number];
    const Ymm sum = Vector(registers.Define({number, 0}));
    x_.vmovapd(sum, InFrame(totals_[step.index]));
    for (int copy = 0; copy < copies; ++copy) {
      const Ymm addend = Vector(registers.Read({number, copy}, 0));
      if (step.inputs[1] != Step::kNone) {
        x_.vfmadd231pd(sum, addend, Vector(registers.Read({number, copy}, 1)));
      } else {
        x_.vaddpd(sum, sum, addend);
      }
    }
    x_.vmovapd(InFrame(totals_[step.index]), sum);
    registers.Unpin();
  }

  // Horner's rule, as a loop: the polynomial's length changes from point to point.
  void WritePolynomial(int number, int copies, RegisterAllocator& registers) {
    const Step& step = trace_.steps()[number];
    std::vector<std::pair<Ymm, Ymm>> xs_and_sums;
    for (int copy = 0; copy < copies; ++copy) {
      const int x = registers.Read({number, copy}, 0);
      xs_and_sums.emplace_back(Vector(x), Vector(registers.Define({number, copy})));
    }
    registers.Unpin();
    const auto fetch_coefficient = [&] {
      x_.dec(rax);
      x_.vbroadcastsd(spare_, x_.ptr[kSeries + rax * sizeof(double) +
                                     (step.index + offsetof(Series::Powers, coefficients))]);
    };
    Label absent;
    Label next;
    Label done;
    x_.mov(rax, x_.ptr[kSeries + (step.index + offsetof(Series::Powers, length))]);
    x_.test(rax, rax);
    x_.jz(absent);
    fetch_coefficient();
    for (const auto& [x, sum] : xs_and_sums) x_.vmovapd(sum, spare_);
    x_.L(next);
    fetch_coefficient();
    for (const auto& [x, sum] : xs_and_sums) x_.vfmadd213pd(sum, x, spare_);
    x_.jnz(next);
    x_.jmp(done);
    x_.L(absent);
    for (int copy = 0; copy < copies; ++copy)
      Load(xs_and_sums[copy].second.getIdx(), {step.inputs[1], copy});
    x_.L(done);
    addressed_slot_.reset();
  }

  Xbyak::CodeGenerator& x_;
  const Trace& trace_;
  const int width_;
  const size_t streamed_;
  // The last register, which holds no value from one step to the next.
  const Ymm spare_;
  Label data_;
  // The place in the frame of each total.
  std::map<uint32_t, int> totals_;
  int first_spill_ = 0;
  int frame_ = 0;
  // The slot whose address is in kOfSlot.
  std::optional<uint32_t> addressed_slot_;
};

}  // namespace

// Writable at first, and then executable: never both.
class MachineCode::Memory : public Xbyak::CodeGenerator {
 public:
  Memory() : CodeGenerator(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow) {
    setDefaultJmpNEAR(true);
  }
};

bool MachineCode::IsPossible() {
  static const bool allowed = Memory().setProtectModeRE(/*throwException=*/false);
  return allowed;
}

MachineCode::MachineCode(std::span<const Trace> traces, size_t width, size_t streamed)
    : memory_(std::make_unique<Memory>()) {
  std::vector<size_t> starts;
  for (const Trace& trace : traces)
    starts.push_back(LoopWriter(*memory_, trace, static_cast<int>(width), streamed).Write());
  memory_->readyRE();
  for (const size_t start : starts)
    loops_.push_back(reinterpret_cast<Loop>(memory_->getCode<uint8_t*>() + start));
}

size_t MachineCode::bytes() const { return memory_->getSize(); }

}  // namespace steelyard

#else

namespace steelyard {

class MachineCode::Memory {};

bool MachineCode::IsPossible() { return false; }
MachineCode::MachineCode(std::span<const Trace>, size_t, size_t) {}
size_t MachineCode::bytes() const { return 0; }

}  // namespace steelyard

#endif

steelyard::MachineCode::~MachineCode() = default;
