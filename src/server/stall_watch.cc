#include "server/stall_watch.h"

#include <cmath>
#include <map>

#include "base/log.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "cluster/call.h"
#include "net/timer.h"
#include "server/task_report.h"

namespace shoal {
namespace {

class StallWatch {
 public:
  void Add(std::weak_ptr<const Worker> worker, std::chrono::nanoseconds patience) {
    auto state = state_.Lock();
    state->workers.push_back(std::move(worker));
    state->patience = patience;
    if (state->workers.size() == 1) Arm(*state);
  }

 private:
  struct State {
    // The timer runs while there are any.
    std::vector<std::weak_ptr<const Worker>> workers;
    std::chrono::nanoseconds patience{0};
    int64_t last_look = 0;
  };

  void Arm(const State& state) {
    RunAfter(state.patience / 4, [this] { Look(); });
  }

  void Look() {
    const int64_t now = CoarseNanos();
    State seen;
    {
      auto state = state_.Lock();
      std::erase_if(state->workers, [](const auto& worker) { return worker.expired(); });
      seen = *state;
      state->last_look = now;
      if (!state->workers.empty()) Arm(*state);
    }
    for (const auto& weak : seen.workers) {
      if (const auto worker = weak.lock()) LogStalls(*worker, seen, now);
    }
  }

  static void LogStalls(const Worker& worker, const State& seen, int64_t now) {
    for (const StepWaits& step : StepsOf(worker)) {
      int64_t mark = seen.patience.count();
      while (mark <= seen.last_look - step.since_nanos) mark *= 4;
      const int64_t waited = now - step.since_nanos;
      if (step.causes.empty() || waited < mark) continue;
      Log(LogLevel::kInfo, "a step on ", worker.identity().peer.task, " has waited ",
          std::round(static_cast<double>(waited) / 1e8) / 10, " s for ", ListSome(step.causes));
    }
  }

  Guarded<State> state_;
};

}  // namespace

void WatchForStalls(std::weak_ptr<const Worker> worker, std::chrono::milliseconds patience) {
  auto watches = PerProcess<Guarded<std::map<std::chrono::milliseconds, StallWatch>>>().Lock();
  (*watches)[patience].Add(std::move(worker), patience);
}

}  // namespace shoal
