// Ops that pick rows by index.

#include <algorithm>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "ops/array/families.h"
#include "ops/support/nd_indices.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The first `batch` axes of params and indices go together, and `axis` of params is indexed.
struct GatherAxes {
  int batch = 0;
  int axis = 0;
};

Result<int> BatchAxes(const Attrs& attrs, int indices_rank) {
  const AttrValue* attr = attrs.Find("batch_dims");
  const int64_t given = attr != nullptr ? attr->AsInt() : 0;
  if (given >= -indices_rank && given <= indices_rank) {
    return static_cast<int>(given < 0 ? given + indices_rank : given);
  }
  return InvalidArgument("batch_dims is ", given, ", but indices has rank ", indices_rank);
}

// With no axis given, it is the first after the batch axes.
Result<GatherAxes> ResolveAxes(const Attrs& attrs, std::optional<int64_t> given_axis,
                               const PartialShape& params, const PartialShape& indices) {
  SHOAL_ASSIGN_OR_RETURN(const int batch, BatchAxes(attrs, indices.rank()));
  SHOAL_RETURN_IF_ERROR(AxesFrom(params, batch + 1, "params").status());
  SHOAL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given_axis.value_or(batch), params.rank()));
  if (axis < batch) return InvalidArgument("axis ", axis, " is one of ", batch, " batch axes");
  return GatherAxes{batch, axis};
}

Result<PartialShape> GatheredShape(const PartialShape& params, const PartialShape& indices,
                                   GatherAxes axes) {
  PartialShape shape;
  for (int a = 0; a < axes.axis; ++a) {
    int64_t size = params.dim(a);
    if (a < axes.batch && !MergeSize(size, indices.dim(a))) {
      return InvalidArgument("params ", params, " and indices ", indices, " must agree in their ",
                             axes.batch, " batch axes");
    }
    shape.Append(size);
  }
  for (int a = axes.batch; a < indices.rank(); ++a) shape.Append(indices.dim(a));
  for (int a = axes.axis + 1; a < params.rank(); ++a) shape.Append(params.dim(a));
  return shape;
}

Status SetGatheredShape(ShapeContext& context, const PartialShape& params,
                        std::optional<int64_t> axis) {
  const PartialShape indices = context.input(1);
  SHOAL_RETURN_IF_ERROR(AxesFrom(params, 1, "params").status());
  if (!params.has_rank() || !indices.has_rank()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const GatherAxes axes,
                         ResolveAxes(context.attrs(), axis, params, indices));
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, GatheredShape(params, indices, axes));
  const bool axis_is_unknown = context.num_inputs() == 3 && !axis;
  context.set_output(0, axis_is_unknown ? PartialShape::OfRank(shape.rank()) : std::move(shape));
  return OkStatus();
}

Status GatherShape(ShapeContext& context) {
  return SetGatheredShape(context, context.input(0), std::nullopt);
}

Status GatherV2Shape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int64_t> axis, KnownIndex(context, 2, "axis"));
  return SetGatheredShape(context, context.input(0), axis);
}

Status ResourceGatherShape(ShapeContext& context) {
  return SetGatheredShape(context, HeldShape(context, 0), std::nullopt);
}

// The length of a resource's rows cannot be seen without looking it up, so it is guessed.
int64_t GatherCost(const KernelContext& context) {
  constexpr int64_t kUsualRow = 32;
  const Tensor& params = context.input(0);
  const bool visible = params.has_value() && params.rank() > 0 && params.dim(0) > 0;
  int64_t row = visible ? params.size() / params.dim(0) : kUsualRow;
  if (const VariableCell* variable = context.unread_variable(0)) row = variable->row_size_hint();
  return std::min<int64_t>(context.input(1).size(), INT32_MAX) * std::min<int64_t>(row, INT32_MAX);
}

Status GatherFrom(KernelContext& context, const Tensor& params, std::optional<int64_t> given_axis) {
  const Tensor& indices = context.input(1);
  SHOAL_ASSIGN_OR_RETURN(const GatherAxes axes,
                         ResolveAxes(context.attrs(), given_axis, params.shape(), indices.shape()));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape,
                         GatheredShape(params.shape(), indices.shape(), axes));
  Tensor& out = context.Allocate(0, shape.ToShape());
  if (out.size() == 0) return OkStatus();
  const int64_t limit = params.dim(axes.axis);
  SHOAL_ASSIGN_OR_RETURN(const IndexList rows, CheckedIndices(indices, limit));

  // Each table is one index of the axes before `axis`.
  const int64_t tables = params.shape().Product(0, axes.axis);
  const int64_t tables_per_batch = params.shape().Product(axes.batch, axes.axis);
  const int64_t picks = indices.shape().Product(axes.batch, indices.rank());
  const RowCopier copy(out, params.shape().Product(axes.axis + 1, params.rank()));
  char* const to = MutableBytesOf(out);
  ParallelFor(tables, GrainOf(picks * copy.row_bytes()), [&](int64_t begin, int64_t end) {
    for (int64_t table = begin; table < end; ++table) {
      GatherRows(copy, BytesOf(params) + table * limit * copy.row_bytes(),
                 std::span(rows).subspan(table / tables_per_batch * picks, picks),
                 to + table * picks * copy.row_bytes());
    }
  });
  return OkStatus();
}

Status GatherFromTable(KernelContext& context, const Table& table) {
  const Tensor& indices = context.input(1);
  IndexList keys;
  Tensor* out = nullptr;
  const auto choose = [&](std::span<const Shape> shapes) -> Result<Table::Keys> {
    SHOAL_RETURN_IF_ERROR(AxesFrom(shapes[0], 1, "params").status());
    SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, GatheredShape(shapes[0], indices.shape(), {}));
    out = &context.Allocate(0, shape.ToShape());
    if (out->size() == 0) return Table::Keys();
    SHOAL_ASSIGN_OR_RETURN(keys, CheckedKeys(table, shapes[0], indices));
    return Table::Keys(keys);
  };
  return table.ReadRows(OutputType(context), choose, [&](const Table::Rows& some) {
    const RowCopier copy(*out, out->size() / std::ssize(keys));
    const char* const from = BytesOf(*some.arrays[0]);
    char* const to = MutableBytesOf(*out);
    if (some.positions.empty()) return GatherRows(copy, from, some.rows, to);
    void* const tables[] = {some.arrays[0]->mutable_raw()};
    const int64_t stride = some.Stride(copy.row_bytes());
    ForEachTargetRow(tables, copy.row_bytes(), stride, some.rows, [&](int64_t i) {
      copy(to + some.positions[i] * copy.row_bytes(), from + some.rows[i] * stride);
    });
  });
}

bool IsByRows(const KernelContext& context, std::optional<int64_t> axis) {
  const AttrValue* batch = context.attrs().Find("batch_dims");
  return axis.value_or(0) == 0 && (batch == nullptr || batch->AsInt() == 0);
}

// For an op whose input 0 is a variable or a table's handle.
Status GatherFromResource(KernelContext& context, std::optional<int64_t> axis) {
  if (IsByRows(context, axis)) {
    SHOAL_ASSIGN_OR_RETURN(const Table* table, context.InputTable(0));
    return GatherFromTable(context, *table);
  }
  SHOAL_ASSIGN_OR_RETURN(const VariableCell* variable, context.InputVariable(0));
  const VariableCell::ReadLock lock(*variable);
  SHOAL_RETURN_IF_ERROR(lock.Check(OutputType(context)));
  return GatherFrom(context, lock.value(), axis);
}

// That is what is left of a mask which drops nothing, as when a look-up's ids are all valid.
bool PicksEachRowInTurn(const Tensor& params, const Tensor& indices) {
  if (params.rank() == 0 || indices.dtype() != DType::kInt64 || indices.rank() != 1 ||
      indices.size() != params.dim(0) || indices.size() == 0) {
    return false;
  }
  const std::span<const int64_t> rows = indices.values<int64_t>();
  if (rows.back() != std::ssize(rows) - 1) return false;
  int64_t differences = 0;
  for (int64_t i = 0; i < std::ssize(rows); ++i) differences |= rows[i] ^ i;
  return differences == 0;
}

Status GatherAlong(KernelContext& context, std::optional<int64_t> axis) {
  if (context.unread_variable(0) != nullptr) return GatherFromResource(context, axis);
  const Tensor& params = context.input(0);
  if (!PicksEachRowInTurn(params, context.input(1)) || !IsByRows(context, axis))
    return GatherFrom(context, params, axis);
  context.SetOutput(0, params);
  return OkStatus();
}

Status Gather(KernelContext& context) { return GatherAlong(context, std::nullopt); }

Status GatherV2(KernelContext& context) {
  const Tensor& axis = context.input(2);
  if (axis.rank() != 0) return InvalidArgument("axis must be a scalar, not ", axis.shape());
  return GatherAlong(context, IndexAt(axis));
}

Status ResourceGather(KernelContext& context) { return GatherFromResource(context, std::nullopt); }

Status GatherNdShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckBadIndicesPolicy(context.attrs()));
  SHOAL_RETURN_IF_ERROR(AxesFrom(context.input(0), 1, "params").status());
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, NdSlicesShape(context.input(0), context.input(1)));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status GatherNd(KernelContext& context) {
  const Tensor& params = context.input(0);
  Tensor& out = context.Allocate();
  if (out.size() == 0) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const NdSlices slices, LocateNdSlices(params.shape(), context.input(1)));
  GatherRows(RowCopier(out, slices.elements), BytesOf(params), slices.rows, MutableBytesOf(out));
  return OkStatus();
}

}  // namespace

void DefineGatherOps(OpRegistry& ops) {
  ops.Define("Gather", "The rows of `params` at `indices`.")
      .In("params", "Tparams")
      .In("indices", "Tindices")
      .Out("output", "Tparams")
      .Attr("validate_indices", true)
      .TypeAttr("Tparams")
      .TypeAttr("Tindices", kIndexTypes)
      .Shape(GatherShape)
      .Cpu(Gather)
      .Cost(GatherCost)
      .TakesVariablesUnread(0, 1)
      .KernelChecksShapes();
  ops.Define("GatherV2", "The slices of `params` at `indices` along `axis`.")
      .In("params", "Tparams")
      .In("indices", "Tindices")
      .In("axis", "Taxis")
      .Out("output", "Tparams")
      .Attr("batch_dims", 0)
      .TypeAttr("Tparams")
      .TypeAttr("Tindices", kIndexTypes)
      .TypeAttr("Taxis", kIndexTypes)
      .Shape(GatherV2Shape)
      .Cpu(GatherV2)
      .Cost(GatherCost)
      .TakesVariablesUnread(0, 1)
      .KernelChecksShapes();
  ops.Define("ResourceGather", "The rows of a variable at `indices`.")
      .In("resource", DType::kResource)
      .In("indices", "Tindices")
      .Out("output", "dtype")
      .Attr("batch_dims", 0)
      .Attr("validate_indices", true)
      .TypeAttr("dtype")
      .TypeAttr("Tindices", kIndexTypes)
      .Effects(OpEffects::kReadsState)
      .Shape(ResourceGatherShape)
      .Cpu(ResourceGather)
      .Cost(GatherCost)
      .KernelChecksShapes();
  ops.Define("GatherNd", "The slices of `params` whose coordinates are the last axis of `indices`.")
      .In("params", "Tparams")
      .In("indices", "Tindices")
      .Out("output", "Tparams")
      .TypeAttr("Tparams")
      .TypeAttr("Tindices", kIndexTypes)
      .Attr("bad_indices_policy", "")
      .Shape(GatherNdShape)
      .Cpu(GatherNd)
      .Cost(GatherCost)
      .ReadsVariableInPlace();
}

}  // namespace shoal
