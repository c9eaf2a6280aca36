#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "simd/op_traits.h"
#include "simd/reduce.h"

namespace shoal {
namespace {

using simd::Op;

bool HasAny(Op test, const Tensor& x) {
  return simd::Reduce(Op::kLogicalOr, MapElements(test, x), {1, x.size(), 1}).scalar<bool>();
}

Status CheckNumerics(KernelContext& context) {
  const Tensor& x = context.input(0);
  // A finite sum has only finite terms, which settles the usual case in one pass.
  const bool is_suspect =
      x.size() > 0 &&
      !MapElements(Op::kIsFinite, simd::Reduce(Op::kAdd, x, {1, x.size(), 1})).scalar<bool>();
  const bool has_inf = is_suspect && HasAny(Op::kIsInf, x);
  const bool has_nan = is_suspect && HasAny(Op::kIsNan, x);
  if (has_inf || has_nan) {
    return InvalidArgument(context.attrs()["message"].AsString(), " : Tensor had ",
                           has_inf ? "Inf" : "", has_inf && has_nan ? " and " : "",
                           has_nan ? "NaN" : "", " values");
  }
  context.SetOutput(0, context.TakeInput(0));
  return OkStatus();
}

}  // namespace

void DefineCheckNumericsOps(OpRegistry& ops) {
  ops.Define("CheckNumerics", "Passes a tensor on, or fails with `message` if it has Inf or NaN.")
      .In("tensor", "T")
      .Out("output", "T")
      .TypeAttr("T", kFloatTypes)
      .Attr("message", AttrKind::kString)
      .Stateful()
      .Shape(SameAsInput)
      .Cpu(CheckNumerics);
}

}  // namespace shoal
