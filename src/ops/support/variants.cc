#include "ops/support/variants.h"

#include "base/errors.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"

namespace shoal {
namespace {

using Kind = Variant::Kind;

const Variant& OnlyElement(const Tensor& tensor) {
  if (tensor.dtype() != kVariantType || tensor.size() != 1) {
    throw Error(
        InvalidArgument("expected one list or optional, not ", tensor.dtype(), tensor.shape()));
  }
  return *tensor.data<Variant>();
}

void AddTo(Variant& sum, const Variant& term) {
  if (term.kind == Kind::kUnset) return;
  if (sum.kind == Kind::kUnset) {
    sum = term;
    return;
  }
  if (sum.kind != term.kind || sum.item_type != term.item_type) {
    throw Error(InvalidArgument("only lists of one type add up, or optionals that are alike"));
  }
  if (sum.items.size() != term.items.size()) {
    throw Error(InvalidArgument("cannot add ", term.items.size(), " items to ", sum.items.size()));
  }
  sum.item_shape = MergeShapes(sum.item_shape, term.item_shape, "the items' shapes").ValueOrThrow();
  for (size_t i = 0; i < sum.items.size(); ++i) {
    sum.items[i] = sum.Admit(AddAny(std::move(sum.items[i]), term.items[i]));
  }
}

}  // namespace

const Variant& ListIn(const Tensor& tensor) {
  const Variant& value = OnlyElement(tensor);
  if (value.kind != Kind::kList) throw Error(InvalidArgument("its input is not a list"));
  return value;
}

const Variant& OptionalIn(const Tensor& tensor) {
  const Variant& value = OnlyElement(tensor);
  if (value.kind != Kind::kNone && value.kind != Kind::kSome) {
    throw Error(InvalidArgument("its input is not an optional"));
  }
  return value;
}

Tensor ZerosLikeAny(const Tensor& tensor) {
  if (!tensor.has_value()) return {};
  if (tensor.dtype() != kVariantType) return Tensor::Zeros(tensor.dtype(), tensor.shape());
  Tensor zeros = tensor.Copy();
  for (Variant& value : std::span(zeros.mutable_data<Variant>(), zeros.size())) {
    for (Tensor& item : value.items) item = ZerosLikeAny(item);
  }
  return zeros;
}

Tensor AddAny(Tensor a, const Tensor& b) {
  if (!b.has_value()) return a;
  if (!a.has_value()) return b;
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) {
    throw Error(InvalidArgument("cannot add ", b.dtype(), b.shape(), " to ", a.dtype(), a.shape()));
  }
  if (kNumberTypes.Has(a.dtype())) return MapElements(simd::Op::kAdd, std::move(a), b);
  if (a.dtype() != kVariantType)
    throw Error(InvalidArgument("cannot add up ", a.dtype(), " items"));
  if (!a.IsExclusive()) a = a.Copy();
  for (int64_t i = 0; i < a.size(); ++i) AddTo(a.mutable_data<Variant>()[i], b.data<Variant>()[i]);
  return a;
}

}  // namespace shoal
