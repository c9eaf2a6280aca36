#pragma once

#include <span>
#include <vector>

#include "kernel/composite_kernel.h"
#include "ops/fusion/row_rules.h"

namespace shoal {

// Some members of a composite node that run together over a block of rows at a time, so that what
// one makes is still in the core's cache for the next. A block is the same share of every value,
// whatever its shape.
class RowPass {
 public:
  using Member = CompositeKernel::Member;

  // `values` are the node's. While the pass is put together, each that it will make is a stand-in
  // that has only its shape.
  explicit RowPass(std::span<Token> values) : values_(values), is_pending_(values.size()) {}

  bool IsPending(int value) const { return is_pending_[value]; }

  // False, with nothing changed, if the member cannot be cut, or has nothing to gain. Each of its
  // operands must have a value or be pending.
  bool Add(const Member& member, RowRule rule);

  // Makes the pending values that `is_needed` marks, and drops the others.
  Status Run(const std::vector<bool>& is_needed);

 private:
  struct Step {
    const Member* member;
    RowRule rule;
    RowCut cut;
    // The values that no later step reads.
    std::vector<int> last_reads;
  };

  bool Pays(const std::vector<bool>& is_needed) const;
  void FindLastReads();
  // False if a member fails. Blocks are counted in units.
  bool RunBlock(int64_t begin, int64_t end, std::span<Token> blocks,
                std::span<Tensor> wholes) const;
  bool RunInBlocks(const std::vector<bool>& is_needed);

  std::span<Token> values_;
  std::vector<bool> is_pending_;
  std::vector<Step> steps_;
  // Into how many equal shares every value's first axis can be cut; 0 before the first step.
  int64_t units_ = 0;
  int64_t largest_bytes_ = 0;
};

}  // namespace shoal
