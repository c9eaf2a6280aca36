#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernel/window.h"
#include "ops/fusion/row_rules.h"

namespace shoal {

// A product with a Transpose of either operand or of its result. The transposes move nothing: the
// matrices are read and written where they lie.
class TransposedProductKernel final : public CutsOwnRows {
 public:
  TransposedProductKernel(const OpRegistry& ops, const KernelNode& node);

  RowCut CutRows(std::span<const Token> inputs) const override;

 private:
  // The node's inputs behind an operand or the result. Either may be kNone.
  struct Side {
    static constexpr int kNone = -1;

    int data = kNone;
    int order = kNone;
    bool is_flipped = false;
  };
  // Windows with the axes of the plain product: its batches, and then m x k, k x n and m x n.
  struct Layout {
    Window a;
    Window b;
    Window c;
    Shape result;
  };
  using Inputs = FunctionRef<const Tensor&(int)>;

  bool TakeShortcut(KernelContext& context) const override;
  // Empty if the members' own kernels must decide.
  std::optional<Layout> LayOut(Inputs input) const;
  static std::optional<std::vector<int>> OrderOf(const Side& side, int rank, Inputs input);
  static std::optional<Window> WindowOf(const Side& side, Inputs input);

  std::array<Side, 2> operands_;
  Side result_;
  bool has_batches_ = false;
  bool broadcasts_ = false;
};

}  // namespace shoal
