#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "shoal/half.h"

namespace shoal {

// The numbers are TensorFlow's.
enum class DType : uint8_t {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,     // Elements are TensorString.
  kComplex64 = 8,  // Elements are std::complex<float>.
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kFloat16 = 19,
  kResource = 20,  // Elements name state that a task holds, such as a variable or a queue.
  kUInt32 = 22,
  kUInt64 = 23,
};

struct ResourceHandle;
class TensorString;

// "float32", "int64" and so on.
std::string_view ToString(DType dtype);
// Empty if no supported type has that number.
std::optional<DType> DTypeFromNumber(int64_t number);

// Bytes per element; 0 for strings and resources, whose elements are not plain bytes.
constexpr size_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kInt8:
    case DType::kUInt8:
      return 1;
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kUInt64:
    case DType::kFloat64:
    case DType::kComplex64:
      return 8;
    default:
      return 0;
  }
}

constexpr bool IsPlain(DType dtype) { return SizeOf(dtype) != 0; }
constexpr bool IsFloating(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}
constexpr bool IsInteger(DType dtype) {
  return IsPlain(dtype) && !IsFloating(dtype) && dtype != DType::kBool &&
         dtype != DType::kComplex64;
}

// Whether T is a string that a tensor can be made from, but does not hold.
template <typename T>
inline constexpr bool kIsText =
    std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;

// The DType whose elements are T, or are made from T.
template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (sizeof(T) <= 2) return sizeof(T) == 1 ? DType::kInt8 : DType::kInt16;
    return sizeof(T) == 4 ? DType::kInt32 : DType::kInt64;
  } else if constexpr (std::is_integral_v<T>) {
    if (sizeof(T) <= 2) return sizeof(T) == 1 ? DType::kUInt8 : DType::kUInt16;
    return sizeof(T) == 4 ? DType::kUInt32 : DType::kUInt64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (kIsText<T> || std::is_same_v<T, TensorString>) {
    return DType::kString;
  } else if constexpr (std::is_same_v<T, ResourceHandle>) {
    return DType::kResource;
  } else {
    // Recognised by its members, so that this header need not include <complex>.
    static_assert(std::is_same_v<decltype(T().imag()), float>, "not a tensor element type");
    return DType::kComplex64;
  }
}

}  // namespace shoal
