#pragma once

#include <map>
#include <memory>
#include <span>

#include "base/guarded.h"
#include "base/step_arena.h"

namespace shoal {

// Lays out the large tensors of a program's steps, so that those which are never held together
// share memory, whatever their sizes. Only a run knows the shapes and the order of the nodes, so
// the layout is made from the first steps. It is made again, ever more rarely, while steps miss
// their places. A tensor that has once outlived its step gets none. Thread-safe.
class MemoryPlan {
 public:
  std::shared_ptr<StepArena> BeginStep() const;
  // Closes the arena. It throws nothing.
  void EndStep(StepArena& arena, bool has_succeeded);

 private:
  // Over all the steps that missed a place.
  struct Need {
    size_t bytes = 0;
    int64_t begin = INT64_MAX;
    int64_t end = 0;
  };
  using Needs = std::map<ArenaLayout::Site, Need>;
  struct State {
    Needs needs;
    std::shared_ptr<const ArenaLayout> layout = std::make_shared<ArenaLayout>();
    int64_t steps = 0;
    int64_t next_layout_step = 2;
    bool is_stale = false;
    // How many steps in a row have used little of the layout.
    int64_t slack_steps = 0;
  };

  static void Learn(State& state, std::span<const StepArena::Use> uses);
  static ArenaLayout LayOut(const Needs& needs);

  Guarded<State> state_;
};

}  // namespace shoal
