#include "kernel/array_shapes.h"

#include <algorithm>

#include "tensor/elements.h"

namespace shoal {

int64_t AddSizes(int64_t a, int64_t b) {
  if (a == kUnknownDim || b == kUnknownDim) return kUnknownDim;
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    throw Error(InvalidArgument("a size of ", a, " + ", b, " is too large"));
  }
  return sum;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknownDim || b == kUnknownDim) return kUnknownDim;
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw Error(InvalidArgument("a size of ", a, " * ", b, " is too large"));
  }
  return product;
}

Result<PartialShape> MergeShapes(const PartialShape& a, const PartialShape& b,
                                 std::string_view what) {
  if (std::optional<PartialShape> merged = a.Merge(b)) return *std::move(merged);
  return InvalidArgument(what, " must have the same shape, but have ", a, " and ", b);
}

Result<PartialShape> AxesFrom(const PartialShape& shape, int first, std::string_view what) {
  if (!shape.has_rank()) return shape;
  if (shape.rank() >= first) return shape.Slice(first, shape.rank());
  return InvalidArgument(what, " must be at least rank ", first, ", but has shape ", shape);
}

Result<PartialShape> AxesAfter(const PartialShape& shape, const PartialShape& prefix,
                               std::string_view what, std::string_view prefix_what) {
  if (!shape.has_rank() || !prefix.has_rank()) return PartialShape::Unknown();
  if (shape.rank() >= prefix.rank() && shape.Slice(0, prefix.rank()).CouldBe(prefix)) {
    return shape.Slice(prefix.rank(), shape.rank());
  }
  return InvalidArgument("the shape ", shape, " of ", what, " must begin with the shape ", prefix,
                         " of ", prefix_what);
}

Status CheckScalarInput(ShapeContext& context, int index, std::string_view what) {
  return InputOfRank(context, index, 0, what).status();
}

Result<std::optional<int64_t>> KnownIndex(ShapeContext& context, int index, std::string_view what) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, index, what));
  const Tensor* value = context.value(index);
  return value != nullptr ? std::optional(IndexAt(*value)) : std::nullopt;
}

Result<int64_t> KnownSize(ShapeContext& context, int index, std::string_view what) {
  SHOAL_ASSIGN_OR_RETURN(const std::optional<int64_t> size, KnownIndex(context, index, what));
  if (size && *size < 0) return InvalidArgument(what, " must not be negative, but is ", *size);
  return size.value_or(kUnknownDim);
}

Result<PartialShape> KnownSizes(ShapeContext& context, int index, std::string_view what) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, index, 1, what).status());
  if (const Tensor* sizes = context.value(index)) {
    for (int64_t i = 0; i < sizes->size(); ++i) {
      if (IndexAt(*sizes, i) >= 0) continue;
      return InvalidArgument(what, '[', i, "] must be >= 0, but is ", IndexAt(*sizes, i));
    }
  }
  return context.ValueAsShape(index);
}

PartialShape HeldShape(const ShapeContext& context, int index) {
  const std::vector<PartialShape> shapes = context.handle_shapes(index);
  return shapes.size() == 1 ? shapes[0] : PartialShape::Unknown();
}

int64_t BoundedProduct(const Tensor& sizes) {
  constexpr int64_t kBound = int64_t{1} << 31;
  if (!sizes.has_value()) return kBound;
  int64_t product = 1;
  for (int64_t i = 0; i < std::min<int64_t>(sizes.size(), kMaxRank); ++i) {
    product = std::min(kBound, product * std::clamp<int64_t>(IndexAt(sizes, i), 0, kBound));
  }
  return product;
}

Tensor IndexTensor(DType dtype, Shape shape, std::span<const int64_t> values) {
  if (dtype == DType::kInt64) return Tensor::Of(std::move(shape), values);
  Tensor tensor(dtype, std::move(shape));
  auto* out = tensor.mutable_data<int32_t>();
  for (const int64_t value : values) {
    if (static_cast<int32_t>(value) != value) {
      throw Error(InvalidArgument(value, " does not fit int32; ask for an int64 result"));
    }
    *out++ = static_cast<int32_t>(value);
  }
  return tensor;
}

Result<int> RankFromEither(ShapeContext& context, int64_t entries, std::string_view what) {
  if (MergeSize(entries, context.input(0).rank()) && entries <= kMaxRank) {
    return static_cast<int>(entries);
  }
  return InvalidArgument(what, " has shape ", context.input(1), ", but needs an entry for each ",
                         "axis of shape ", context.input(0));
}

}  // namespace shoal
