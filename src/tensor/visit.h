#pragma once

#include <complex>

#include "base/errors.h"
#include "shoal/tensor_string.h"
#include "tensor/resource_handle.h"
#include "tensor/type_set.h"

namespace shoal {

using Complex64 = std::complex<float>;

namespace detail {

template <TypeSet kTypes, typename R, typename Visitor, typename T, typename... Rest>
R VisitAmong(DType dtype, Visitor& visitor) {
  if constexpr (kTypes.Has(DTypeOf<T>())) {
    if (dtype == DTypeOf<T>()) return visitor.template operator()<T>();
  }
  if constexpr (sizeof...(Rest) > 0) {
    return VisitAmong<kTypes, R, Visitor, Rest...>(dtype, visitor);
  } else {
    throw Error(Unimplemented("type ", dtype, " is not one of ", kTypes));
  }
}

}  // namespace detail

// Calls the visitor with the C++ type of `dtype`, instantiating it only for kTypes:
//   VisitType<kFloatTypes, Status>(x.dtype(), [&]<typename T>() { ... });
// A type outside the set throws Error(kUnimplemented).
template <TypeSet kTypes, typename R = void, typename Visitor>
R VisitType(DType dtype, Visitor&& visitor) {
  return detail::VisitAmong<kTypes, R, Visitor, float, int32_t, int64_t, double, bool, Float16,
                            BFloat16, int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t,
                            Complex64, TensorString, ResourceHandle>(dtype, visitor);
}

}  // namespace shoal
