#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "exec/keyed_edges.h"
#include "exec/program.h"

namespace shoal {

struct LoopRun;

// The tokens of one iteration of one run of a loop, or those of the root frame.
struct Iteration {
  std::vector<Token> tokens;
  std::vector<Counter> counters;
  // Null for the root.
  LoopRun* loop = nullptr;
  int64_t index = 0;
  // Names this iteration, alike on every task; 0 for the root.
  uint64_t key = 0;
  // The nodes that are ready or running, and the inner loops that have not ended.
  int64_t outstanding = 0;
  std::vector<LoopRun*> inner_loops;
};

// A node of one iteration whose inputs have all arrived.
struct Activation {
  Iteration* iteration = nullptr;
  uint32_t instruction = 0;
  bool is_dead = false;
};

// Moves one step's tokens along a program's wires and through its loops, and says which nodes are
// ready. It runs no node itself, but it lets a StraightCode run ahead. Not thread-safe. It can be
// used for one step after another, and then reuses its memory.
class TokenFlow {
 public:
  explicit TokenFlow(const Program& program);
  ~TokenFlow();

  // Makes the program's sources ready. With `shows_every_node`, no loop runs ahead.
  void Begin(bool shows_every_node);
  // Whether every node and loop that began has ended, so that Begin may be called again.
  bool IsSettled() const { return root_.outstanding == 0; }
  // Not OK once a malformed loop has shown itself.
  const Status& status() const { return status_; }

  bool HasReady() const { return next_ready_ != end_ready_; }
  size_t num_ready() const { return end_ready_ - next_ready_; }
  // In order of arrival.
  Activation TakeReady() {
    const Ready& ready = ready_[next_ready_++ & (ready_.size() - 1)];
    return {ready.iteration, static_cast<uint32_t>(ready.node), (ready.node >> 32) != 0};
  }

  // A straight loop pauses between two iterations, until it is run ahead for about `budget` nodes
  // and its next iteration is started. Returns how many nodes that took.
  bool HasPausedLoops() const { return !paused_.empty(); }
  int64_t RunPausedLoops(int64_t budget);

  Token* InputsOf(Activation node) const {
    return node.iteration->tokens.data() + program_.instructions[node.instruction].first_token;
  }
  // Which of a ready Merge's inputs is live.
  int LiveInputOf(Activation merge) const;
  // For a Send or a Recv.
  KeyedUse KeyedUseOf(Activation end) const;

  // Ends a node's run and drops its inputs. `outputs`, which must be empty for a dead node, are
  // consumed; they may be the node's own inputs.
  void Complete(Activation node, Token* outputs);

 private:
  // An Activation in whole words: loading what was just stored in narrower pieces stalls the CPU.
  struct Ready {
    Iteration* iteration;
    uint64_t node;
  };

  void GrowReady();
  void PushReady(Iteration& iteration, uint32_t instruction, bool is_dead);
  void Spread(uint32_t producer, Token* outputs, bool is_dead, Iteration& to);
  void ArriveAtMerge(const Wire& wire, Token* output, Iteration& to);

  void Enter(Activation node, Token& token);
  void Exit(Activation node, Token& token);
  void Advance(Activation node, Token& token);
  LoopRun& LoopEnteredFrom(Iteration& outer, uint32_t frame);
  void StartIteration(LoopRun& loop);
  void RetireIterations(LoopRun& loop);
  void EndLoop(LoopRun& loop);
  void Fail(uint32_t instruction, std::string_view what);

  const Program& program_;
  Iteration root_;
  Status status_;
  bool shows_every_node_ = false;
  std::vector<LoopRun*> paused_;

  // A ring whose size is a power of two.
  std::vector<Ready> ready_;
  size_t next_ready_ = 0;
  size_t end_ready_ = 0;

  std::deque<Iteration> iterations_;
  std::vector<std::unique_ptr<LoopRun>> loops_;
  // By frame.
  std::vector<std::vector<Iteration*>> spare_iterations_;
  std::vector<LoopRun*> spare_loops_;
};

}  // namespace shoal
