#include "cluster/codec.h"

#include "base/buffer_pool.h"
#include "base/errors.h"
#include "graph/function_body.h"
#include "graph/graph_size.h"
#include "tensor/storage.h"

namespace shoal {

// The byte in the header makes a list of tensors as easy to bound as any other.
void Encoder::Move(Tensor tensor) {
  Put(tensor.has_value());
  if (tensor.has_value()) frame_.tensors.push_back(std::move(tensor));
}

void Decoder::Charge() {
  if (!ok() || charge_->AddWithReserve(std::exchange(uncharged_, 0), "a request").ok()) return;
  is_refused_ = true;
  Fail();
}

Status Decoder::Refusal() {
  // The reading was cut short on purpose, which is no fault of the frame.
  if (is_refused_ || ok()) bytes_ = ByteReader("");
  return ResourceExhausted("out of memory for the graph, feeds or constants; ", DescribeMemory());
}

void Decoder::Get(std::string& text) {
  const std::string_view bytes = bytes_.String();
  Hold(bytes.size());
  if (ok()) text = bytes;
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
    Hold(name.size() + sizeof(std::string) + sizeof(AttrValue));
    attrs.Set(name, ReadAttrValue());
  }
}

void Decoder::Get(std::vector<NodeDef>& nodes) {
  const size_t count = bytes_.Count();
  CheckGraphSize(count).ok() ? GetSeveral(count, nodes) : Fail();
}

// Zero says that the function follows. Any other number counts, from one, those that have ended.
void Encoder::Put(const Function& function) {
  if (const auto known = functions_.find(function.get()); known != functions_.end())
    return Put(known->second);
  (*this)(size_t{0}, *function);
  functions_.emplace(function.get(), functions_.size() + 1);
}

// Null if the frame is malformed.
Function Decoder::ReadFunction() {
  auto number = Read<size_t>();
  if (number == 0) {
    if (open_functions_ == kMaxFunctionDepth) return nullptr;
    const int outer_depth = std::exchange(inner_depth_, 0);
    ++open_functions_;
    const auto function = std::make_shared<const FunctionDef>(Read<FunctionDef>());
    --open_functions_;
    functions_.emplace_back(function, std::exchange(inner_depth_, outer_depth) + 1);
    number = functions_.size();
  }
  if (number > functions_.size()) return nullptr;
  const auto& [function, depth] = functions_[number - 1];
  inner_depth_ = std::max(inner_depth_, depth);
  return depth <= kMaxFunctionDepth ? function : nullptr;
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
    case AttrKind::kFunction:
      return Put(value.AsFunction());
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
    case AttrKind::kFunction:
      if (Function function = ReadFunction()) return function;
  }
  Fail();
  return 0;
}

}  // namespace shoal
