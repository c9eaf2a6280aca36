// Qr, from which orthogonal initializers get their matrices.

#include <algorithm>

#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "simd/qr.h"

namespace shoal {
namespace {

Status QrShape(ShapeContext& context) {
  const PartialShape input = context.input(0);
  SHOAL_RETURN_IF_ERROR(AxesFrom(input, 2, "input").status());
  if (!input.has_rank()) return OkStatus();
  const int64_t rows = input.dim(-2);
  const int64_t columns = input.dim(-1);
  const int64_t inner = context.attrs()["full_matrices"].AsBool() ? rows : std::min(rows, columns);
  const PartialShape batch = input.Slice(0, input.rank() - 2);
  context.set_output(0, batch.Concat({rows, inner}));
  context.set_output(1, batch.Concat({inner, columns}));
  return OkStatus();
}

Status Qr(KernelContext& context) {
  const Tensor a = ConvertElements(context.input(0), DType::kFloat64);
  Tensor q(DType::kFloat64, context.output_shape(0));
  Tensor r(DType::kFloat64, context.output_shape(1));
  const int64_t rows = a.dim(a.rank() - 2);
  const int64_t columns = a.dim(a.rank() - 1);
  const int64_t inner = q.dim(q.rank() - 1);
  for (int64_t i = 0; i * rows * inner < q.size(); ++i) {
    simd::FactorQr(a.data<double>() + i * rows * columns, rows, columns, inner,
                   q.mutable_data<double>() + i * rows * inner,
                   r.mutable_data<double>() + i * inner * columns);
  }
  context.SetOutput(0, ConvertElements(std::move(q), OutputType(context)));
  context.SetOutput(1, ConvertElements(std::move(r), OutputType(context)));
  return OkStatus();
}

int64_t QrCost(const KernelContext& context) {
  const Tensor& a = context.input(0);
  const auto rows = static_cast<double>(a.rank() < 2 ? 0 : a.dim(a.rank() - 2));
  return static_cast<int64_t>(std::min((static_cast<double>(a.size()) + rows) * rows, 1e15));
}

}  // namespace

void DefineQrOps(OpRegistry& ops) {
  ops.Define("Qr", "Each matrix as the product of an orthogonal and an upper triangular one.")
      .In("input", "T")
      .Out("q", "T")
      .Out("r", "T")
      .Attr("full_matrices", false)
      .TypeAttr("T", kFloatTypes)
      .Shape(QrShape)
      .Cost(QrCost)
      .Cpu(Qr);
}

}  // namespace shoal
