#pragma once

#include <span>
#include <vector>

#include "kernel/composite_kernel.h"
#include "ops/fusion/row_rules.h"

namespace shoal {

// Some members of a composite node that run together over a block of rows at a time, so that what
// one makes is still in the core's cache for the next. A block is the same share of every value,
// whatever its shape. A value that is needed whole is written in place by the member that makes it,
// and a broadcast or tile is not spelled out for members that broadcast anyway. A sum over all
// rows, such as the gradient of a bias or of weights, is added up on the way.
class RowPass {
 public:
  using Member = CompositeKernel::Member;
  struct Candidate {
    const Member* member;
    RowRule rule;
    // See TakesUnstretched.
    bool takes_unstretched;
  };

  // `values` are the node's. While the pass is put together, each that it will make is a stand-in
  // that has only its shape. Unless `batch` is 0, it is the size of the first axis of what leads to
  // the node's products. A member of that size joins even if it is small, which keeps each block's
  // rows on one core.
  RowPass(std::span<Token> values, int64_t batch)
      : values_(values), batch_(batch), states_(values.size()) {}

  bool IsPending(int value) const { return states_[value] != State::kOutside; }

  // False, with nothing changed, if the member cannot be cut, or has nothing to gain. Each of its
  // operands must have a value or be pending.
  bool Add(const Candidate& candidate);

  // Makes the pending values that `is_needed` marks, and drops the others.
  Status Run(const std::vector<bool>& is_needed);

 private:
  enum class State : uint8_t { kOutside, kInBlocks, kSummed };
  struct Step : Candidate {
    RowCut cut;
    // The values that no later step reads.
    std::vector<int> last_reads;
  };
  // In units.
  struct Block {
    int64_t begin;
    int64_t end;
    // Consecutive blocks make up a shard, which has sums of its own.
    int64_t shard;
    bool starts_shard;
  };

  bool Pays(const std::vector<bool>& is_needed) const;
  int64_t CountBlocks() const;
  void FindLastReads();
  // Gives room to the pending values that are needed, which their reshapes share, and to no others.
  void AllocateWholes(const std::vector<bool>& is_needed, int64_t shards);
  Shape ShapeIn(Block block, int value) const;
  // The block's part of that room; no value if there is none.
  Tensor PlaceIn(Block block, int value) const;
  // These three are false if a member fails. `blocks` are by value.
  bool RunStep(const Step& step, Block block, std::span<Token> blocks) const;
  bool KeepOutput(const Step& step, Block block, int value, Tensor& made, Tensor& place) const;
  bool RunInBlocks(const std::vector<bool>& is_needed);

  std::span<Token> values_;
  const int64_t batch_;
  std::vector<State> states_;
  std::vector<Step> steps_;
  // These two are by value. For a sum, the first has a row for each shard.
  std::vector<Tensor> wholes_;
  std::vector<bool> must_be_stretched_;
  // Into how many equal shares every value's first axis can be cut; 0 before the first step.
  int64_t units_ = 0;
  int64_t largest_bytes_ = 0;
  // Of the products with small matrices: those matrices' elements, and the multiplications.
  int64_t weights_ = 0;
  int64_t products_ = 0;
};

}  // namespace shoal
