#pragma once

#include <optional>

#include "shoal/tensor.h"

namespace shoal {

// A string tensor as two uint8 vectors, which a link moves in bulk as it does numbers.
struct PackedStrings {
  // Shares what it can with `strings`. Throws Error(kResourceExhausted).
  static PackedStrings Pack(const Tensor& strings);

  // The strings, of which the long ones view `outside`, so that must not be borrowed. Empty if the
  // two do not make a tensor of that shape. `elements` may be hostile, and may change meanwhile.
  // Throws Error(kResourceExhausted).
  std::optional<Tensor> Unpack(Shape shape) const;

  // The bits of each TensorString, with zero for any address.
  Tensor elements;
  // The long strings, end to end.
  Tensor outside;
};

}  // namespace shoal
