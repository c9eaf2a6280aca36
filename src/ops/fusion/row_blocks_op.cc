// The planner's op for a model's narrow layers and the nodes between its layers, whose time goes
// into passes over memory. Only a run knows the shapes, and so which of them can go through their
// rows together.

#include <algorithm>
#include <numeric>

#include "kernel/array_shapes.h"
#include "kernel/fused_node.h"
#include "ops/fusion/families.h"
#include "ops/fusion/row_pass.h"

namespace shoal {
namespace {

class RowBlocksKernel final : public CompositeKernel {
 public:
  RowBlocksKernel(const OpRegistry& ops, const KernelNode& node)
      : CompositeKernel(ops, node, {kLayerOp, kTransposedProductOp, kViewShapeOp}) {
    for (const Member& member : members()) {
      candidates_.push_back({&member, RowRuleOf(member.op(), member.attrs()),
                             TakesUnstretched(member.op(), member.attrs())});
      multiplies_ |= member.op() == "MatMul" || member.op() == kLayerOp;
    }
  }

 private:
  // Each round takes up the members whose operands are there, and ends with one pass.
  Status RunMembers(std::span<Token> values) const override {
    const size_t small_bytes = multiplies_ ? 32 << 10 : 128 << 10;
    const auto is_large = [&](const Token& token) {
      return token.tensor.has_value() && token.tensor.byte_size() >= small_bytes;
    };
    if (std::ranges::none_of(values, is_large)) return CompositeKernel::RunMembers(values);

    // By value: how many members that have not run yet read it, and one more for a result.
    std::vector<int> readers(values.size());
    for (const int value : results()) readers[value] = 1;
    for (const Member& member : members()) {
      for (const int value : member.operands) ++readers[value];
    }
    std::vector<int> waiting(members().size());
    std::iota(waiting.begin(), waiting.end(), 0);
    while (!waiting.empty()) {
      SHOAL_RETURN_IF_ERROR(RunRound(values, readers, waiting));
    }
    return OkStatus();
  }

  Status RunRound(std::span<Token> values, std::vector<int>& readers,
                  std::vector<int>& waiting) const {
    RowPass pass(values);
    std::vector<const Member*> passed;
    for (const int index : std::exchange(waiting, {})) {
      const Member& member = members()[index];
      const auto is_there = [&](int value) { return values[value].tensor.has_value(); };
      const auto is_pending = [&](int value) { return pass.IsPending(value); };
      const bool is_ready = std::ranges::all_of(member.operands, is_there);
      if (is_ready && pass.Add(candidates_[index])) {
        passed.push_back(&member);
      } else if (is_ready && (member.kernel->op().reads_only_shapes ||
                              std::ranges::none_of(member.operands, is_pending))) {
        for (const int value : member.operands) --readers[value];
        SHOAL_RETURN_IF_ERROR(member.Run(
            values, [&](int value) { return readers[value] == 0 && !is_pending(value); }));
      } else {
        waiting.push_back(index);
      }
    }
    for (const Member* member : passed) {
      for (const int value : member->operands) --readers[value];
    }
    SHOAL_RETURN_IF_ERROR(pass.Run({readers.begin(), readers.end()}));
    for (size_t value = 0; value < values.size(); ++value) {
      if (readers[value] == 0) values[value].Reset();
    }
    return OkStatus();
  }

  std::vector<RowPass::Candidate> candidates_;
  bool multiplies_ = false;
};

// A short vector of integers may be the shape of something that a member fills.
int64_t RowBlocksCost(const KernelContext& context) {
  int64_t cost = 0;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const Tensor& input = context.input(i);
    cost += input.size();
    if (input.rank() == 1 && input.size() <= 8 && kIndexTypes.Has(input.dtype())) {
      cost += BoundedProduct(input);
    }
  }
  return cost;
}

FusedRole RoleInRowBlocks(std::string_view op, const Attrs& attrs) {
  return RowRuleOf(op, attrs) == RowRule::kNone ? FusedRole::kNone : FusedRole::kMap;
}

}  // namespace

void DefineRowBlocksOps(OpRegistry& ops) {
  DefineComposite<RowBlocksKernel>(ops, "_RowBlocks",
                                   "Several nodes, run on a block of rows at a time.")
      .Cost(RowBlocksCost)
      .StandsFor(RoleInRowBlocks);
}

}  // namespace shoal
