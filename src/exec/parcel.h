#pragma once

#include <cstdint>
#include <memory>

#include "shoal/tensor.h"

namespace shoal {

// What one end of an edge between tasks says to the other, about one iteration.
struct Parcel {
  enum class Kind : uint8_t {
    // From a Send. kLive and kDead carry no tensor; kOffer says that the value must be asked for.
    kPushed,
    kPulled,
    kLive,
    kDead,
    kOffer,
    // From a Recv that waits.
    kRequest,
  };

  bool has_tensor() const { return kind == Kind::kPushed || kind == Kind::kPulled; }

  Kind kind = Kind::kLive;
  // The addressee's.
  uint32_t port = 0;
  // Iteration::key.
  uint64_t iteration = 0;
  Tensor tensor;
  // Unix time, in a traced step.
  int64_t sent_nanos = 0;
  // Dropped when the Recv takes the tensor or the step ends, which returns the sender's credit.
  std::shared_ptr<const void> credit;
};

}  // namespace shoal
