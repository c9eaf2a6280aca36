#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "shoal/dtype.h"

namespace shoal {

// A set of element types, usable as a template argument.
struct TypeSet {
  constexpr TypeSet() = default;
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits |= 1U << static_cast<int>(dtype);
  }
  constexpr bool Has(DType dtype) const { return ((bits >> static_cast<int>(dtype)) & 1U) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits |= bits;
    return other;
  }

  uint32_t bits = 0;
};

std::string ToString(TypeSet types);

inline constexpr TypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
inline constexpr TypeSet kSignedTypes = kIndexTypes | TypeSet{DType::kInt8, DType::kInt16};
inline constexpr TypeSet kUnsignedTypes = {DType::kUInt8, DType::kUInt16, DType::kUInt32,
                                           DType::kUInt64};
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kFloatTypes = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                        DType::kFloat64};
inline constexpr TypeSet kComplexTypes = {DType::kComplex64};
inline constexpr TypeSet kRealTypes = kIntegerTypes | kFloatTypes;
inline constexpr TypeSet kNumberTypes = kRealTypes | kComplexTypes;
inline constexpr TypeSet kPlainTypes = kNumberTypes | TypeSet{DType::kBool};
inline constexpr TypeSet kAllTypes = kPlainTypes | TypeSet{DType::kString, DType::kResource};

}  // namespace shoal
