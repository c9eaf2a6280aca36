// Ops that pack a sparse tensor into three strings or variants, which can be queued and batched.

#include <utility>
#include <vector>

#include "kernel/array_shapes.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_batches.h"
#include "tensor/variant.h"
#include "wire/encoding.h"

namespace shoal {
namespace {

constexpr TypeSet kPackedTypes = {DType::kString, kVariantType};
constexpr int64_t kSparsePartCount = 3;

// Writes the three elements of item `item` of `packed`. Throws Error.
void PackSparse(SparseParts parts, Tensor& packed, int64_t item) {
  int64_t position = item * kSparsePartCount;
  for (Tensor* const part : {&parts.indices, &parts.values, &parts.dense_shape}) {
    if (packed.dtype() == DType::kString) {
      packed.SetString(position++, EncodeTensorProto(*part).ValueOrThrow());
    } else {
      Variant& element = packed.mutable_data<Variant>()[position++];
      element.kind = Variant::Kind::kSparsePart;
      element.items.push_back(element.Admit(std::move(*part)));
    }
  }
}

Result<Tensor> UnpackPart(const Tensor& packed, int64_t position) {
  if (packed.dtype() == DType::kString) {
    Result<Tensor> part = DecodeTensorProto(packed.strings()[position]);
    if (part.ok()) return part;
    return InvalidArgument("element ", position,
                           " is no part of a serialized sparse tensor: ", part.status().message());
  }
  const Variant& element = packed.data<Variant>()[position];
  if (element.kind != Variant::Kind::kSparsePart || element.items.size() != 1) {
    return InvalidArgument("element ", position, " is no part of a serialized sparse tensor");
  }
  return element.items[0];
}

Result<SparseParts> UnpackSparse(const Tensor& packed, int64_t item) {
  const int64_t first = item * kSparsePartCount;
  SHOAL_ASSIGN_OR_RETURN(const Tensor indices, UnpackPart(packed, first));
  SHOAL_ASSIGN_OR_RETURN(Tensor values, UnpackPart(packed, first + 1));
  SHOAL_ASSIGN_OR_RETURN(const Tensor dense_shape, UnpackPart(packed, first + 2));
  return SparseParts::Checked(indices, std::move(values), dense_shape);
}

Status SerializeSparseShape(ShapeContext& context) {
  context.set_output(0, {kSparsePartCount});
  return SparseInputSizes(context).status();
}

int64_t SerializeSparseCost(const KernelContext& context) {
  return OutputType(context) == kVariantType ? 0
                                             : context.input(0).size() + context.input(1).size();
}

Status SerializeSparse(KernelContext& context) {
  PackSparse({context.TakeInput(0), context.TakeInput(1), context.TakeInput(2)}, context.Allocate(),
             0);
  return OkStatus();
}

Status SerializeManyShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t count, SparseBatchSize(context));
  context.set_output(0, {count, kSparsePartCount});
  return OkStatus();
}

Status SerializeMany(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts input, SparseParts::FromInputs(context));
  Tensor& packed = context.Allocate(0, {input.dims()[0], kSparsePartCount});
  return UnstackSparse(
      input, [&](int64_t item, SparseParts parts) { PackSparse(std::move(parts), packed, item); });
}

Status DeserializeShape(ShapeContext& context) {
  const PartialShape packed = context.input(0);
  if (packed.rank() == 0 || !PartialShape{packed.dim(-1)}.CouldBe({kSparsePartCount})) {
    return InvalidArgument("the last axis of serialized_sparse must have size 3, but its shape is ",
                           packed);
  }
  SetSparseOutputSizes(context, {});
  return OkStatus();
}

Status DeserializeManyShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 2, "serialized_sparse").status());
  return DeserializeShape(context);
}

int64_t DeserializeCost(const KernelContext& context) {
  const Tensor& packed = context.input(0);
  if (packed.dtype() == DType::kString) return packed.size();
  if (packed.rank() == 1) return 0;
  int64_t cost = packed.size();
  for (const Variant& element : std::span(packed.data<Variant>(), packed.size())) {
    if (element.items.size() == 1) cost += element.items[0].size();
  }
  return cost;
}

Status Deserialize(KernelContext& context) {
  const Tensor& packed = context.input(0);
  Shape batch = packed.shape();
  batch.Erase(batch.rank() - 1);
  ScratchVector<SparseParts> items(batch.num_elements());
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    SHOAL_ASSIGN_OR_RETURN(items[i], UnpackSparse(packed, i));
    SHOAL_RETURN_IF_ERROR(CheckSparseType(context, items[i], i));
  }
  SHOAL_ASSIGN_OR_RETURN(SparseParts stacked, StackSparse(items, batch));
  std::move(stacked).MoveToOutputs(context);
  return OkStatus();
}

OpBuilder SerializingSparse(OpBuilder op) {
  return TakingSparse(op)
      .Out("serialized_sparse", "out_type")
      .TypeAttr("out_type", kPackedTypes, DType::kString);
}

}  // namespace

void DefineSerializeSparseOps(OpRegistry& ops) {
  SerializingSparse(ops.Define("SerializeSparse", "A sparse tensor as a vector of three elements."))
      .Shape(SerializeSparseShape)
      .Cost(SerializeSparseCost)
      .Cpu(SerializeSparse);
  SerializingSparse(ops.Define("SerializeManySparse", "SerializeSparse of each row."))
      .Shape(SerializeManyShape)
      .Cost(UnstackSparseCost)
      .Cpu(SerializeMany);

  GivingSparse(ops.Define("DeserializeSparse", "Stacks an array of serialized sparse tensors."))
      .In("serialized_sparse", "Tserialized")
      .TypeAttr("Tserialized", kPackedTypes, DType::kString)
      .Shape(DeserializeShape)
      .Cost(DeserializeCost)
      .Cpu(Deserialize);
  GivingSparse(ops.Define("DeserializeManySparse", "Stacks a list of serialized sparse tensors."))
      .In("serialized_sparse", DType::kString)
      .Shape(DeserializeManyShape)
      .Cpu(Deserialize);
}

}  // namespace shoal
