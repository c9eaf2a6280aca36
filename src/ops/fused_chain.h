#pragma once

#include <memory>
#include <vector>

#include "exec/bound_kernel.h"
#include "ops/fused_op.h"
#include "simd/elementwise.h"

namespace shoal {

// Each member has at most three operands, of which one is another member's, but for the first.
inline constexpr int kMaxFusedInputs = 2 * kMaxFusedMembers + 1;

// A set of a group's values, one bit each.
using ValueSet = uint64_t;
constexpr ValueSet ValueBit(int value) { return ValueSet{1} << value; }

// One member of a group, checked and ready to run.
struct ChainLink {
  FusedRole role;
  // The node's own kernel, for whatever the tiles do not handle.
  std::shared_ptr<const BoundKernel> kernel;
  std::vector<int> operands;
  // For kMap and kUpdate.
  simd::Loop loop = nullptr;
  // All its operands, and those among them that must have one shape.
  ValueSet reads = 0;
  ValueSet alike = 0;
};

// The kernel of a fused node. When every value is a scalar or has one common shape, it passes over
// memory once, a tile at a time, with the very loops that the members would run. Otherwise, and
// whenever something is wrong, the members' own kernels run in turn.
std::unique_ptr<Kernel> MakeChainKernel(const Signature& types, std::vector<ChainLink> links);

}  // namespace shoal
