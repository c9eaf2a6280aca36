#pragma once

#include <memory>
#include <utility>

#include "link/link.h"

namespace shoal {

// The two ends of a link that passes frames by pointer: the one that `first` holds, and the one
// that `second` holds.
std::pair<std::shared_ptr<Link>, std::shared_ptr<Link>> MakeInProcessLink(PeerIdentity first,
                                                                          PeerIdentity second);

}  // namespace shoal
