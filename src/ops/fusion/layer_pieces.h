#pragma once

#include <optional>

#include "shoal/tensor.h"
#include "simd/matmul.h"

// A concatenation before a product, or a split after it, seen as matrices that lie side by side.

namespace shoal {

struct ColumnRange {
  int64_t width() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

// How many columns of `whole`, seen as a matrix of `rows` rows, a part of that shape takes. Empty
// unless it differs only along the first axis of those that make up a row, and so takes adjacent
// columns of every row. `whole` must have elements.
std::optional<int64_t> WidthOfPart(const Shape& whole, int64_t rows, const Shape& part);

// Like simd::MultiplyLayer, but pieces too narrow for that to pay are copied after all.
void MultiplyPieces(simd::LayerProduct product);

}  // namespace shoal
