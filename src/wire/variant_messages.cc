#include "wire/variant_messages.h"

#include <set>

#include "base/errors.h"

namespace shoal {
namespace {

// A list's metadata is varints (how many items are unset, their positions, the items' type, the
// greatest size) and then the items' shape as a message. Its tensors are the items that are set.
constexpr std::string_view kListName = "tensorflow::TensorList";
// An optional's metadata is one byte: whether it has a value.
constexpr std::string_view kOptionalName = "tensorflow::data::Optional";
// A part of a sparse tensor is just its one tensor.
constexpr std::string_view kSparsePartName = "tensorflow::Tensor";

std::string ListMetadata(const Variant& list) {
  std::vector<size_t> unset;
  for (size_t i = 0; i < list.items.size(); ++i) {
    if (!list.items[i].has_value()) unset.push_back(i);
  }
  std::string metadata;
  PutVarint(metadata, unset.size());
  for (const size_t position : unset) PutVarint(metadata, position);
  PutVarint(metadata, static_cast<uint64_t>(list.item_type));
  PutVarint(metadata, list.max_size);
  wire::TensorShapeProto shape;
  ToMessage(list.item_shape, shape);
  return metadata + shape.SerializeAsString();
}

// Puts the unset items between those that `list` has.
Status ReadListMetadata(std::string_view metadata, Variant& list) {
  ByteReader in(metadata);
  std::set<uint64_t> unset;
  for (size_t left = in.Count(); left > 0; --left) unset.insert(in.Varint());
  const std::optional<DType> dtype = DTypeFromNumber(static_cast<int64_t>(in.Varint()));
  list.max_size = static_cast<int64_t>(in.Varint());
  const size_t size = list.items.size() + unset.size();
  if (!in.ok() || !dtype || (!unset.empty() && *unset.rbegin() >= size)) {
    return InvalidArgument("the description of a tensor list is malformed");
  }
  list.item_type = *dtype;
  wire::TensorShapeProto shape;
  SHOAL_RETURN_IF_ERROR(Parse(in.Bytes(in.remaining()), shape));
  SHOAL_ASSIGN_OR_RETURN(list.item_shape, FromMessage(shape));
  CountedVector<Tensor> given = std::exchange(list.items, CountedVector<Tensor>(size));
  for (size_t i = 0, next = 0; i < size; ++i) {
    if (!unset.contains(i)) list.items[i] = std::move(given[next++]);
  }
  return OkStatus();
}

// Tensors in `tensor_content` are parsed level by level, out of reach of protobuf's own limit.
class Nesting {
 public:
  Nesting() { ++depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

  static bool IsTooDeep() { return depth_ > kMaxVariantDepth + 1; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace

void ToMessage(const Variant& value, wire::VariantTensorDataProto& message) {
  if (value.kind == Variant::Kind::kUnset) return;
  if (value.kind == Variant::Kind::kDataset) {
    throw Error(Unimplemented("a dataset cannot be sent to TensorFlow"));
  }
  if (value.kind == Variant::Kind::kSparsePart) {
    message.set_type_name(std::string(kSparsePartName));
  } else if (value.kind == Variant::Kind::kList) {
    message.set_type_name(std::string(kListName));
    message.set_metadata(ListMetadata(value));
  } else {
    message.set_type_name(std::string(kOptionalName));
    message.set_metadata(std::string(1, value.kind == Variant::Kind::kSome ? '\1' : '\0'));
  }
  for (const Tensor& item : value.items) {
    if (item.has_value()) ToMessage(item, *message.add_tensors());
  }
}

Result<Variant> FromMessage(const wire::VariantTensorDataProto& message) {
  Variant value;
  if (message.type_name().empty()) return value;
  const bool is_list = message.type_name() == kListName;
  const bool is_sparse_part = message.type_name() == kSparsePartName;
  if (!is_list && !is_sparse_part && message.type_name() != kOptionalName) {
    return Unimplemented("Shoal has no variants of the kind '", message.type_name(), "'");
  }
  const Nesting nesting;
  if (Nesting::IsTooDeep()) return InvalidArgument("lists and optionals nest too deeply");
  for (const wire::TensorProto& tensor : message.tensors()) {
    SHOAL_ASSIGN_OR_RETURN(Tensor item, FromMessage(tensor));
    value.items.push_back(value.Admit(std::move(item)));
  }
  if (is_sparse_part) {
    value.kind = Variant::Kind::kSparsePart;
  } else if (is_list) {
    value.kind = Variant::Kind::kList;
    SHOAL_RETURN_IF_ERROR(ReadListMetadata(message.metadata(), value));
  } else if (message.metadata().size() == 1) {
    value.kind = message.metadata()[0] != 0 ? Variant::Kind::kSome : Variant::Kind::kNone;
  } else {
    return InvalidArgument("the description of an optional is malformed");
  }
  return value;
}

}  // namespace shoal
