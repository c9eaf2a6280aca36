// Cast and Conj.

#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"

namespace shoal {
namespace {

class CastKernel final : public Kernel {
 public:
  explicit CastKernel(const KernelNode& node)
      : from_(node.attrs["SrcT"].AsType()), to_(node.attrs["DstT"].AsType()) {
    if (from_ == to_) return;
    if (!IsPlain(from_) || !IsPlain(to_)) {
      throw Error(Unimplemented("Cast ", from_, " to ", to_, " is not supported"));
    }
    if (node.attrs["Truncate"].AsBool() && IsFloating(to_) && !IsInteger(from_)) {
      throw Error(Unimplemented("Shoal rounds floats to the nearest; it has no Truncate=true"));
    }
    function_ = ElementFunction::Conversion(from_, to_);
  }

  Status Compute(KernelContext& context) override {
    const Tensor& x = context.input(0);
    if (from_ == to_) {
      context.SetOutput(0, context.TakeInput(0));
    } else if (x.size() <= function_.grain) {
      function_.loop(context.Allocate(0, x.shape()).mutable_raw(), {{x.raw()}}, x.size());
    } else {
      context.SetOutput(0, ConvertElements(x, to_));
    }
    return OkStatus();
  }

 private:
  const DType from_;
  const DType to_;
  ElementFunction function_ = {};
};

Status Conj(KernelContext& context) {
  context.SetOutput(0, Conjugated(context.input(0)));
  return OkStatus();
}

}  // namespace

void DefineCastOps(OpRegistry& ops) {
  ops.Define("Cast", "Converts each element. Floats are cut towards 0, and saturate, as integers.")
      .In("x", "SrcT")
      .Out("y", "DstT")
      .TypeAttr("SrcT")
      .TypeAttr("DstT")
      .Attr("Truncate", false)
      .Shape(SameAsInput)
      .KernelChecksShapes()
      .Cpu<CastKernel>();
  ops.Define("Conj", "The conjugate of each complex number.")
      .In("input", "T")
      .Out("output", "T")
      .TypeAttr("T", kComplexTypes, DType::kComplex64)
      .Shape(SameAsInput)
      .Cpu(Conj);
}

}  // namespace shoal
