// Decides which value each vector register holds, while a loop's body is written from top to
// bottom.
//
// The body has several copies of each step, for as many vectors of rows, since one chain of
// dependent instructions would leave the processor waiting. When registers run out, the value whose
// next use is furthest off gives way.
#pragma once

#include <bitset>
#include <limits>
#include <vector>

#include "core/formula/jit/trace.h"

namespace steelyard {

class RegisterAllocator {
 public:
  struct Value {
    int step;
    int copy;
  };

  // Writes the instructions that move values.
  class Mover {
   public:
    virtual ~Mover() = default;
    // For a step that is in memory.
    virtual void Load(int to, Value value) = 0;
    virtual void Spill(int from, int place) = 0;
    virtual void Restore(int to, int place) = 0;
  };

  RegisterAllocator(const std::vector<Step>& steps, int copies, int registers, Mover& mover);

  // Whether a step has an effect, or leads to one.
  bool IsNeeded(int step) const { return steps_[step].is_effect() || !readers_[step].empty(); }

  // The register with one of the inputs of `reader`, pinned.
  int Read(Value reader, int input);
  // Whether nothing more reads a register's value.
  bool IsSpent(int number) const { return registers_[number].next_use == kNever; }

  // A register that is not pinned, for the result of a step. It is then pinned.
  int Define(Value result);
  // The result replaces a spent value.
  void Replace(int number, Value result);
  void Unpin() { pinned_.reset(); }

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();
  static constexpr int kNowhere = -1;

  struct Register {
    Value value = {kNowhere, 0};
    int next_use = kNever;
  };
  struct Whereabouts {
    int number = kNowhere;
    int place = kNowhere;
  };

  Whereabouts& WhereIs(Value value) { return whereabouts_[value.step * copies_ + value.copy]; }
  int NextUse(Value value, Value now) const;
  int Vacate();

  const std::vector<Step>& steps_;
  const int copies_;
  Mover& mover_;
  // For each step, in order.
  std::vector<std::vector<int>> readers_;
  std::vector<Whereabouts> whereabouts_;
  std::vector<Register> registers_;
  std::bitset<32> pinned_;
  std::vector<int> free_places_;
  int places_ = 0;
};

}  // namespace steelyard
