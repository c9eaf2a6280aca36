#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// State on its way into a checkpoint, as one or more tensors. It comes in pieces, so that a save
// needs no second copy of the state, and steps can go on between one piece and the next. Not
// thread-safe.
class Saveable {
 public:
  // Some consecutive elements of one tensor, in row-major order.
  struct Piece {
    // Its position among suffixes().
    int tensor = 0;
    // The shape of the whole tensor.
    Shape shape;
    // Where the tensor's last piece ended. At 0 the tensor starts anew, whatever came before.
    int64_t first = 0;
    // Their own shape does not matter.
    Tensor elements;
    // False if the next piece was read at the same moment, as a slot is with its variable.
    bool ends_moment = true;
  };

  virtual ~Saveable() = default;

  // For each tensor, what its key in the checkpoint adds to the name that the Saver gives.
  virtual std::vector<std::string> suffixes() const = 0;
  // Empty once every tensor is complete. The pieces of several tensors may alternate. No lock may
  // stay held between calls, since the caller waits for a disk or the network then.
  virtual Result<std::optional<Piece>> Next() = 0;
};

}  // namespace shoal
