#pragma once

#include "data/captured_function.h"

// Datasets that carry a state from one element to the next. Their function takes the state and
// then the element.

namespace shoal::data {

// The function gives the next state and then an element. If it fails with kOutOfRange, that ends
// the dataset, unless it `keeps_cardinality`.
DatasetPtr Scanned(const DatasetPtr& input, Element state, const CapturedFunction& function,
                   bool keeps_cardinality);
// The function gives the next state, and the one element is the last state.
DatasetPtr Reduced(const DatasetPtr& input, Element state, const CapturedFunction& function);
// It gives the input's element once it is sure that there is exactly one, and fails otherwise.
DatasetPtr SingleElementOf(const DatasetPtr& input);

}  // namespace shoal::data
