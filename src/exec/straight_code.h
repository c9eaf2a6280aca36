#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernel/kernel.h"

namespace shoal {

class BoundKernel;
struct Program;

// A token that waits for an iteration, and the Enter or NextIteration that made it.
struct HeldToken {
  uint32_t producer;
  Token token;
};

// A function, or a loop's iteration, without state, branches, inner loops or edges to other tasks,
// as a list of kernel calls. It skips the bookkeeping of tokens, which costs several times more
// than a small kernel.
//
// Such code has no effect but its results, so it can be given up at any point and done again. That
// leaves all that is unusual to the executor: slow nodes, errors and a loop's last iteration.
class StraightCode {
 public:
  // Both give null if the code is not of this kind. `nodes` are those of one frame, inputs first.
  static std::unique_ptr<StraightCode> CompileFunction(const Program& program);
  static std::unique_ptr<StraightCode> CompileLoop(const Program& program,
                                                   std::span<const int> nodes);

  // Runs a function. Empty if the executor must.
  std::optional<std::vector<Tensor>> Call(std::span<const Tensor> arguments) const;

  struct Progress {
    int64_t iterations = 0;
    int64_t actions = 0;
    // Whether it stopped at an iteration that the executor must run.
    bool gave_up = false;
  };
  // Runs whole iterations until they have taken `budget` actions, and replaces `carried` by what
  // the iteration after them gets.
  Progress Run(std::span<const HeldToken> constants, std::span<HeldToken> carried,
               int64_t budget) const;

 private:
  class Compiler;

  // Each value has a slot.
  struct Operand {
    uint32_t slot = 0;
    // Made in this iteration and not needed again, so a kernel may write to it.
    bool is_last_use = false;
  };
  // A kernel's call or, with no kernel, a check that the one input is the scalar true.
  struct Action {
    const BoundKernel* kernel = nullptr;
    std::vector<Operand> inputs;
    uint32_t first_output = 0;
    uint32_t num_outputs = 0;
  };

  // `scratch` has room for any action's inputs, and for the results.
  bool RunOnce(std::span<Token> slots, std::span<Token> scratch) const;

  std::vector<Action> actions_;
  // By Enter or NextIteration.
  std::unordered_map<uint32_t, uint32_t> slot_of_held_;
  std::vector<std::pair<uint32_t, const Tensor*>> literals_;
  // The first slots hold the arguments or the loop's variables, and after a run these values.
  std::vector<Operand> results_;
  uint32_t num_slots_ = 0;
  size_t num_scratch_ = 0;
};

}  // namespace shoal
