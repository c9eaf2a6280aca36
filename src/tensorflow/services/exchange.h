#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "exec/step.h"
#include "state/variable.h"

namespace shoal::interop {

// Where a task keeps the values of keyed edges until they are asked for, by step and key. Either
// side may come first, and each value is given once. Thread-safe; callbacks run with no lock held,
// and may run before the call that passed them returns.
class Exchange {
 public:
  // With neither a tensor nor a variable, it is dead.
  struct Offer {
    Tensor tensor;
    // Read when it is taken.
    std::shared_ptr<VariableCell> variable;
    DType dtype = DType::kInvalid;
    std::function<void()> on_taken;
  };
  // A tensor that holds nothing is dead.
  using OnValue = std::function<void(Result<Tensor>)>;
  using Ticket = uint64_t;

  // `step` is running here for `owner`: End aborts it.
  void Begin(int64_t step_id, const void* owner, const std::shared_ptr<Step>& step);
  void Put(int64_t step_id, std::string key, Offer offer);
  // Gives a ticket if `on_value` has to wait.
  std::optional<Ticket> Take(int64_t step_id, const std::string& key, OnValue on_value);
  // The taker waits no longer, and is not called.
  void Withdraw(int64_t step_id, const std::string& key, Ticket ticket);

  // Drops all that the step has here. Its takers fail with `cause`, as do those that come late.
  void End(int64_t step_id, const Status& cause);
  void EndAllOf(const void* owner, const Status& cause);

 private:
  struct Taker {
    Ticket ticket = 0;
    OnValue on_value;
  };
  struct Slot {
    std::optional<Offer> offer;
    std::vector<Taker> takers;
  };
  struct StepSlots {
    absl::flat_hash_map<std::string, Slot> slots;
    const void* owner = nullptr;
    std::vector<std::weak_ptr<Step>> steps;
  };
  struct State {
    absl::flat_hash_map<int64_t, StepSlots> open;
    // The latest steps that have ended.
    absl::flat_hash_map<int64_t, Status> ended;
    std::deque<int64_t> ended_order;
    Ticket next_ticket = 0;
  };

  Guarded<State> state_;
};

}  // namespace shoal::interop
