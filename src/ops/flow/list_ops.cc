// Lists of tensors as values: version 2 TensorArrays, and the values that a loop leaves for its
// gradient. An op changes a list in place if nothing else holds it.

#include <algorithm>
#include <numeric>

#include "base/counted_allocator.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "ops/support/variants.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// An item takes 64 bytes even while it is unset.
constexpr int64_t kMaxItems = 1 << 24;

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw Error(InvalidArgument(pieces...));
}

DType ItemType(const KernelContext& context) { return context.attrs()["element_dtype"].AsType(); }

int64_t ScalarInput(const KernelContext& context, int index) {
  return context.input(index).scalar<int32_t>();
}

// A vector of sizes, or the scalar -1 for any shape.
PartialShape ShapeIn(const Tensor& sizes) {
  if (sizes.rank() == 0 && IndexAt(sizes) == -1) return PartialShape::Unknown();
  return PartialShapeFromTensor(sizes).ValueOrThrow();
}

PartialShape Agreed(const PartialShape& a, const PartialShape& b) {
  return MergeShapes(a, b, "the shapes of a list's items").ValueOrThrow();
}

const Variant& TypedList(const KernelContext& context, int index = 0) {
  const Variant& list = ListIn(context.input(index));
  if (list.item_type != ItemType(context)) {
    Refuse("the list holds ", list.item_type, ", not ", ItemType(context));
  }
  return list;
}

Variant& OutputList(KernelContext& context) {
  return *context.Allocate(0, Shape()).mutable_data<Variant>();
}

// Passes the list in input 0 on as output 0, and returns it for changing.
Variant& ChangedList(KernelContext& context) {
  Tensor list = context.TakeInput(0);
  if (!list.IsExclusive()) return OutputList(context) = *list.data<Variant>();
  return OutputList(context) = std::move(*list.mutable_data<Variant>());
}

Variant& NewList(KernelContext& context, const Tensor& item_shape) {
  return OutputList(context) = {.kind = Variant::Kind::kList,
                                .item_type = ItemType(context),
                                .item_shape = ShapeIn(item_shape)};
}

void Resize(Variant& list, int64_t size) {
  if (size < 0) Refuse("a list cannot have ", size, " items");
  if (size > kMaxItems) throw Error(ResourceExhausted("a list has at most ", kMaxItems, " items"));
  list.items.resize(size);
}

void CheckIndex(const Variant& list, int64_t index) {
  if (index >= 0 && index < std::ssize(list.items)) return;
  Refuse("there is no item ", index, " in a list of ", list.items.size());
}

// `item` must have been admitted, or be a part of a tensor that has.
void PlaceItem(Variant& list, int64_t index, Tensor item) {
  CheckIndex(list, index);
  if (!list.item_shape.CouldBe(item.shape())) {
    Refuse("an item of shape ", item.shape(), " does not fit a list of ", list.item_shape);
  }
  list.items[index] = std::move(item);
}

void SetItem(Variant& list, int64_t index, Tensor item) {
  PlaceItem(list, index, list.Admit(std::move(item)));
}

// Reads the items of a list, of which those that were never set are zeros.
class ItemReader {
 public:
  ItemReader(const Variant& list, const PartialShape& shape)
      : list_(list), shape_(Agreed(list.item_shape, shape)) {}

  const PartialShape& shape() const { return shape_; }
  void Narrow(const PartialShape& shape) { shape_ = Agreed(shape_, shape); }

  Tensor Read(int64_t index) {
    CheckIndex(list_, index);
    const Tensor& item = list_.items[index];
    if (!item.has_value()) return Zeros(index);
    // The list may have come from a peer.
    if (item.dtype() != list_.item_type)
      Refuse("a list of ", list_.item_type, " holds ", item.dtype());
    return item;
  }

 private:
  Tensor Zeros(int64_t index) {
    for (size_t i = 0; i < list_.items.size() && !shape_.IsFullyKnown(); ++i) {
      if (list_.items[i].has_value()) Narrow(list_.items[i].shape());
    }
    if (!shape_.IsFullyKnown()) {
      Refuse("item ", index, " was never set, and its shape ", shape_, " is not fully known");
    }
    return Tensor::Zeros(list_.item_type, shape_.ToShape());
  }

  const Variant& list_;
  PartialShape shape_;
};

Tensor Joined(std::span<const Tensor> pieces, DType dtype, Shape shape) {
  Tensor out(dtype, std::move(shape));
  if (out.size() > 0) {
    JoinPieces(
        std::ssize(pieces), [&](int64_t i) -> const Tensor& { return pieces[i]; }, 1, out);
  }
  return out;
}

Tensor Stacked(const Variant& list, std::span<const int64_t> indices, const Tensor& item_shape) {
  ItemReader reader(list, ShapeIn(item_shape));
  for (const int64_t index : indices) {
    CheckIndex(list, index);
    if (list.items[index].has_value()) reader.Narrow(list.items[index].shape());
  }
  if (!reader.shape().IsFullyKnown()) {
    Refuse("none of the items is set, and their shape ", reader.shape(), " is not fully known");
  }
  CountedVector<Tensor> items;
  items.reserve(indices.size());
  for (const int64_t index : indices) items.push_back(reader.Read(index));
  return Joined(items, list.item_type, WithFirstAxis(std::ssize(items), reader.shape()).ToShape());
}

IndexList UpTo(int64_t count) {
  IndexList indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

int64_t CountRows(const Tensor& tensor) {
  if (tensor.rank() == 0) Refuse("the tensor must be at least a vector");
  if (tensor.dim(0) > kMaxItems) throw Error(ResourceExhausted("the tensor has too many rows"));
  return tensor.dim(0);
}

// Row i becomes item indices[i]. The list grows as far as that needs.
void ScatterRows(const Tensor& tensor, std::span<const int64_t> indices, Variant& list) {
  if (CountRows(tensor) != std::ssize(indices)) {
    Refuse("there are ", indices.size(), " indices for ", tensor.dim(0), " rows");
  }
  const Tensor rows = list.Admit(tensor);
  Shape row_shape = rows.shape();
  row_shape.Erase(0);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] >= std::ssize(list.items)) Resize(list, indices[i] + 1);
    PlaceItem(list, indices[i], rows.Rows(i, i + 1).Reshaped(row_shape));
  }
}

Status Empty(KernelContext& context) {
  NewList(context, context.input(0)).max_size = ScalarInput(context, 1);
  return OkStatus();
}

Status Reserve(KernelContext& context) {
  Resize(NewList(context, context.input(0)), ScalarInput(context, 1));
  return OkStatus();
}

Status FromTensor(KernelContext& context) {
  const Tensor& tensor = context.input(0);
  ScatterRows(tensor, UpTo(CountRows(tensor)), NewList(context, context.input(1)));
  return OkStatus();
}

Status ScatterItems(KernelContext& context) {
  Variant& list = NewList(context, context.input(2));
  const int64_t size = context.num_inputs() > 3 ? ScalarInput(context, 3) : -1;
  if (size != -1) Resize(list, size);
  ScatterRows(context.input(0), ScratchIndices(context.input(1)), list);
  if (size != -1 && std::ssize(list.items) > size) {
    return InvalidArgument("there is no item ", list.items.size() - 1, " in a list of ", size);
  }
  return OkStatus();
}

Status ScatterIntoExisting(KernelContext& context) {
  TypedList(context);
  ScatterRows(context.input(1), ScratchIndices(context.input(2)), ChangedList(context));
  return OkStatus();
}

Status SplitIntoItems(KernelContext& context) {
  Variant& list = NewList(context, context.input(1));
  const Tensor tensor = list.Admit(context.input(0));
  const IndexList lengths = ScratchIndices(context.input(2));
  if (tensor.rank() == 0) return InvalidArgument("the tensor must be at least a vector");
  Resize(list, std::ssize(lengths));
  int64_t begin = 0;
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    if (lengths[i] < 0 || lengths[i] > tensor.dim(0) - begin) {
      return InvalidArgument("the lengths do not divide up ", tensor.dim(0), " rows");
    }
    list.items[i] = tensor.Rows(begin, begin + lengths[i]);
    begin += lengths[i];
  }
  if (begin == tensor.dim(0)) return OkStatus();
  return InvalidArgument("the lengths add up to ", begin, ", but there are ", tensor.dim(0),
                         " rows");
}

Status PushBack(KernelContext& context) {
  const int64_t size = std::ssize(TypedList(context).items);
  Variant& list = ChangedList(context);
  if (list.max_size >= 0 && size >= list.max_size) {
    return InvalidArgument("the list is full, with ", size, " items");
  }
  Resize(list, size + 1);
  SetItem(list, size, context.TakeInput(1));
  return OkStatus();
}

Status PopBack(KernelContext& context) {
  const Variant& list = TypedList(context);
  if (list.items.empty()) return InvalidArgument("the list is empty");
  context.SetOutput(1,
                    ItemReader(list, ShapeIn(context.input(1))).Read(std::ssize(list.items) - 1));
  ChangedList(context).items.pop_back();
  return OkStatus();
}

Status GetItem(KernelContext& context) {
  ItemReader reader(TypedList(context), ShapeIn(context.input(2)));
  context.SetOutput(0, reader.Read(ScalarInput(context, 1)));
  return OkStatus();
}

Status SetItem(KernelContext& context) {
  TypedList(context);
  Variant& list = ChangedList(context);
  const int64_t index = ScalarInput(context, 1);
  if (index >= std::ssize(list.items) &&
      context.attrs()["resize_if_index_out_of_bounds"].AsBool()) {
    Resize(list, index + 1);
  }
  SetItem(list, index, context.TakeInput(2));
  return OkStatus();
}

Status Resize(KernelContext& context) {
  ListIn(context.input(0));
  Resize(ChangedList(context), ScalarInput(context, 1));
  return OkStatus();
}

Status Length(KernelContext& context) {
  context.SetOutput(0, Tensor::Scalar(static_cast<int32_t>(ListIn(context.input(0)).items.size())));
  return OkStatus();
}

Status ElementShape(KernelContext& context) {
  const PartialShape& shape = ListIn(context.input(0)).item_shape;
  context.SetOutput(0, shape.has_rank() ? IndexVector(OutputType(context), shape.dims())
                                        : IndexTensor(OutputType(context), {}, {&kUnknownDim, 1}));
  return OkStatus();
}

Status StackItems(KernelContext& context) {
  const Variant& list = TypedList(context);
  const int64_t expected = context.attrs()["num_elements"].AsInt();
  if (expected != -1 && expected != std::ssize(list.items)) {
    return InvalidArgument("the list has ", list.items.size(), " items, not ", expected);
  }
  context.SetOutput(0, Stacked(list, UpTo(std::ssize(list.items)), context.input(1)));
  return OkStatus();
}

Status GatherItems(KernelContext& context) {
  context.SetOutput(
      0, Stacked(TypedList(context), ScratchIndices(context.input(1)), context.input(2)));
  return OkStatus();
}

Status ConcatItems(KernelContext& context) {
  const Variant& list = TypedList(context);
  const bool is_v2 = context.num_inputs() > 1;
  const PartialShape given =
      is_v2 ? ShapeIn(context.input(1)) : context.attrs()["element_shape"].AsShape();
  // The lengths of the items that were never set, if their shape does not say.
  const std::vector<int64_t> leading = is_v2 ? Indices(context.input(2)) : std::vector<int64_t>();
  const auto row_of = [](const PartialShape& shape) {
    return AxesFrom(shape, 1, "an item").ValueOrThrow();
  };
  PartialShape row = Agreed(row_of(given), row_of(list.item_shape));
  for (const Tensor& item : list.items) {
    if (item.has_value()) row = Agreed(row, row_of(item.shape()));
  }
  if (!row.IsFullyKnown()) {
    return InvalidArgument("no item is set, and the shape of their rows, ", row, ", is not known");
  }
  const int64_t usual = given.dim(0) != kUnknownDim ? given.dim(0) : list.item_shape.dim(0);
  ItemReader reader(list, PartialShape::Unknown());
  CountedVector<Tensor> items;
  IndexList lengths;
  int64_t total = 0;
  for (int64_t i = 0; i < std::ssize(list.items); ++i) {
    const int64_t length = usual == kUnknownDim && i < std::ssize(leading) ? leading[i] : usual;
    if (list.items[i].has_value()) {
      items.push_back(reader.Read(i));
    } else if (length >= 0) {
      items.push_back(Tensor::Zeros(list.item_type, WithFirstAxis(length, row).ToShape()));
    } else {
      return InvalidArgument("item ", i, " was never set, and its length is not known");
    }
    total = AddSizes(total, lengths.emplace_back(items.back().dim(0)));
  }
  context.SetOutput(0, Joined(items, list.item_type, WithFirstAxis(total, row).ToShape()));
  context.SetOutput(1, IndexVector(DType::kInt64, lengths));
  return OkStatus();
}

// The kernels check their inputs; these rules only tell the builder what they can.

PartialShape DeclaredItemShape(ShapeContext& context, int input) {
  if (context.input(input).rank() != 1) return PartialShape::Unknown();
  const Result<PartialShape> shape = context.ValueAsShape(input);
  return shape.ok() ? *shape : PartialShape::Unknown();
}

Status PopBackShape(ShapeContext& context) {
  context.set_output(0, PartialShape());
  context.set_output(1, DeclaredItemShape(context, 1));
  return OkStatus();
}

Status GetItemShape(ShapeContext& context) {
  context.set_output(0, DeclaredItemShape(context, 2));
  return OkStatus();
}

Status StackShape(ShapeContext& context) {
  const int64_t count = std::max(kUnknownDim, context.attrs()["num_elements"].AsInt());
  context.set_output(0, WithFirstAxis(count, DeclaredItemShape(context, 1)));
  return OkStatus();
}

Status GatherItemsShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape indices, InputOfRank(context, 1, 1, "indices"));
  context.set_output(0, WithFirstAxis(indices.dim(0), DeclaredItemShape(context, 2)));
  return OkStatus();
}

Status UnknownShapes(ShapeContext& /*context*/) { return OkStatus(); }

// The first item stands for all.
int64_t CostOfItems(const KernelContext& context) {
  const Tensor& list = context.input(0);
  if (list.size() != 1 || list.data<Variant>()->items.empty()) return 0;
  const CountedVector<Tensor>& items = list.data<Variant>()->items;
  return std::ssize(items) * std::min<int64_t>(items[0].size(), INT32_MAX);
}

class ListOps {
 public:
  explicit ListOps(OpRegistry& ops) : ops_(ops) {}

  // An op whose items may be lists themselves, unless `types` says otherwise.
  OpBuilder Define(const char* name, std::string_view doc, KernelFunction kernel,
                   TypeSet types = kEdgeTypes) {
    return DefineUntyped(name, doc, kernel).TypeAttr("element_dtype", types);
  }
  OpBuilder DefineUntyped(const char* name, std::string_view doc, KernelFunction kernel) {
    return ops_.Define(name, doc)
        .Shape(ScalarOutputs)
        .KernelChecksShapes()
        .ConstantCost()
        .Cpu(kernel);
  }
  // One that puts items together in one tensor.
  OpBuilder DefineJoin(const char* name, std::string_view doc, KernelFunction kernel) {
    return Define(name, doc, kernel, kAllTypes).In("input_handle", kVariantType).Cost(CostOfItems);
  }

 private:
  OpRegistry& ops_;
};

void DefineSources(ListOps ops) {
  const auto shaped = [](OpBuilder op) {
    return op.In("element_shape", "shape_type").TypeAttr("shape_type", kIndexTypes);
  };
  const auto from_tensor = [&](const char* name, std::string_view doc, KernelFunction kernel) {
    return ops.Define(name, doc, kernel)
        .In("tensor", "element_dtype")
        .Out("output_handle", kVariantType);
  };
  shaped(ops.Define("EmptyTensorList", "A list with no items.", Empty))
      .In("max_num_elements", DType::kInt32)
      .Out("handle", kVariantType);
  shaped(ops.Define("TensorListReserve", "A list of items that are not set yet.", Reserve))
      .In("num_elements", DType::kInt32)
      .Out("handle", kVariantType);
  shaped(from_tensor("TensorListFromTensor", "A list of the rows of `tensor`.", FromTensor));
  constexpr std::string_view kScatterDoc = "A list with each row of `tensor` at its index.";
  shaped(from_tensor("TensorListScatter", kScatterDoc, ScatterItems).In("indices", DType::kInt32));
  shaped(from_tensor("TensorListScatterV2", kScatterDoc, ScatterItems).In("indices", DType::kInt32))
      .In("num_elements", DType::kInt32);
  shaped(from_tensor("TensorListSplit", "A list of pieces of `tensor` of these lengths.",
                     SplitIntoItems))
      .In("lengths", DType::kInt64);
}

void DefineChanges(ListOps ops) {
  const auto change = [](OpBuilder op) {
    return op.In("input_handle", kVariantType).Out("output_handle", kVariantType);
  };
  change(ops.Define("TensorListPushBack", "The list with one more item.", PushBack))
      .In("tensor", "element_dtype");
  change(ops.Define("TensorListPopBack", "The list without its last item, and that item.", PopBack))
      .In("element_shape", DType::kInt32)
      .Out("tensor", "element_dtype")
      .Shape(PopBackShape);
  change(ops.Define("TensorListSetItem", "The list with `item` at `index`.", SetItem))
      .In("index", DType::kInt32)
      .In("item", "element_dtype")
      .Attr("resize_if_index_out_of_bounds", false);
  change(ops.Define("TensorListScatterIntoExistingList",
                    "The list with each row of `tensor` at its index.", ScatterIntoExisting))
      .In("tensor", "element_dtype")
      .In("indices", DType::kInt32);
  change(ops.DefineUntyped("TensorListResize", "The list cut or extended to `size` items.", Resize))
      .In("size", DType::kInt32);
}

void DefineReads(ListOps ops) {
  ops.DefineUntyped("TensorListLength", "How many items the list has.", Length)
      .In("input_handle", kVariantType)
      .Out("length", DType::kInt32);
  ops.DefineUntyped("TensorListElementShape", "What is known of the items' shape.", ElementShape)
      .In("input_handle", kVariantType)
      .Out("element_shape", "shape_type")
      .TypeAttr("shape_type", kIndexTypes)
      .Shape(UnknownShapes);
  ops.Define("TensorListGetItem", "The item at `index`; zeros if it was never set.", GetItem)
      .In("input_handle", kVariantType)
      .In("index", DType::kInt32)
      .In("element_shape", "Tshape")
      .Out("item", "element_dtype")
      .TypeAttr("Tshape", kIndexTypes, DType::kInt32)
      .Shape(GetItemShape);
  ops.DefineJoin("TensorListStack", "Stacks all the items.", StackItems)
      .In("element_shape", DType::kInt32)
      .Out("tensor", "element_dtype")
      .Attr("num_elements", -1)
      .Shape(StackShape);
  ops.DefineJoin("TensorListGather", "Stacks the items at `indices`.", GatherItems)
      .In("indices", DType::kInt32)
      .In("element_shape", DType::kInt32)
      .Out("values", "element_dtype")
      .Shape(GatherItemsShape);
  const auto concat = [&](const char* name) {
    return ops.DefineJoin(name, "Joins the items along their first axis.", ConcatItems)
        .Out("tensor", "element_dtype")
        .Out("lengths", DType::kInt64)
        .Shape(UnknownShapes);
  };
  concat("TensorListConcat").Attr("element_shape", PartialShape::Unknown());
  concat("TensorListConcatV2")
      .In("element_shape", "shape_type")
      .In("leading_dims", DType::kInt64)
      .TypeAttr("shape_type", kIndexTypes);
}

}  // namespace

void DefineListOps(OpRegistry& ops) {
  DefineSources(ListOps(ops));
  DefineChanges(ListOps(ops));
  DefineReads(ListOps(ops));
}

}  // namespace shoal
