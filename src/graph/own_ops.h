#pragma once

#include <string_view>

// Ops that TensorFlow lacks have names that start with an underscore.

namespace shoal {

// A chief runs this in a graph of its own, so it is in no graph that a program exports.
inline constexpr std::string_view kClaimOp = "_ClaimVariables";

// Whether the op is one that no client may use.
inline bool IsPlannersOp(std::string_view op) { return op.starts_with('_') && op != kClaimOp; }

}  // namespace shoal
