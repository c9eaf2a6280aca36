#include "shoal/dtype.h"

#include <cmath>
#include <utility>
#include <vector>

#include "base/str_cat.h"
#include "tensor/type_set.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::kBool, "bool"},         {DType::kInt8, "int8"},           {DType::kInt16, "int16"},
    {DType::kInt32, "int32"},       {DType::kInt64, "int64"},         {DType::kUInt8, "uint8"},
    {DType::kUInt16, "uint16"},     {DType::kUInt32, "uint32"},       {DType::kUInt64, "uint64"},
    {DType::kFloat16, "float16"},   {DType::kBFloat16, "bfloat16"},   {DType::kFloat32, "float32"},
    {DType::kFloat64, "float64"},   {DType::kComplex64, "complex64"}, {DType::kString, "string"},
    {DType::kResource, "resource"}, {kVariantType, "variant"}};

}  // namespace

std::string_view ToString(DType dtype) {
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return name;
  }
  return "invalid";
}

std::optional<DType> DTypeFromNumber(int64_t number) {
  if (number < 0 || number > 31) return std::nullopt;
  const auto dtype = static_cast<DType>(number);
  return kEdgeTypes.Has(dtype) ? std::optional(dtype) : std::nullopt;
}

std::string ToString(TypeSet types) {
  std::vector<std::string_view> names;
  for (const auto& [dtype, name] : kNames) {
    if (types.Has(dtype)) names.push_back(name);
  }
  return StrJoin(names);
}

Float16::Float16(float value) {
  constexpr uint32_t kInfinity = 0x7f800000U;
  constexpr uint32_t kRoundsToInfinity = 0x477ff000U;  // 65520
  constexpr uint32_t kSmallestNormal = 0x38800000U;    // 2^-14
  const auto wide = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = wide & 0x7fffffffU;
  uint32_t narrow = 0;
  if (magnitude > kInfinity) {
    narrow = 0x7e00U | ((magnitude >> 13) & 0x3ffU);
  } else if (magnitude >= kRoundsToInfinity) {
    narrow = 0x7c00U;
  } else if (magnitude >= kSmallestNormal) {
    narrow = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  } else {
    // Beside 0.5 a float's last place is 2^-24, a subnormal's unit, so the addition rounds for us.
    narrow = std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  }
  bits = static_cast<uint16_t>(((wide >> 16) & 0x8000U) | narrow);
}

Float16::operator float() const {
  const uint32_t magnitude = bits & 0x7fffU;
  uint32_t wide = 0;
  if (magnitude >= 0x7c00U) {
    wide = 0x7f800000U | (magnitude << 13);
  } else if (magnitude >= 0x400U) {
    wide = (magnitude << 13) + (112U << 23);
  } else {
    wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(((bits & 0x8000U) << 16) | wide);
}

}  // namespace shoal
