#include "ops/parsing/value_rows.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "ops/parsing/records.h"

namespace shoal {
namespace {

Tensor SplitsTensor(std::span<const int64_t> splits, DType dtype) {
  if (dtype == DType::kInt64) return Tensor::Vector(splits);
  if (splits.back() > std::numeric_limits<int32_t>::max()) {
    throw Error(InvalidArgument("a feature has too many values for splits of type int32"));
  }
  Tensor narrow(dtype, {std::ssize(splits)});
  std::ranges::copy(splits, narrow.mutable_data<int32_t>());
  return narrow;
}

class RowLayout {
 public:
  RowLayout(const ValueRows& rows, const ExampleBatch& batch, const FeatureSpec& spec)
      : rows_(rows), batch_(batch), spec_(spec), splits_(rows.counts.size() + 1) {
    std::partial_sum(rows.counts.begin(), rows.counts.end(), splits_.begin() + 1);
    if (!rows.counts.empty()) most_values_ = std::ranges::max(rows.counts);
    for (int64_t record = 0; record < batch.records.size(); ++record) {
      most_rows_ = std::max(most_rows_, FirstRow(record + 1) - FirstRow(record));
    }
  }

  ParsedFeature Sparse() const {
    const bool has_records = !batch_.is_single();
    const Shape dense = batch_.ShapeOf(has_steps() ? Shape{1, 1} : Shape{1});
    ParsedFeature result{Flat(), Tensor(DType::kInt64, {splits_.back(), dense.rank()}),
                         Tensor::Vector(dense.dims())};
    int64_t* const sizes = result.inner.mutable_data<int64_t>() + (has_records ? 1 : 0);
    if (has_steps()) sizes[0] = most_rows_;
    sizes[has_steps() ? 1 : 0] = most_values_;
    int64_t* const indices = result.outer.mutable_data<int64_t>();
    ForRecords([&, steps = has_steps(), rank = dense.rank()](int64_t begin, int64_t end) {
      int64_t* next = indices + splits_[FirstRow(begin)] * rank;
      for (int64_t record = begin; record < end; ++record) {
        for (int64_t row = FirstRow(record); row < FirstRow(record + 1); ++row) {
          const int64_t step = row - FirstRow(record);
          for (int64_t i = 0, count = rows_.counts[row]; i < count; ++i) {
            if (has_records) *next++ = record;
            if (steps) *next++ = step;
            *next++ = i;
          }
        }
      }
    });
    return result;
  }

  ParsedFeature Ragged() const {
    const DType dtype = spec_.split_type;
    // A single record has no splits between records, as in TensorFlow.
    Tensor outer = batch_.is_single()
                       ? Tensor(dtype, {0})
                       : SplitsTensor(has_steps() ? rows_.first_rows : splits_, dtype);
    return {Flat(), std::move(outer), has_steps() ? SplitsTensor(splits_, dtype) : Tensor()};
  }

  ParsedFeature Padded(const Tensor* padding) const {
    const int64_t step = spec_.shape.num_elements();
    Shape each = spec_.shape;
    each.Insert(0, has_steps() ? most_rows_ : most_values_ / std::max<int64_t>(step, 1));
    const int64_t width = each.num_elements();
    ParsedFeature result{Tensor::Zeros(spec_.dtype, batch_.ShapeOf(each))};
    ForRecords([&](int64_t begin, int64_t end) {
      WithSink(result.values, [&](auto sink) {
        for (int64_t record = begin; record < end; ++record) {
          const int64_t stop = (record + 1) * width;
          int64_t at = PutRows(record, record + 1, sink, record * width, stop);
          for (; padding != nullptr && at < stop; ++at) sink.Copy(*padding, 0, at);
        }
      });
    });
    if (has_steps()) {
      result.outer = Tensor(DType::kInt64, batch_.records.shape());
      int64_t* const lengths = result.outer.mutable_data<int64_t>();
      for (int64_t i = 0; i < result.outer.size(); ++i) lengths[i] = FirstRow(i + 1) - FirstRow(i);
    }
    return result;
  }

 private:
  bool has_steps() const { return !rows_.first_rows.empty(); }
  int64_t FirstRow(int64_t record) const { return has_steps() ? rows_.first_rows[record] : record; }

  template <typename Body>
  void ForRecords(const Body& body) const {
    constexpr int64_t kValuesPerRange = 64 << 10;
    const int64_t records = batch_.records.size();
    const int64_t each = splits_.back() / std::max<int64_t>(records, 1) + 1;
    ParallelFor(records, kValuesPerRange / each + 1, body);
  }

  // Puts the values of records [begin, end) one after another, as PutValues does.
  template <typename Sink>
  int64_t PutRows(int64_t begin, int64_t end, Sink& sink, int64_t at, int64_t stop) const {
    for (int64_t row = FirstRow(begin), last = FirstRow(end); row < last; ++row) {
      if (rows_.counts[row] != 0) at = PutValues(rows_.lists[row], sink, at, stop);
    }
    return at;
  }

  Tensor Flat() const {
    Tensor values(spec_.dtype, {splits_.back()});
    ForRecords([&](int64_t begin, int64_t end) {
      WithSink(values, [&](auto sink) {
        PutRows(begin, end, sink, splits_[FirstRow(begin)], splits_[FirstRow(end)]);
      });
    });
    return values;
  }

  const ValueRows& rows_;
  const ExampleBatch& batch_;
  const FeatureSpec& spec_;
  // The index of each row's first value, and then the number of values.
  CountedVector<int64_t> splits_;
  int64_t most_values_ = 0;
  int64_t most_rows_ = 0;
};

}  // namespace

ParsedFeature ValueRows::Assemble(const ExampleBatch& batch, const FeatureSpec& spec,
                                  const Tensor* padding) {
  const RowLayout layout(*this, batch, spec);
  ParsedFeature result = spec.form == FeatureSpec::Form::kSparse   ? layout.Sparse()
                         : spec.form == FeatureSpec::Form::kRagged ? layout.Ragged()
                                                                   : layout.Padded(padding);
  RetainIfViewed(result.values, batch.records);
  return result;
}

}  // namespace shoal
