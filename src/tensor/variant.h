#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/counted_allocator.h"
#include "shoal/tensor.h"
#include "tensor/type_set.h"

namespace shoal {

class MemoryCharge;

// TensorFlow's number for the type whose elements are Variants. Such tensors only pass between the
// nodes of a step, so the public DType has no name for it, and kAllTypes leaves it out.
inline constexpr auto kVariantType = static_cast<DType>(21);
// For the ops that pass tensors on without looking at their elements.
inline constexpr TypeSet kEdgeTypes = kAllTypes | TypeSet{kVariantType};

namespace data {
class Dataset;
}  // namespace data

// One value of a kind that no other type of tensor holds: a list, an optional tuple, a part of a
// sparse tensor, or a dataset.
struct Variant {
  // A kSparsePart has one item: the indices, the values or the dense shape.
  enum class Kind : uint8_t { kUnset, kList, kNone, kSome, kSparsePart, kDataset };

  // Fit to be one of `items`, as by KeepInput. Throws Error if lists nest too deeply.
  Tensor Admit(Tensor item);

  Kind kind = Kind::kUnset;
  // How many levels of variants the items have, at most.
  int depth = 0;
  // An item of a list holds nothing until it is set.
  CountedVector<Tensor> items;
  // These describe a list. A negative `max_size` sets no limit.
  DType item_type = DType::kInvalid;
  PartialShape item_shape = PartialShape::Unknown();
  int64_t max_size = -1;
  // A dataset cannot leave its task.
  std::shared_ptr<const data::Dataset> dataset;
};

// Bounds the recursion of whatever walks a variant.
inline constexpr int kMaxVariantDepth = 32;

Tensor VariantTensor(Variant value);

// The form in which a variant travels between Shoal's tasks. Items may share their elements, so
// that form can be far larger than the value: writing adds to `charge` as it goes, or throws Error.
// Reading trusts nothing: it fails `in`, or throws Error.
void PutVariant(std::string& out, const Variant& value, MemoryCharge& charge);
Variant ReadVariant(ByteReader& in);

}  // namespace shoal
