#pragma once

#include <span>
#include <string_view>

#include "graph/dataflow.h"

// The planner's op that stands for a group of nodes with a single result. Its values are numbered:
// first its inputs, then the results of its members.

namespace shoal {

class OpRegistry;

inline constexpr std::string_view kFusedOp = "_Fused";
inline constexpr std::string_view kFusedRefUpdateOp = "_FusedRefUpdate";
inline constexpr std::string_view kFusedHandleUpdateOp = "_FusedHandleUpdate";
inline constexpr int kMaxFusedMembers = 256;
// Weights of up to this many elements stay in the cache while blocks of rows pass through them.
inline constexpr int64_t kMaxCachedWeights = 16 << 10;

enum class FusedRole : uint8_t {
  kNone,
  // Applies a function to each element.
  kMap,
  // Fill, whose shape must come from outside the group.
  kFill,
  // Adds to or subtracts from a variable, which is the group's input 0. Only the last member.
  kUpdate,
};

// What a node could be in a group. The fused op's kernel decides that.
FusedRole FusedRoleOf(std::string_view op, const Attrs& attrs, const OpRegistry& ops);

// A member's own attrs are kept under its number: "2/T".
std::string MemberAttr(size_t member, std::string_view attr);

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
FusedNode DescribeFusedNode(std::span<const FusedMember> members, std::vector<DType> input_types,
                            const OpRegistry& ops);

}  // namespace shoal
