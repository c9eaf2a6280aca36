#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "data/iterator.h"

namespace shoal::data {

class Dataset;
using DatasetPtr = std::shared_ptr<const Dataset>;

// TensorFlow's values for a count of elements that is not a number.
inline constexpr int64_t kInfiniteCardinality = -1;
inline constexpr int64_t kUnknownCardinality = -2;
// A buffer size or a degree of parallelism that Shoal chooses.
inline constexpr int64_t kAutotune = -1;

// A recipe for a sequence of elements. Thread-safe.
class Dataset {
 public:
  struct Traits {
    int64_t cardinality = kUnknownCardinality;
    // Nobody can tell when its elements are made, so they may be made before they are asked for.
    // Files are taken not to change while they are read.
    bool is_pure = true;
    // Its iterator is a ReadAhead.
    bool is_buffered = false;
    // The longest chain of datasets behind it, which is limited because calls follow that chain.
    int depth = 0;
  };
  // It must be quick, and the iterator must own all that it uses but for the context.
  using Opener = std::function<std::unique_ptr<Iterator>(IteratorContext&)>;

  // Throws Error(kInvalidArgument) if the chain is too long.
  static DatasetPtr Make(Traits traits, Opener open);
  // The traits of a dataset that is made from `inputs` and has no effects of its own.
  static Traits After(std::initializer_list<DatasetPtr> inputs, int64_t cardinality);
  static Traits After(std::span<const DatasetPtr> inputs, int64_t cardinality);

  const Traits& traits() const { return traits_; }
  int64_t cardinality() const { return traits_.cardinality; }
  std::unique_ptr<Iterator> Open(IteratorContext& context) const { return open_(context); }

 private:
  Dataset(Traits traits, Opener open) : traits_(traits), open_(std::move(open)) {}

  const Traits traits_;
  const Opener open_;
};

// A dataset whose iterator is constructed as I(context, arguments...).
template <typename I, typename... Arguments>
DatasetPtr DatasetOf(Dataset::Traits traits, Arguments... arguments) {
  return Dataset::Make(traits, [... arguments = std::move(arguments)](IteratorContext& context) {
    return std::make_unique<I>(context, arguments...);
  });
}

// A dataset travels between nodes as a scalar variant. DatasetIn throws Error(kInvalidArgument).
Tensor DatasetTensor(DatasetPtr dataset);
DatasetPtr DatasetIn(const Tensor& tensor);

// The traits of a dataset that holds these tensors, some of which may hold datasets.
Dataset::Traits TraitsOfHolder(std::span<const Tensor> tensors, int64_t cardinality);

}  // namespace shoal::data
