#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/edge_attrs.h"
#include "kernel/kernel.h"

namespace shoal {

// One iteration's use of a keyed edge.
struct KeyedUse {
  struct Loop {
    std::string_view frame_name;
    int64_t iteration = 0;
  };

  // What a parcel in answer must name.
  uint32_t port = 0;
  uint64_t iteration = 0;
  // The loops around it, outermost first.
  std::vector<Loop> loops;
};

// Carries one step's keyed edges. The step's driver calls it; answers are delivered as parcels.
class KeyedEdges {
 public:
  virtual ~KeyedEdges() = default;

  // Keeps `value` until it is asked for; a variable is read only then. If this returns true, the
  // Send waits for a kRequest parcel, which says that the value has been taken.
  virtual bool Offer(const KeyedUse& use, Token value) = 0;
  // Asks for the value. A failure aborts the step.
  virtual void Request(const KeyedUse& use) = 0;
  // The step has ended on this task.
  virtual void End(const Status& status) = 0;
};

}  // namespace shoal
