#pragma once

#include <cstddef>

#include "base/errors.h"

namespace shoal {

// Both ends of a session check it, so that neither spends memory on a graph that will be refused.
inline Status CheckGraphSize(size_t num_nodes) {
  constexpr size_t kMaxNodes = 10'000'000;
  if (num_nodes <= kMaxNodes) return OkStatus();
  return ResourceExhausted("a graph may have ", kMaxNodes, " nodes, not ", num_nodes);
}

}  // namespace shoal
