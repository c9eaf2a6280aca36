#pragma once

#include <memory>
#include <vector>

#include "kernel/bound_kernel.h"
#include "kernel/broadcast_walk.h"
#include "kernel/fused_node.h"
#include "kernel/map_elements.h"
#include "ops/math/elementwise_ops.h"

// The single pass over memory in which a fused group computes its result.
namespace shoal {

// Each member has at most three operands, of which one is another member's, but for the first.
inline constexpr int kMaxFusedInputs = 2 * kMaxFusedMembers + 1;
inline constexpr int kMaxFusedValues = kMaxFusedInputs + kMaxFusedMembers;

// One member of a group, checked and ready to run.
struct FusedLink {
  // `cause`, blamed on the member.
  Status Blame(const Status& cause) const;

  FusedRole role;
  // The node's own kernel, for whatever the tiles do not handle.
  std::shared_ptr<const BoundKernel> kernel;
  std::vector<int> operands;
  // For kMap and kUpdate.
  simd::Loop loop = nullptr;
  bool broadcasts = true;
  DomainCheck check_domain = nullptr;
};

// What one run's values are like. The arrays are by value, and start uninitialised.
struct ChainLayout {
  enum class Form : uint8_t {
    kScalar,
    // It has the result's shape, but one element stands for all.
    kUniform,
    // In memory, with as many elements as the result.
    kWhole,
    // In memory, with a smaller shape that broadcasts to the result's.
    kStretched,
    // Computed a tile at a time.
    kTiled,
  };

  bool Varies(int value) const { return forms[value] >= Form::kWhole; }

  // The result's.
  Shape shape;
  Form forms[kMaxFusedValues];
  // The elements of each value that is not tiled.
  const void* data[kMaxFusedValues];
  // For each value that is stretched.
  const BroadcastWalk* walks[kMaxFusedValues];
};

// A group's members, and where each keeps its tile. Immutable.
class TiledChain {
 public:
  TiledChain(const Signature& types, std::vector<FusedLink> links);

  const std::vector<FusedLink>& links() const { return links_; }
  int num_inputs() const { return num_inputs_; }
  // The value of the last member, and its type; for an update, the variable's.
  int result() const { return num_inputs_ + static_cast<int>(links_.size()) - 1; }
  DType dtype() const { return dtype_; }
  // The last member that reads a value, or -1.
  int last_reader(int value) const { return last_reader_[value]; }

  // Writes the result, on all cores. `out` may be the very memory of a whole value of its type.
  // Fails, with `out` partly written, if a member's check of its domain does.
  Status Run(const ChainLayout& layout, Tensor& out) const;

 private:
  struct Pass;

  void AssignTiles();
  Status RunTile(const Pass& pass, char* tiles, int64_t begin, int64_t count) const;

  std::vector<FusedLink> links_;
  int num_inputs_;
  DType dtype_ = DType::kInvalid;
  // By value: the size of an element, and its last reader.
  std::vector<size_t> sizes_;
  std::vector<int> last_reader_;
  // By member.
  std::vector<int> tile_of_;
  int num_tiles_ = 0;
  // Elements in a tile.
  int64_t tile_ = 0;
};

}  // namespace shoal
