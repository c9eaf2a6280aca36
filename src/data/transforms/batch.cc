#include "data/transforms/batch.h"

#include <algorithm>

#include "data/gatherer.h"
#include "data/sources/tensors.h"
#include "kernel/window.h"

namespace shoal::data {
namespace {

using Form = Column::Form;

[[noreturn]] void ThrowUnequalShapes(const Column& column, int component) {
  const Shape first = column.Row(0).shape();
  int64_t other = 1;
  while (column.Row(other).shape() == first) ++other;
  throw Error(InvalidArgument("Cannot batch tensors with different shapes in component ", component,
                              ". First element had shape ", first, " and element ", other,
                              " had shape ", column.Row(other).shape()));
}

// All the rows of a stacked or ragged column, end to end.
Tensor EndToEnd(const Column& column) {
  if (column.form() == Form::kRagged) return column.tensor();
  Shape shape = column.tensor().shape();
  shape.set_dim(1, shape.dim(0) * shape.dim(1));
  shape.Erase(0);
  return column.tensor().Reshaped(std::move(shape));
}

// Empty unless the rows are well-formed sparse tensors of one rank.
std::optional<Tensor> BatchOfSparse(const Column& column, int64_t rows) {
  const Column indices = Compacted(column.parts()[0], rows);
  const Column values = Compacted(column.parts()[1], rows);
  const Column shapes = Compacted(column.parts()[2], rows);
  if (indices.form() == Form::kLoose || values.form() == Form::kLoose ||
      shapes.form() != Form::kStacked || indices.form() != values.form() ||
      (indices.form() == Form::kRagged && *indices.splits() != *values.splits())) {
    return std::nullopt;
  }
  const Tensor inner = EndToEnd(indices);
  const int64_t count = inner.dim(0);
  const int64_t rank = inner.dim(1);
  Tensor all_values = EndToEnd(values);
  if (all_values.size() != count || shapes.tensor().dim(1) != rank) return std::nullopt;

  Tensor outer(DType::kInt64, {count, rank + 1});
  Tensor dense_shape = Tensor::Zeros(DType::kInt64, {rank + 1});
  int64_t* sizes = dense_shape.mutable_data<int64_t>();
  sizes[0] = rows;
  const int64_t* from = inner.data<int64_t>();
  int64_t* to = outer.mutable_data<int64_t>();
  for (int64_t row = 0, i = 0; row < rows; ++row) {
    const bool is_ragged = indices.form() == Form::kRagged;
    for (const int64_t end = is_ragged ? (*indices.splits())[row + 1] : i + count / rows; i < end;
         ++i) {
      *to++ = row;
      for (int64_t axis = 0; axis < rank; ++axis) *to++ = *from++;
    }
    const int64_t* own = shapes.tensor().data<int64_t>() + row * rank;
    for (int64_t axis = 0; axis < rank; ++axis)
      sizes[axis + 1] = std::max(sizes[axis + 1], own[axis]);
  }
  return Column::Sparse(Column::Same(std::move(outer)), Column::Same(std::move(all_values)),
                        Column::Same(std::move(dense_shape)))
      .Row(0);
}

Tensor BatchOf(Column column, int64_t rows, int component) {
  if (column.form() == Form::kSparse) {
    if (std::optional<Tensor> whole = BatchOfSparse(column, rows)) return *std::move(whole);
    std::vector<Tensor> serialized;
    for (int64_t row = 0; row < rows; ++row) serialized.push_back(column.Row(row));
    column = Column::Loose(std::move(serialized));
  }
  column = Compacted(column, rows);
  if (column.form() != Form::kStacked) ThrowUnequalShapes(column, component);
  return column.tensor();
}

Tensor PaddedBatchOf(const Column& column, int64_t count, const Padding& padding, int component) {
  const PartialShape& wanted = padding.shape;
  Shape shape = {count};
  for (const int64_t size : wanted.dims()) shape.Append(std::max<int64_t>(size, 0));
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& row = rows.emplace_back(column.Row(i));
    bool fits = row.dtype() == padding.value.dtype() && row.rank() == wanted.rank();
    if (!fits) {
      throw Error(InvalidArgument("component ", component, " is ", row.dtype(), row.shape(),
                                  ", but is to be padded to ", padding.value.dtype(), wanted));
    }
    for (int axis = 0; axis < row.rank(); ++axis) {
      if (row.dim(axis) <= shape.dim(axis + 1)) continue;
      fits &= wanted.dim(axis) == kUnknownDim;
      shape.set_dim(axis + 1, row.dim(axis));
    }
    if (!fits) {
      throw Error(DataLoss("Attempted to pad to a smaller size than the input element: component ",
                           component, " has shape ", row.shape(), ", and the padded one ", wanted));
    }
  }
  if (column.form() == Form::kStacked && column.tensor().shape() == shape) return column.tensor();
  Tensor batch = Filled(padding.value, shape);
  Window place(shape);
  place.axes[0].size = 1;
  for (const Tensor& row : rows) {
    for (int axis = 0; axis < row.rank(); ++axis) place.axes[axis + 1].size = row.dim(axis);
    WriteWindow(row, place, batch);
    place.offset += place.axes[0].step;
  }
  return batch;
}

class BatchIterator final : public Iterator {
 public:
  BatchIterator(IteratorContext& context, const DatasetPtr& input, int64_t batch_size,
                bool drops_remainder, std::vector<Padding> paddings)
      : context_(context),
        input_(input->Open(context)),
        batch_size_(batch_size),
        drops_remainder_(drops_remainder),
        paddings_(std::move(paddings)) {}

  Result<Poll> Next(int64_t /*most*/, Run& out) override {
    while (members_.size() < batch_size_) {
      Run run;
      Result<Poll> poll = input_->Next(std::min(batch_size_ - members_.size(), kMaxRunSize), run);
      if (IsEnd(poll) && members_.size() != 0 && !drops_remainder_) break;
      if (!IsReady(poll)) return poll;
      members_.Add(std::move(run));
      if (members_.size() < batch_size_ && context_.ShouldYield()) return Poll::kPending;
    }
    const Run rows = members_.Take();
    if (!paddings_.empty() && std::ssize(paddings_) != rows.width()) {
      return InvalidArgument("there are ", paddings_.size(), " padded shapes for ", rows.width(),
                             " components");
    }
    Element batch(rows.width());
    for (int i = 0; i < rows.width(); ++i) {
      batch[i] = paddings_.empty() ? BatchOf(rows.column(i), rows.size(), i)
                                   : PaddedBatchOf(rows.column(i), rows.size(), paddings_[i], i);
    }
    out = rows.AsBatch(std::move(batch));
    return Poll::kReady;
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  const int64_t batch_size_;
  const bool drops_remainder_;
  // Empty if nothing is padded.
  const std::vector<Padding> paddings_;
  Collection members_;
};

class UnbatchIterator final : public Iterator {
 public:
  UnbatchIterator(IteratorContext& context, const DatasetPtr& input)
      : context_(context), input_(input->Open(context)) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    while (rows_.empty()) {
      Run batch;
      if (Result<Poll> poll = input_->Next(1, batch); !IsReady(poll)) return poll;
      rows_ = RunOfRows(batch.At(0));
      if (rows_.empty() && context_.ShouldYield()) return Poll::kPending;
    }
    out = rows_.TakeFront(most);
    return Poll::kReady;
  }

 private:
  IteratorContext& context_;
  const std::unique_ptr<Iterator> input_;
  Run rows_;
};

}  // namespace

DatasetPtr Batched(const DatasetPtr& input, int64_t batch_size, bool drops_remainder) {
  return PaddedAndBatched(input, batch_size, drops_remainder, {});
}

DatasetPtr PaddedAndBatched(const DatasetPtr& input, int64_t batch_size, bool drops_remainder,
                            std::vector<Padding> paddings) {
  const int64_t all = input->cardinality();
  const int64_t count =
      all < 0 ? all : all / batch_size + (!drops_remainder && all % batch_size != 0 ? 1 : 0);
  return DatasetOf<BatchIterator>(Dataset::After({input}, count), input, batch_size,
                                  drops_remainder, std::move(paddings));
}

DatasetPtr Unbatched(const DatasetPtr& input) {
  const bool is_endless = input->cardinality() == kInfiniteCardinality;
  return DatasetOf<UnbatchIterator>(
      Dataset::After({input}, is_endless ? kInfiniteCardinality : kUnknownCardinality), input);
}

}  // namespace shoal::data
