#pragma once

#include <cstdint>
#include <span>

#include "shoal/tensor.h"
#include "simd/elementwise.h"

namespace shoal {

// Combines row i of `updates` into row rows[i] of `table`, both seen as rows of `row_elements`.
// Op::kCopy overwrites, and takes any type. A scalar `updates` stands for every element. Negative
// rows are skipped; the others are not checked.
//
// A large job uses all cores, but a row that repeats gets its updates on one thread and in order,
// so the result does not depend on the number of threads.
void ScatterRows(simd::Op op, const Tensor& updates, std::span<const int64_t> rows,
                 int64_t row_elements, Tensor& table);

}  // namespace shoal
