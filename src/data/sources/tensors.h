#pragma once

#include "data/dataset.h"

// Datasets of what is in memory already. They throw Error(kInvalidArgument).

namespace shoal::data {

DatasetPtr DatasetOfOne(Element element);
// Element i has row i of each tensor.
DatasetPtr DatasetOfRows(const std::vector<Tensor>& tensors);
// Each element is the indices, the values and the dense shape of one row of a sparse tensor.
DatasetPtr DatasetOfSparseRows(const Tensor& indices, const Tensor& values,
                               const Tensor& dense_shape);
DatasetPtr DatasetOfRange(int64_t start, int64_t stop, int64_t step, DType dtype);

// Gives the elements of one run.
class RunIterator final : public Iterator {
 public:
  RunIterator(IteratorContext& /*context*/, Run run) : rest_(std::move(run)) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (rest_.empty()) return Poll::kEnd;
    out = rest_.TakeFront(most);
    return Poll::kReady;
  }

 private:
  Run rest_;
};

// A run whose element i has row i of each tensor.
Run RunOfRows(const std::vector<Tensor>& tensors);

}  // namespace shoal::data
