// The planner's op for the shape of a transpose or a concatenation that products read as a view,
// and that is never made. Gradients ask for it when a batch has no fixed size.

#include "ops/fusion/families.h"
#include "ops/fusion/row_rules.h"

namespace shoal {
namespace {

class ViewShapeKernel final : public CompositeKernel {
 public:
  ViewShapeKernel(const OpRegistry& ops, const KernelNode& node) : CompositeKernel(ops, node) {
    Require(members().back().op() == "Shape" &&
            results() == std::vector{members().back().first_value});
    for (const Member& view : std::span(members()).first(members().size() - 1)) {
      Require((view.op() == "Transpose" || view.op() == "ConcatV2" || view.op() == "Reshape") &&
              view.attrs()["T"].AsType() == DType::kFloat32);
    }
  }

 private:
  // A view that cannot be predicted fails in its shape rule, before any element is read.
  Status RunMembers(std::span<Token> values) const override {
    for (const Member& member : members()) {
      if (member.op() != "Shape" && member.Predict(values)) continue;
      SHOAL_RETURN_IF_ERROR(member.Run(values, [](int /*value*/) { return false; }));
    }
    return OkStatus();
  }
};

}  // namespace

void DefineViewShapeOps(OpRegistry& ops) {
  DefineComposite<ViewShapeKernel>(ops, kViewShapeOp,
                                   "The shape of a transpose or a concatenation.")
      .ReadsOnlyShapes()
      .ConstantCost();
}

}  // namespace shoal
