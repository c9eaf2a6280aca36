#pragma once

namespace shoal {

class OpRegistry;

// One function for each file of ops, called by name so that nothing hangs on link order.

}  // namespace shoal
