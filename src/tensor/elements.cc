#include "tensor/elements.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tensor/string_arena.h"
#include "tensor/variant.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

// The shorter of two spellings that reads back as the same number.
template <typename T>
std::string FormatReal(T value, int few_digits, int all_digits) {
  char text[40];
  std::snprintf(text, sizeof(text), "%.*g", few_digits, static_cast<double>(value));
  if (static_cast<T>(std::strtod(text, nullptr)) != value) {
    std::snprintf(text, sizeof(text), "%.*g", all_digits, static_cast<double>(value));
  }
  return text;
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == kVariantType) return "<variant>";
  return VisitType<kAllTypes, std::string>(tensor.dtype(), [&]<typename T>() -> std::string {
    const T& value = tensor.data<T>()[index];
    if constexpr (std::is_same_v<T, TensorString>) {
      return value.str();
    } else if constexpr (std::is_same_v<T, ResourceHandle>) {
      const auto& [device, container, kind, name] = value.names();
      return StrCat("<", kind, " ", container, "/", name, ">");
    } else if constexpr (std::is_same_v<T, Complex64>) {
      return StrCat("(", value.real(), ",", value.imag(), ")");
    } else if constexpr (std::is_same_v<T, double>) {
      return FormatReal(value, 15, 17);
    } else if constexpr (std::is_integral_v<T>) {
      return StrCat(+value);
    } else {
      return FormatReal(static_cast<float>(value), 6, 9);
    }
  });
}

void AppendAxis(const Tensor& tensor, int axis, int64_t limit, int64_t& next, std::string& out) {
  const bool is_last = axis + 1 == tensor.rank();
  out += '[';
  for (int64_t i = 0; i < tensor.dim(axis); ++i) {
    if (next >= limit) {
      if (is_last || i == 0 || axis == 0) out += "...";
      break;
    }
    if (!is_last) {
      AppendAxis(tensor, axis + 1, limit, next, out);
      continue;
    }
    if (i > 0) out += ' ';
    out += FormatElement(tensor, next++);
  }
  out += ']';
}

}  // namespace

size_t ElementStride(DType dtype) {
  if (dtype == DType::kString) return sizeof(TensorString);
  if (dtype == kVariantType) return sizeof(Variant);
  return dtype == DType::kResource ? sizeof(ResourceHandle) : SizeOf(dtype);
}

void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index,
                  int64_t count) {
  if (const size_t width = SizeOf(from.dtype()); width != 0) {
    std::memcpy(to.mutable_data<char>() + to_index * width, from.data<char>() + from_index * width,
                count * width);
  } else if (from.dtype() == DType::kString) {
    StringArena::Of(to).Copy(to.mutable_data<TensorString>() + to_index,
                             from.data<TensorString>() + from_index, count);
  } else if (from.dtype() == kVariantType) {
    std::copy_n(from.data<Variant>() + from_index, count, to.mutable_data<Variant>() + to_index);
  } else {
    std::copy_n(from.data<ResourceHandle>() + from_index, count,
                to.mutable_data<ResourceHandle>() + to_index);
  }
}

template <typename Vector>
static Vector Widened(const Tensor& tensor) {
  if (tensor.dtype() == DType::kInt32) {
    return {tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.size()};
  }
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size()};
}

std::vector<int64_t> Indices(const Tensor& tensor) { return Widened<std::vector<int64_t>>(tensor); }
IndexList ScratchIndices(const Tensor& tensor) { return Widened<IndexList>(tensor); }

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == kVariantType) return a.raw() == b.raw();
  if (a.dtype() == DType::kString) return std::ranges::equal(a.strings(), b.strings());
  if (a.dtype() == DType::kResource) {
    return std::equal(a.data<ResourceHandle>(), a.data<ResourceHandle>() + a.size(),
                      b.data<ResourceHandle>(),
                      [](const auto& x, const auto& y) { return x.names() == y.names(); });
  }
  return std::memcmp(a.raw(), b.raw(), a.byte_size()) == 0;
}

std::string Summarize(const Tensor& tensor, int64_t limit) {
  if (tensor.rank() == 0) return FormatElement(tensor, 0);
  if (tensor.size() == 0) return "[]";
  std::string out;
  int64_t next = 0;
  AppendAxis(tensor, 0, limit < 0 ? tensor.size() : limit, next, out);
  return out;
}

size_t ContentBytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.byte_size();
  return tensor.strings().size_bytes() + StringArena::OutsideBytes(tensor);
}

}  // namespace shoal
