#include "tensor/variant.h"

#include <algorithm>

#include "base/errors.h"
#include "base/memory_limit.h"
#include "tensor/elements.h"
#include "tensor/resource_handle.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

[[noreturn]] void ThrowTooDeep() {
  throw Error(InvalidArgument("lists and optionals nest more than ", kMaxVariantDepth, " deep"));
}

void PutShape(std::string& out, const PartialShape& shape) {
  PutVarint(out, shape.rank() + 1);
  for (const int64_t size : shape.dims()) PutVarint(out, static_cast<uint64_t>(size) + 1);
}

PartialShape ReadShape(ByteReader& in) {
  const uint64_t rank_plus_one = in.Varint();
  if (rank_plus_one > kMaxRank + 1) in.Fail();
  if (rank_plus_one == 0 || !in.ok()) return PartialShape::Unknown();
  std::vector<int64_t> dims(rank_plus_one - 1);
  for (int64_t& size : dims) size = static_cast<int64_t>(in.Varint() - 1);
  return PartialShape(dims);
}

DType ReadType(ByteReader& in) {
  return DTypeFromNumber(in.Fixed<uint8_t>()).value_or(DType::kInvalid);
}

void PutItem(std::string& out, const Tensor& item, MemoryCharge& charge) {
  PutFixed(out, item.dtype());
  if (!item.has_value()) return;
  PutShape(out, item.shape());
  const size_t size = out.size() + ContentBytes(item);
  if (size > charge.bytes()) charge.Resize(size, "sending a list").ThrowIfError();
  if (IsPlain(item.dtype())) {
    out.append(item.data<char>(), item.byte_size());
    return;
  }
  for (int64_t i = 0; i < item.size(); ++i) {
    if (item.dtype() == DType::kString) {
      PutString(out, item.strings()[i]);
    } else if (item.dtype() == DType::kResource) {
      PutHandle(out, item.data<ResourceHandle>()[i]);
    } else {
      PutVariant(out, item.data<Variant>()[i], charge);
    }
  }
}

Variant ReadAtDepth(ByteReader& in, int depth);

Tensor ReadItem(ByteReader& in, int depth) {
  const DType dtype = ReadType(in);
  if (dtype == DType::kInvalid) return {};
  const Shape shape = ReadShape(in).ToShape();
  if (shape.num_elements() > in.remaining() / std::max<size_t>(1, SizeOf(dtype))) in.Fail();
  if (!in.ok()) return {};
  Tensor item(dtype, shape);
  if (IsPlain(dtype)) {
    const std::string_view bytes = in.Bytes(item.byte_size());
    if (dtype == DType::kBool) {
      std::ranges::transform(bytes, item.mutable_data<bool>(), [](char byte) { return byte != 0; });
    } else {
      std::ranges::copy(bytes, item.mutable_data<char>());
    }
    return item;
  }
  for (int64_t i = 0; i < item.size(); ++i) {
    if (dtype == DType::kString) {
      item.SetString(i, in.String());
    } else if (dtype == DType::kResource) {
      item.mutable_data<ResourceHandle>()[i] = ReadHandle(in);
    } else {
      item.mutable_data<Variant>()[i] = ReadAtDepth(in, depth + 1);
    }
  }
  return item;
}

Variant ReadAtDepth(ByteReader& in, int depth) {
  if (depth > kMaxVariantDepth) ThrowTooDeep();
  Variant value{.kind = in.Fixed<Variant::Kind>()};
  if (value.kind > Variant::Kind::kSparsePart) in.Fail();
  value.item_type = ReadType(in);
  value.item_shape = ReadShape(in);
  value.max_size = static_cast<int64_t>(in.Varint() - 1);
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    value.items.push_back(value.Admit(ReadItem(in, depth)));
  }
  return value;
}

}  // namespace

Tensor Variant::Admit(Tensor item) {
  if (item.dtype() == kVariantType) {
    for (const Variant& inner : std::span(item.data<Variant>(), item.size())) {
      if (inner.depth >= kMaxVariantDepth) ThrowTooDeep();
      depth = std::max(depth, inner.depth + 1);
    }
  }
  return KeepInput(std::move(item));
}

Tensor VariantTensor(Variant value) {
  Tensor tensor(kVariantType, Shape());
  *tensor.mutable_data<Variant>() = std::move(value);
  return tensor;
}

void PutVariant(std::string& out, const Variant& value, MemoryCharge& charge) {
  if (value.kind == Variant::Kind::kDataset) {
    throw Error(InvalidArgument(
        "a dataset cannot leave its task; build a pipeline and its iterator on one device"));
  }
  PutFixed(out, value.kind);
  PutFixed(out, value.item_type);
  PutShape(out, value.item_shape);
  PutVarint(out, static_cast<uint64_t>(value.max_size) + 1);
  PutVarint(out, value.items.size());
  for (const Tensor& item : value.items) PutItem(out, item, charge);
}

Variant ReadVariant(ByteReader& in) { return ReadAtDepth(in, 0); }

}  // namespace shoal
