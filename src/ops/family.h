#pragma once

namespace shoal {

class OpRegistry;

// Defines the ops of one file. Each folder lists its own in families.h, so that nothing hangs on
// static initializers or link order.
using OpFamily = void (*)(OpRegistry& ops);

}  // namespace shoal
