#pragma once

#include "tensor/variant.h"
#include "wire/messages.h"

namespace shoal {

void ToMessage(const Variant& value, wire::VariantTensorDataProto& message);
// Fails with kUnimplemented unless it is a list or an optional.
Result<Variant> FromMessage(const wire::VariantTensorDataProto& message);

}  // namespace shoal
