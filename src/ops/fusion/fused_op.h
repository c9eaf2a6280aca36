#pragma once

#include <span>
#include <string_view>

#include "graph/dataflow.h"

// The planner's op that stands for a group of nodes with a single result. Its values are numbered:
// first its inputs, then the results of its members.

namespace shoal {

inline constexpr int kMaxFusedMembers = 256;

enum class FusedRole : uint8_t {
  kNone,
  // Applies a function to each element.
  kMap,
  // Fill, whose shape must come from outside the group.
  kFill,
  // Adds to or subtracts from a variable, which is the group's input 0. Only the last member.
  kUpdate,
};

// What a node could be in a group.
FusedRole FusedRoleOf(std::string_view op, const Attrs& attrs);

struct FusedMember {
  const Node* node;
  // The value behind each of its inputs.
  std::vector<int64_t> operands;
};

struct FusedNode {
  std::string_view op;
  Attrs attrs;
};

// The op and attrs that run `members`, in that order, on inputs of these types.
FusedNode DescribeFusedNode(std::span<const FusedMember> members, std::vector<DType> input_types);

}  // namespace shoal
