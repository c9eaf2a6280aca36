#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shoal/tensor.h"

namespace shoal::data {

// One tensor for each of some consecutive rows, in whichever form was cheapest to make. It does not
// know how many rows it has. Immutable, and cheap to copy.
class Column {
 public:
  enum class Form : uint8_t {
    // tensor() is every row.
    kSame,
    // The rows lie along the first axis of tensor().
    kStacked,
    // Row i is tensor().Rows(splits()[i], splits()[i + 1]).
    kRagged,
    // Each row is a tensor of its own.
    kLoose,
    // Each row is a serialized sparse tensor, whose indices, values and dense shape are parts().
    kSparse,
  };
  // They start at 0. Columns that share this object have rows of equal lengths.
  using Splits = std::shared_ptr<const std::vector<int64_t>>;

  Column() = default;
  static Column Same(Tensor row) { return {Form::kSame, std::move(row)}; }
  static Column Stacked(Tensor rows) { return {Form::kStacked, std::move(rows)}; }
  // The result is stacked if all rows have one length.
  static Column Ragged(Tensor values, Splits splits);
  // There must be at least one row, and all of one type.
  static Column Loose(std::vector<Tensor> rows);
  static Column Sparse(Column indices, Column values, Column dense_shapes);

  Form form() const { return form_; }
  DType dtype() const;
  const Tensor& tensor() const { return tensor_; }
  const Splits& splits() const { return detail_->splits; }
  const std::vector<Tensor>& loose_rows() const { return detail_->rows; }
  const std::vector<Column>& parts() const { return detail_->parts; }

  // These two give views.
  Tensor Row(int64_t row) const;
  Column Slice(int64_t begin, int64_t count) const;
  // The same rows, pinning no more memory than they need; see KeepInput.
  Column Kept() const;
  // The size of all that it refers to.
  size_t bytes() const;

 private:
  struct Detail {
    Splits splits;
    std::vector<Tensor> rows;
    std::vector<Column> parts;
  };

  Column(Form form, Tensor tensor, std::shared_ptr<const Detail> detail = nullptr)
      : form_(form), tensor_(std::move(tensor)), detail_(std::move(detail)) {}

  Form form_ = Form::kSame;
  Tensor tensor_;
  std::shared_ptr<const Detail> detail_;
};

// Some rows of a column.
struct ColumnPiece {
  const Column* column;
  int64_t begin;
  int64_t count;
};

// Copies the rows of at least one piece into one column, which is stacked if they have one shape
// and are not all sparse. Throws Error(kInvalidArgument) if their types differ.
Column JoinColumns(std::span<const ColumnPiece> pieces);
// The `count` rows of `column` in the form that JoinColumns gives, copied only if need be.
Column Compacted(const Column& column, int64_t count);

}  // namespace shoal::data
