#pragma once

#include <nanobind/nanobind.h>

#include "shoal/tensor.h"

// Tensors as NumPy arrays, and back. Everything here needs the GIL.
namespace shoal::python {

void ImportNumpy();

// Whether it is a NumPy array or scalar.
bool IsNumpy(nanobind::handle value);

// A copy of what np.asarray(value, dtype) would give. Strings may be bytes, or str for UTF-8.
Tensor CopyToTensor(nanobind::handle value, DType dtype);
// The same, with the element type of `array`, which is NumPy's.
Tensor CopyToTensor(nanobind::handle array);
// Like CopyToTensor, but a large array is borrowed. Call DropReturnedArrays after its use.
Tensor LendToTensor(nanobind::handle value, DType dtype);
// The engine gives a borrowed array back on any thread, without the GIL. This lets go of them.
void DropReturnedArrays();

// From this size on, sharing memory with NumPy costs less than copying it.
inline constexpr size_t kShareFromBytes = 8 << 10;

// An array that is the caller's own. It takes over the elements if the tensor is exclusive.
nanobind::object ToArray(Tensor tensor);
// The same, but rank 0 gives a NumPy scalar, or bytes.
nanobind::object ToArrayOrScalar(Tensor tensor);

}  // namespace shoal::python
