#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/scratch.h"
#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// Bytes from one element to the next in memory, for strings and resources too.
size_t ElementStride(DType dtype);

// Copies `count` elements of any type, on this thread. Positions are flat and unchecked.
void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index,
                  int64_t count);

// Element `index` of an int32 or int64 tensor.
inline int64_t IndexAt(const Tensor& tensor, int64_t index = 0) {
  return tensor.dtype() == DType::kInt32 ? tensor.data<int32_t>()[index]
                                         : tensor.data<int64_t>()[index];
}
// All the elements of an int32 or int64 tensor.
std::vector<int64_t> Indices(const Tensor& tensor);
// The same for a tensor that grows with the data, as axes and sizes do not.
IndexList ScratchIndices(const Tensor& tensor);

// Equal type, shape and bits.
bool Identical(const Tensor& a, const Tensor& b);

// At most `limit` elements (all if negative), nested by axis: "[[1 2][3...]]"; a scalar is bare.
std::string Summarize(const Tensor& tensor, int64_t limit);

// byte_size() or, for strings, the size of the elements and of the bytes outside them.
size_t ContentBytes(const Tensor& tensor);

}  // namespace shoal
