#pragma once

#include "base/errors.h"

// Why links close, in the same words for every kind.

namespace shoal {

inline Status ClosedHere() { return Unavailable("the connection was closed on this side"); }
inline Status ClosedByPeer() { return Unavailable("the peer closed the connection"); }
inline Status InheritedByFork() {
  return Unavailable("the connection belongs to the process that forked this one");
}

template <typename... Pieces>
Status BrokeProtocol(const Pieces&... what) {
  return Unavailable("the peer broke the protocol: ", what...);
}

}  // namespace shoal
