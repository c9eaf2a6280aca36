#include "data/sources/tensors.h"

#include <algorithm>
#include <cstring>

#include "kernel/data_movement.h"

namespace shoal::data {
namespace {

class RangeIterator final : public Iterator {
 public:
  RangeIterator(IteratorContext& /*context*/, int64_t start, int64_t step, uint64_t count,
                DType dtype)
      : next_(start), step_(step), left_(count), dtype_(dtype) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    if (left_ == 0) return Poll::kEnd;
    const auto count = static_cast<int64_t>(std::min<uint64_t>(left_, most));
    uint64_t value = next_;
    left_ -= count;
    next_ += step_ * count;
    Tensor values(DType::kInt64, {count});
    for (int64_t& each : values.mutable_values<int64_t>()) {
      each = static_cast<int64_t>(std::exchange(value, value + step_));
    }
    if (dtype_ != DType::kInt64) values = Converted(values, dtype_);
    out = Run({Column::Stacked(std::move(values))}, count);
    return Poll::kReady;
  }

 private:
  // These wrap around after the last value.
  uint64_t next_;
  const uint64_t step_;
  uint64_t left_;
  const DType dtype_;
};

class SparseRowIterator final : public Iterator {
 public:
  SparseRowIterator(IteratorContext& /*context*/, Tensor indices, Tensor values, Tensor dense_shape)
      : indices_(std::move(indices)),
        values_(std::move(values)),
        dense_shape_(std::move(dense_shape)) {}

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    if (row_ >= dense_shape_.data<int64_t>()[0]) return Poll::kEnd;
    const int64_t rank = dense_shape_.size();
    const int64_t* all = indices_.data<int64_t>();
    const int64_t begin = end_;
    while (end_ < values_.size() && all[end_ * rank] == row_) ++end_;
    ++row_;
    Tensor indices(DType::kInt64, {end_ - begin, rank - 1});
    for (int64_t i = begin; i < end_; ++i) {
      std::copy_n(all + i * rank + 1, rank - 1,
                  indices.mutable_data<int64_t>() + (i - begin) * (rank - 1));
    }
    out = Run({std::move(indices), values_.Rows(begin, end_), dense_shape_.Rows(1, rank)});
    return Poll::kReady;
  }

 private:
  const Tensor indices_;
  const Tensor values_;
  const Tensor dense_shape_;
  int64_t row_ = 0;
  int64_t end_ = 0;
};

}  // namespace

Run RunOfRows(const std::vector<Tensor>& tensors) {
  std::vector<Column> columns;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0) {
      throw Error(InvalidArgument("component ", columns.size(), " is a scalar, and has no rows"));
    }
    if (tensor.dim(0) != tensors[0].dim(0)) {
      throw Error(InvalidArgument("all components must have the same size in the 0th dimension, ",
                                  "but have ", tensors[0].dim(0), " and ", tensor.dim(0), " rows"));
    }
    columns.push_back(Column::Stacked(tensor));
  }
  if (tensors.empty() || tensors[0].dim(0) == 0) return {};
  return {std::move(columns), tensors[0].dim(0)};
}

DatasetPtr DatasetOfOne(Element element) {
  const Dataset::Traits traits = TraitsOfHolder(element, 1);
  return DatasetOf<RunIterator>(traits, Run(std::move(element)));
}

DatasetPtr DatasetOfRows(const std::vector<Tensor>& tensors) {
  const Run rows = RunOfRows(tensors);
  return DatasetOf<RunIterator>(TraitsOfHolder(tensors, rows.size()), rows);
}

DatasetPtr DatasetOfSparseRows(const Tensor& indices, const Tensor& values,
                               const Tensor& dense_shape) {
  if (values.rank() != 1 || dense_shape.rank() != 1 || dense_shape.size() == 0 ||
      indices.shape() != Shape{values.size(), dense_shape.size()}) {
    throw Error(InvalidArgument("indices ", indices.shape(), ", values ", values.shape(),
                                " and dense_shape ", dense_shape.shape(), " do not fit together"));
  }
  const int64_t rows = std::max<int64_t>(dense_shape.data<int64_t>()[0], 0);
  int64_t previous = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t row = indices.data<int64_t>()[i * dense_shape.size()];
    if (row < previous || row >= rows) {
      throw Error(InvalidArgument("the indices must be ordered by row, from 0 to below ", rows,
                                  ", but index ", i, " is in row ", row));
    }
    previous = row;
  }
  return DatasetOf<SparseRowIterator>({.cardinality = rows}, indices, values, dense_shape);
}

DatasetPtr DatasetOfRange(int64_t start, int64_t stop, int64_t step, DType dtype) {
  if (step == 0) throw Error(InvalidArgument("step must be a non-zero integer"));
  if (!IsPlain(dtype)) throw Error(InvalidArgument("a range cannot be of type ", dtype));
  const auto [low, high] = step > 0 ? std::pair(start, stop) : std::pair(stop, start);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  const uint64_t count = low < high ? (static_cast<uint64_t>(high) - low - 1) / stride + 1 : 0;
  // Programs count without end by a range up to the largest integer.
  const int64_t cardinality =
      count >= INT64_MAX ? kInfiniteCardinality : static_cast<int64_t>(count);
  return DatasetOf<RangeIterator>({.cardinality = cardinality}, start, step, count, dtype);
}

}  // namespace shoal::data
