#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "base/guarded.h"
#include "shoal/status.h"

namespace shoal {

// Tells work that is under way, and work that has yet to start, to end early. Thread-safe.
class Cancellation {
 public:
  using Callback = std::function<void(const Status& cause)>;

  // The first cause sticks. The callbacks run here, with no lock held.
  void Cancel(const Status& cause);
  // OK until then.
  Status cause() const { return state_.Lock()->cause; }

  // If it has been cancelled already, `callback` runs at once. It may still run during Unregister.
  uint64_t Register(Callback callback);
  void Unregister(uint64_t registration);

 private:
  struct State {
    Status cause;
    std::map<uint64_t, Callback> callbacks;
    uint64_t next = 1;
  };
  Guarded<State> state_;
};

}  // namespace shoal
