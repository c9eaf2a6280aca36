#pragma once

#include "base/counted_allocator.h"
#include "ops/parsing/example_parser.h"

namespace shoal {

// The lists of a feature whose size is known only once all records have been seen. A row is one
// record's Feature, or one step of its FeatureList.
struct ValueRows {
  // Lays out the values, as the spec's form asks. A padded feature is padded with the one element
  // of `padding` or, if that is null, with zeros.
  ParsedFeature Assemble(const ExampleBatch& batch, const FeatureSpec& spec, const Tensor* padding);

  // Each has passed CountValues, and has the spec's type or none.
  CountedVector<ValueList> lists;
  // The number of values in each list.
  CountedVector<int64_t> counts;
  // For a feature list, the row at which each record begins, and then the number of rows.
  CountedVector<int64_t> first_rows;
};

}  // namespace shoal
