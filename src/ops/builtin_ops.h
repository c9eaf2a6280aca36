#pragma once

#include "kernel/op_registry.h"

namespace shoal {

// Every op that Shoal has.
const OpRegistry& BuiltinOps();

}  // namespace shoal
