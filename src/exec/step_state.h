#pragma once

#include <functional>
#include <vector>

#include "exec/rendezvous.h"
#include "exec/step.h"

// What the files that implement Step share.
namespace shoal {

// A node that runs together with others, and how that went.
struct Step::WaveMember {
  Activation node;
  size_t first_output = 0;
  Status status;
  std::shared_ptr<Suspension> suspension;
  TraceStart start;
  int64_t nanos = 0;
};

// A step's working memory. After a step that succeeded it is empty, and serves the next.
struct StepMemory {
  explicit StepMemory(const Program& program)
      : flow(program),
        rendezvous(program),
        outputs(program.max_outputs),
        fetches(program.fetches.size()),
        nanos(program.instructions.size()) {}

  TokenFlow flow;
  Rendezvous rendezvous;
  // Of the node that the driver is running.
  std::vector<Token> outputs;
  std::vector<Token> fetches;
  // Ready, but too slow to run while driving.
  std::vector<Activation> slow;
  // Ready, and waiting until no cheaper node is.
  std::vector<Step::WaveMember> wave;
  std::vector<Token> wave_outputs;
  // How long each node last took in a wave.
  std::vector<int32_t> nanos;
};

// A kernel that waits. It is over when Compute has returned and Finish was called, in either order.
class Step::Suspension final : public Resumption, public std::enable_shared_from_this<Suspension> {
 public:
  Suspension(std::shared_ptr<Step> step, Activation node, std::function<void()> cancel)
      : node(node), cancel(std::move(cancel)), step_(std::move(step)) {}

  void Finish(Result<std::vector<Tensor>> result) override;
  bool is_abandoned() const override { return step_->abandons_waits_.load(); }

  const Activation node;
  // Written by Finish, before the driver hears of it.
  Status status;
  std::vector<Tensor> outputs;
  // The driver's.
  std::function<void()> cancel;
  TraceStart start;
  bool has_returned = false;
  bool has_resumed = false;

 private:
  std::shared_ptr<Step> step_;
};

Status ReadVariableToken(Token& token, DType dtype);

// Replaces a variable by its present value.
inline Status ReadToken(Token& token, DType dtype) {
  return token.variable == nullptr ? OkStatus() : ReadVariableToken(token, dtype);
}

}  // namespace shoal
