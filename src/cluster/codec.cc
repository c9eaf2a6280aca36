#include "cluster/codec.h"

#include "graph/graph_size.h"
#include "tensor/storage.h"

namespace shoal {

// The byte in the header makes a list of tensors as easy to bound as any other.
void Encoder::Move(Tensor tensor) {
  Put(tensor.has_value());
  if (tensor.has_value()) frame_.tensors.push_back(std::move(tensor));
}

void Decoder::Get(Tensor& tensor) {
  if (!Read<bool>()) return;
  if (next_tensor_ == tensors_.size()) return Fail();
  tensor = std::move(tensors_[next_tensor_++]);
}

void Encoder::Put(const PartialShape& shape) {
  Put(shape.rank() + 1);
  for (const int64_t size : shape.dims()) Put(size + 1);
}

void Decoder::Get(PartialShape& shape) {
  const auto rank_plus_one = Read<uint64_t>();
  if (rank_plus_one > kMaxRank + 1) return Fail();
  shape = PartialShape::OfRank(static_cast<int>(rank_plus_one) - 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto size_plus_one = Read<int64_t>();
    if (size_plus_one < 0) return Fail();
    shape.set_dim(axis, size_plus_one - 1);
  }
}

void Decoder::Get(Shape& shape) try {
  shape = Read<PartialShape>().ToShape();
} catch (const Error&) {
  Fail();
}

void Encoder::Put(const Status& status) {
  Put(status.code());
  if (!status.ok()) (*this)(status.message(), status.node());
}

void Decoder::Get(Status& status) {
  const auto code = Read<uint64_t>();
  if (code == 0) return;
  if (code > static_cast<uint64_t>(Code::kUnauthenticated)) return Fail();
  auto message = Read<std::string>();
  status = Status(static_cast<Code>(code), std::move(message), Read<std::string>());
}

void Encoder::Put(const Attrs& attrs) {
  Put(attrs.size());
  for (const auto& [name, value] : attrs) (*this)(name, value);
}

void Decoder::Get(Attrs& attrs) {
  constexpr size_t kMaxAttrs = 4096;
  const size_t count = bytes_.Count();
  if (count > kMaxAttrs) return Fail();
  for (size_t i = 0; i < count && ok(); ++i) {
    const std::string_view name = bytes_.String();
    attrs.Set(name, ReadAttrValue());
  }
}

void Decoder::Get(std::vector<NodeDef>& nodes) {
  const size_t count = bytes_.Count();
  CheckGraphSize(count).ok() ? GetSeveral(count, nodes) : Fail();
}

// For each kind of attr: its name, and the type that it is written as.
#define SHOAL_FOR_EACH_ATTR_KIND(X) \
  X(Int, int64_t)                   \
  X(Float, float)                   \
  X(Bool, bool)                     \
  X(Type, DType)                    \
  X(String, std::string)            \
  X(Shape, PartialShape)            \
  X(Tensor, Tensor)

void Encoder::Put(const AttrValue& value) {
  Put(value.kind());
  switch (value.kind()) {
#define SHOAL_PUT(Name, T)        \
  case AttrKind::k##Name:         \
    return Put(value.As##Name()); \
  case AttrKind::k##Name##s:      \
    return Put(value.As##Name##s());
    SHOAL_FOR_EACH_ATTR_KIND(SHOAL_PUT)
#undef SHOAL_PUT
  }
}

AttrValue Decoder::ReadAttrValue() {
  const auto kind = Read<AttrKind>();
  // A constant outlives the frame, so it must not stay in the sender's memory.
  if (kind == AttrKind::kTensor) return KeepInput(Read<Tensor>());
  switch (kind) {
#define SHOAL_READ(Name, T)  \
  case AttrKind::k##Name:    \
    return Read<T>();        \
  case AttrKind::k##Name##s: \
    return Read<std::vector<T>>();
    SHOAL_FOR_EACH_ATTR_KIND(SHOAL_READ)
#undef SHOAL_READ
  }
  Fail();
  return 0;
}

}  // namespace shoal
