#pragma once

#include "kernel/kernel.h"

namespace shoal {

// Whether the waiting kernel is about to be cancelled, so that whatever it were given now would be
// lost. Ask only before its Finish; a lock may be held.
bool IsAbandoned(const Resumption& waiting);

}  // namespace shoal
