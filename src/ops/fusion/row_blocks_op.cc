// The planner's op for a model's narrow layers and the nodes between its layers, whose time goes
// into passes over memory. Only a run knows the shapes, and so which of them can go through their
// rows together.

#include <algorithm>
#include <numeric>
#include <optional>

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
      if (!batch_input_ && (member.op() == "MatMul" || member.op() == kLayerOp)) {
        batch_input_ = InputBehind(member);
      }
    }
  }

 private:
  // The input at the end of the chain of first operands.
  std::optional<int> InputBehind(const Member& last) const {
    const Member* member = &last;
    while (!member->operands.empty()) {
      const int value = member->operands[0];
      if (value < members()[0].first_value) return value;
      member = &*std::prev(std::ranges::upper_bound(members(), value, {}, &Member::first_value));
    }
    return {};
  }

  // Each round takes up the members whose operands are there, and ends with one pass.
  Status RunMembers(std::span<Token> values) const override {
    const size_t small_bytes = batch_input_ ? 32 << 10 : 128 << 10;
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
    const Shape leading = batch_input_ ? values[*batch_input_].tensor.shape() : Shape();
    const int64_t batch = leading.rank() >= 2 ? leading.dim(0) : 0;
    while (!waiting.empty()) {
      SHOAL_RETURN_IF_ERROR(RunRound(values, batch, readers, waiting));
    }
    return OkStatus();
  }

  Status RunRound(std::span<Token> values, int64_t batch, std::vector<int>& readers,
                  std::vector<int>& waiting) const {
    RowPass pass(values, batch);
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
  // What the first product's rows come from, if there is a product.
  std::optional<int> batch_input_;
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
