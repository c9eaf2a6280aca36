// Ops that write rows by index, into a variable or into zeros.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "ops/state/families.h"
#include "ops/support/nd_indices.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using simd::Op;

// The variable, input 0, of an op that passes a ref on or else takes a handle.
PartialShape TargetShape(ShapeContext& context) {
  if (context.num_outputs() == 0) return HeldShape(context, 0);
  context.set_output(0, context.input(0));
  return context.input(0);
}

Status CheckUpdates(const PartialShape& params, const PartialShape& indices,
                    const PartialShape& updates) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row, AxesFrom(params, 1, "the variable"));
  if (updates.rank() == 0 || !row.has_rank() || !indices.has_rank() ||
      updates.CouldBe(indices.Concat(row))) {
    return OkStatus();
  }
  return InvalidArgument("updates must be a scalar or have shape ", indices.Concat(row),
                         ", a row of the variable for each index, but has shape ", updates);
}

Status ScatterShape(ShapeContext& context) {
  return CheckUpdates(TargetShape(context), context.input(1), context.input(2));
}

Status CheckDivisors(const Tensor& divisors) {
  if (!IsInteger(divisors.dtype())) return OkStatus();
  const Tensor nonzero = Converted(divisors, DType::kBool);
  const std::span<const bool> marks = nonzero.values<bool>();
  if (std::find(marks.begin(), marks.end(), false) == marks.end()) return OkStatus();
  return InvalidArgument("updates must not contain 0, as integers are divided by them");
}

// As in TensorFlow, a bad index fails the op after the rows before it have been updated.
Status ScatterInto(KernelContext& context, Op op) {
  SHOAL_ASSIGN_OR_RETURN(Table * table, context.InputTable(0));
  const Tensor& indices = context.input(1);
  const Tensor& updates = context.input(2);
  if (op == Op::kDiv) SHOAL_RETURN_IF_ERROR(CheckDivisors(updates));
  const IndexList rows = ScratchIndices(indices);

  Status bad_index;
  std::optional<RowScatterer> scatter;
  const auto choose = [&](std::span<const Shape> shapes) -> Result<Table::Keys> {
    const Shape& shape = shapes[0];
    SHOAL_RETURN_IF_ERROR(CheckUpdates(shape, indices.shape(), updates.shape()));
    const size_t good = table->takes_any_key() ? rows.size() : CountGoodIndices(rows, shape.dim(0));
    if (good < rows.size()) {
      bad_index = IndexOutOfRange("indices", indices.shape(), good, rows[good], shape.dim(0));
    }
    if (good > 0) scatter.emplace(op, updates, shape.Product(1, shape.rank()));
    return std::span(rows).first(good);
  };
  SHOAL_RETURN_IF_ERROR(table->UpdateRows(updates.dtype(), {}, choose,
                                          [&](const Table::Rows& some) { (*scatter)(some); }));
  SHOAL_RETURN_IF_ERROR(bad_index);
  if (context.num_outputs() == 1) context.SetOutput(0, context.unread_variable(0));
  return OkStatus();
}

Status CheckNdUpdates(const PartialShape& target, const PartialShape& indices,
                      const PartialShape& updates) {
  SHOAL_RETURN_IF_ERROR(AxesFrom(target, 1, "the tensor to update").status());
  SHOAL_ASSIGN_OR_RETURN(const PartialShape slices, NdSlicesShape(target, indices));
  return MergeShapes(slices, updates, "the indexed slices and updates").status();
}

Status ScatterNdShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckBadIndicesPolicy(context.attrs()));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, KnownSizes(context, 2, "shape"));
  context.set_output(0, shape);
  return CheckNdUpdates(shape, context.input(0), context.input(1));
}

Status ScatterNd(KernelContext& context) {
  // Repeated indices would soon stop adding up in a 16-bit float.
  const Tensor& given = context.input(1);
  const Tensor updates = IsInteger(given.dtype()) ? given : WidenElements(given);
  Tensor out = Tensor::Zeros(updates.dtype(), context.output_shape());
  if (updates.size() > 0) {
    SHOAL_ASSIGN_OR_RETURN(const NdSlices slices, LocateNdSlices(out.shape(), context.input(0)));
    ScatterRows(Op::kAdd, updates, slices.rows, slices.elements, out);
  }
  context.SetOutput(0, ConvertElements(std::move(out), OutputType(context)));
  return OkStatus();
}

Status ScatterNdIntoShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckBadIndicesPolicy(context.attrs()));
  return CheckNdUpdates(TargetShape(context), context.input(1), context.input(2));
}

Status ScatterNdInto(KernelContext& context, Op op) {
  SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
  const Tensor& indices = context.input(1);
  const Tensor& updates = context.input(2);
  VariableCell::UpdateLock lock({variable});
  SHOAL_RETURN_IF_ERROR(lock.Check(updates.dtype()));
  SHOAL_RETURN_IF_ERROR(CheckNdUpdates(lock.shape(), indices.shape(), updates.shape()));
  if (updates.size() > 0) {
    SHOAL_ASSIGN_OR_RETURN(const NdSlices slices, LocateNdSlices(lock.value().shape(), indices));
    ScatterRows(op, updates, slices.rows, slices.elements, lock.MutableForSparseUpdate());
  }
  if (context.num_outputs() == 1) context.SetOutput(0, variable);
  return OkStatus();
}

OpBuilder WithUpdates(OpBuilder op, const char* type_attr, TypeSet types) {
  return op.In("indices", "Tindices")
      .In("updates", type_attr)
      .TypeAttr(type_attr, types)
      .TypeAttr("Tindices", kIndexTypes);
}

// Every update is atomic, so `use_locking` changes nothing.
OpBuilder OnRef(OpBuilder op, TypeSet types, bool use_locking) {
  return WithUpdates(op.In("ref", Ref("T")), "T", types)
      .Out("output_ref", Ref("T"))
      .Attr("use_locking", use_locking);
}

template <Op kOp>
void DefineRowUpdates(OpRegistry& ops, const std::string& name, TypeSet types,
                      std::string_view doc) {
  const KernelFunction kernel = [](KernelContext& context) { return ScatterInto(context, kOp); };
  OnRef(ops.Define(name, doc), types, kOp == Op::kCopy)
      .Shape(ScatterShape)
      .Cpu(kernel)
      .KernelChecksShapes();
  WithUpdates(ops.Define("Resource" + name, doc).In("resource", DType::kResource), "dtype", types)
      .Stateful()
      .Shape(ScatterShape)
      .Cpu(kernel)
      .KernelChecksShapes();
}

template <Op kOp>
void DefineSliceUpdates(OpRegistry& ops, const std::string& name, TypeSet types,
                        std::string_view doc) {
  const KernelFunction kernel = [](KernelContext& context) { return ScatterNdInto(context, kOp); };
  OnRef(ops.Define(name, doc), types, kOp == Op::kCopy)
      .Attr("bad_indices_policy", "")
      .Shape(ScatterNdIntoShape)
      .Cpu(kernel);
  WithUpdates(ops.Define("Resource" + name, doc).In("ref", DType::kResource), "T", types)
      .Attr("use_locking", true)
      .Attr("bad_indices_policy", "")
      .Stateful()
      .Shape(ScatterNdIntoShape)
      .Cpu(kernel);
}

}  // namespace

void DefineScatterOps(OpRegistry& ops) {
  DefineRowUpdates<Op::kCopy>(
      ops, "ScatterUpdate", kAllTypes,
      "Overwrites rows of a variable; where an index repeats, the last wins.");
  DefineRowUpdates<Op::kAdd>(ops, "ScatterAdd", kNumberTypes, "Adds to rows of a variable.");
  DefineRowUpdates<Op::kSub>(ops, "ScatterSub", kNumberTypes, "Subtracts from rows of a variable.");
  DefineRowUpdates<Op::kMul>(ops, "ScatterMul", kNumberTypes, "Multiplies rows of a variable.");
  DefineRowUpdates<Op::kDiv>(ops, "ScatterDiv", kNumberTypes, "Divides rows of a variable.");
  DefineRowUpdates<Op::kMinimum>(ops, "ScatterMin", kRealTypes,
                                 "Lowers rows of a variable to at most `updates`.");
  DefineRowUpdates<Op::kMaximum>(ops, "ScatterMax", kRealTypes,
                                 "Raises rows of a variable to at least `updates`.");

  DefineSliceUpdates<Op::kCopy>(ops, "ScatterNdUpdate", kAllTypes,
                                "Overwrites the slices of a variable at the given coordinates.");
  DefineSliceUpdates<Op::kAdd>(ops, "ScatterNdAdd", kNumberTypes,
                               "Adds to the slices of a variable at the given coordinates.");
  DefineSliceUpdates<Op::kSub>(ops, "ScatterNdSub", kNumberTypes,
                               "Subtracts from the slices of a variable at the given coordinates.");
  WithUpdates(ops.Define("ScatterNd", "Zeros of `shape`, plus `updates` at `indices`."), "T",
              kNumberTypes)
      .In("shape", "Tindices")
      .Out("output", "T")
      .Attr("bad_indices_policy", "")
      .Shape(ScatterNdShape)
      .Cpu(ScatterNd)
      .Cost(CostOfShapeInput<2>);
}

}  // namespace shoal
