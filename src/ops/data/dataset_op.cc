#include "ops/data/dataset_op.h"

#include "state/variable.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal::data {
namespace {

// An op that has captures gets all its variables unread.
Tensor ValueOfInput(const KernelContext& context, int index) {
  VariableCell* variable = context.unread_variable(index);
  const DType dtype = context.node().types.inputs[index].dtype;
  return variable != nullptr ? variable->Read(dtype).ValueOrThrow() : context.input(index);
}

Tensor ScalarInputOfDataset(const KernelContext& context, int index, std::string_view what) {
  Tensor input = ValueOfInput(context, index);
  if (input.rank() != 0) {
    throw Error(InvalidArgument(what, " must be a scalar, but its shape is ", input.shape()));
  }
  return input;
}

}  // namespace

OpBuilder DefineDataset(OpRegistry& ops, std::string name, std::string_view doc) {
  // Each dataset has state of its own, such as a cache or a count of shuffles.
  return ops.Define(std::move(name), doc)
      .Out("handle", kVariantType)
      .Shape(ScalarOutputs)
      .Effects(OpEffects::kNone);
}

OpBuilder DefineTransformation(OpRegistry& ops, std::string name, std::string_view doc) {
  return DefineDataset(ops, std::move(name), doc).In("input_dataset", kVariantType);
}

OpBuilder WithElementSpec(OpBuilder op) {
  return op.TypeListAttr("output_types", 1, kEdgeTypes).Attr("output_shapes", AttrKind::kShapes);
}

OpBuilder WithMetadata(OpBuilder op) { return op.Attr("metadata", ""); }

int64_t IntegerInput(const KernelContext& context, int index, std::string_view what) {
  return IndexAt(ScalarInputOfDataset(context, index, what));
}

bool BoolInput(const KernelContext& context, int index, std::string_view what) {
  return *ScalarInputOfDataset(context, index, what).data<uint8_t>() != 0;
}

std::string StringInput(const KernelContext& context, int index, std::string_view what) {
  return ScalarInputOfDataset(context, index, what).scalar<std::string>();
}

int64_t PositiveInput(const KernelContext& context, int index, std::string_view what) {
  const int64_t value = IntegerInput(context, index, what);
  if (value < 1) throw Error(InvalidArgument(what, " must be greater than zero, not ", value));
  return value;
}

std::vector<Tensor> KeepInputs(KernelContext& context, int first, size_t count) {
  std::vector<Tensor> kept(count);
  for (Tensor& tensor : kept) tensor = KeepInput(ValueOfInput(context, first++));
  return kept;
}

}  // namespace shoal::data
