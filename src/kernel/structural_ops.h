#pragma once

namespace shoal {

class OpRegistry;

// The ops that have no kernel, because the executor runs them itself.
void DefineStructuralOps(OpRegistry& ops);

}  // namespace shoal
