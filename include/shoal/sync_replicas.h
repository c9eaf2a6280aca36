#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "shoal/optimizers.h"
#include "shoal/queue.h"

namespace shoal {

struct SyncReplicasOptions {
  // How many gradients make one update.
  int replicas_to_aggregate = 1;
  // The number of workers, by default the same. Any beyond that are backups: a gradient that
  // arrives after its round's update is dropped.
  int total_num_replicas = 0;
  // A ref variable of this worker's own, of the global step's type. By default one is made.
  Output local_step;
};

// One worker's graph for synchronous training. Gradients gather in accumulators beside their
// variables, the chief applies their mean, and a queue of tokens lets the workers go on.
//
// Once the variables have values, the chief runs start_chief() and then, on a thread of its own,
// aggregate() over and over. Every other worker runs start_worker(). All run train() for each
// batch. A worker that stops early runs leave(). When the chief closes tokens(), train() fails with
// kOutOfRange on the workers that are left.
class SyncReplicas {
 public:
  // Builds the update from the mean gradients. It must add 1 to the global step.
  using Apply = std::function<Operation(const std::vector<VariableGradient>&)>;

  SyncReplicas(Optimizer& optimizer, const std::vector<VariableGradient>& gradients,
               const Variable& global_step, const SyncReplicasOptions& options);
  SyncReplicas(const Apply& apply, const std::vector<VariableGradient>& gradients,
               const Variable& global_step, const SyncReplicasOptions& options);

  const Operation& start_worker() const { return start_worker_; }
  const Operation& start_chief() const { return start_chief_; }
  // Hands in this worker's gradients and waits for a token, whose value is the global step.
  const Output& train() const { return train_; }
  // Waits for enough gradients, applies them, and deals out tokens.
  const Operation& aggregate() const { return aggregate_; }
  // Gives this worker's token back, so that another can supply its gradient.
  const Operation& leave() const { return leave_; }
  const Queue& tokens() const { return tokens_; }
  // The handle of each variable's accumulator.
  const std::vector<Output>& accumulators() const { return accumulators_; }

  // For the chief to run once, after start_chief(). With fewer workers than gradients per update
  // they need that many spare tokens; more let fast workers run ahead. Throws
  // Error(kInvalidArgument) if `count` is too few.
  Operation AddFirstTokens(int count) const;
  // Adds `count` tokens, as for the workers that a lost chief has left waiting.
  Operation DealTokens(int count) const;

 private:
  Variable global_step_;
  int fewest_first_tokens_ = 0;
  Queue tokens_;
  std::vector<Output> accumulators_;
  Operation start_worker_;
  Operation start_chief_;
  Output train_;
  Operation aggregate_;
  Operation leave_;
};

}  // namespace shoal
