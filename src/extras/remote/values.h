#pragma once

#include <span>
#include <vector>

#include "shoal/computation.h"

// Tuples exist only on the client. Everywhere else a value is the list of its arrays, depth first.
namespace shoal::remote {

size_t CountArrays(const Type& type);
std::vector<Type> ArrayTypesOf(const Type& type);
std::vector<Tensor> ArraysOf(const Value& value);
// Takes the value's arrays from the front of `arrays`.
Value AssembleValue(const Type& type, std::span<Tensor>& arrays);

}  // namespace shoal::remote
