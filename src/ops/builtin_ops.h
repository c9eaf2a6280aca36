#pragma once

#include "kernel/op_registry.h"

namespace shoal {

// Every op that Shoal has.
const OpRegistry& BuiltinOps();
// Adds them to a registry that is to have others too.
void DefineBuiltinOps(OpRegistry& ops);

}  // namespace shoal
