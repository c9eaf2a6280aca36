#pragma once

#include <span>

#include "tensor/variant.h"

// What the ops on lists and optionals share. All of it throws Error(kInvalidArgument).

namespace shoal {

// The one element of `tensor`, which must be a list.
const Variant& ListIn(const Tensor& tensor);
// The same for an optional.
const Variant& OptionalIn(const Tensor& tensor);

// For a tensor of any type: lists and optionals keep their form, with zeros inside.
Tensor ZerosLikeAny(const Tensor& tensor);
// The sum of two tensors of one type and shape. Lists and optionals add up item by item, and an
// item that was never set counts as zero.
Tensor AddAny(Tensor a, const Tensor& b);

}  // namespace shoal
