#include "data/column.h"

#include <algorithm>

#include "base/errors.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "tensor/elements.h"
#include "tensor/storage.h"
#include "tensor/variant.h"

namespace shoal::data {
namespace {

using Form = Column::Form;

Shape WithRows(int64_t rows, std::span<const int64_t> dims) {
  Shape shape(dims);
  shape.Insert(0, rows);
  return shape;
}

// The commonest join, as when a batch is drawn from a shuffled buffer.
bool AreStackedAlike(std::span<const ColumnPiece> pieces) {
  const Tensor& first = pieces[0].column->tensor();
  return std::ranges::all_of(pieces, [&](const ColumnPiece& piece) {
    const Tensor& tensor = piece.column->tensor();
    return piece.column->form() == Form::kStacked && tensor.dtype() == first.dtype() &&
           std::ranges::equal(tensor.shape().dims().subspan(1), first.shape().dims().subspan(1));
  });
}

Column JoinStacked(std::span<const ColumnPiece> pieces, int64_t rows) {
  const Tensor& first = pieces[0].column->tensor();
  Tensor joined(first.dtype(), WithRows(rows, first.shape().dims().subspan(1)));
  const RowCopier copy(joined, joined.size() / rows);
  char* to = MutableBytesOf(joined);
  for (const auto& [column, begin, count] : pieces) {
    const char* from = BytesOf(column->tensor()) + begin * copy.row_bytes();
    count == 1 ? copy(to, from) : copy.CopyRows(to, from, count);
    to += count * copy.row_bytes();
  }
  return Column::Stacked(std::move(joined));
}

Column JoinSparse(std::span<const ColumnPiece> pieces) {
  std::vector<ColumnPiece> of_part(pieces.begin(), pieces.end());
  const auto join = [&](int part) {
    for (size_t i = 0; i < pieces.size(); ++i) of_part[i].column = &pieces[i].column->parts()[part];
    return JoinColumns(of_part);
  };
  return Column::Sparse(join(0), join(1), join(2));
}

// Where the elements of one row lie. The row's shape is `length` and then `tail`.
struct RowPlace {
  static constexpr int64_t kScalar = -1;

  static RowPlace Of(const Tensor& from, std::span<const int64_t> dims, int64_t index) {
    int64_t size = 1;
    for (const int64_t dim : dims) size *= dim;
    if (dims.empty()) return {&from, index, size, kScalar, {}};
    return {&from, index * size, size, dims[0], dims.subspan(1)};
  }

  const Tensor* from;
  int64_t first;
  int64_t size;
  int64_t length;
  std::span<const int64_t> tail;
};

RowPlace PlaceOf(const Column& column, int64_t row) {
  const Tensor& from = column.form() == Form::kLoose ? column.loose_rows()[row] : column.tensor();
  const std::span<const int64_t> dims = from.shape().dims();
  if (column.form() == Form::kStacked) return RowPlace::Of(from, dims.subspan(1), row);
  if (column.form() != Form::kRagged) return RowPlace::Of(from, dims, 0);
  const std::vector<int64_t>& splits = *column.splits();
  const int64_t inner = from.shape().Product(1, from.rank());
  const int64_t length = splits[row + 1] - splits[row];
  return {&from, splits[row] * inner, length * inner, length, dims.subspan(1)};
}

Column JoinApart(std::span<const ColumnPiece> pieces) {
  std::vector<Tensor> rows;
  for (const auto& [column, begin, count] : pieces) {
    for (int64_t i = 0; i < count; ++i) rows.push_back(KeepInput(column->Row(begin + i)));
  }
  return Column::Loose(std::move(rows));
}

Column JoinRowByRow(std::span<const ColumnPiece> pieces, int64_t rows) {
  std::vector<RowPlace> places;
  places.reserve(rows);
  for (const auto& [column, begin, count] : pieces) {
    for (int64_t i = 0; i < count; ++i) places.push_back(PlaceOf(*column, begin + i));
  }
  const RowPlace& first = places[0];
  const bool are_scalars = first.length == RowPlace::kScalar;
  auto splits = std::make_shared<std::vector<int64_t>>(1, 0);
  splits->reserve(rows + 1);
  for (const RowPlace& place : places) {
    if ((place.length == RowPlace::kScalar) != are_scalars ||
        !std::ranges::equal(place.tail, first.tail)) {
      return JoinApart(pieces);
    }
    splits->push_back(splits->back() + (are_scalars ? 1 : place.length));
  }
  Tensor joined(first.from->dtype(), WithRows(splits->back(), first.tail));
  const RowCopier copy(joined, 1);
  char* to = MutableBytesOf(joined);
  for (const RowPlace& place : places) {
    copy.CopyRows(to, BytesOf(*place.from) + place.first * copy.row_bytes(), place.size);
    to += place.size * copy.row_bytes();
  }
  if (are_scalars) return Column::Stacked(std::move(joined));
  return Column::Ragged(std::move(joined), std::move(splits));
}

}  // namespace

Column Column::Ragged(Tensor values, Splits splits) {
  const int64_t rows = std::ssize(*splits) - 1;
  const int64_t length = (*splits)[1];
  for (int64_t i = 2; i <= rows; ++i) {
    if ((*splits)[i] == i * length) continue;
    return {Form::kRagged, std::move(values), std::make_shared<Detail>(Detail{std::move(splits)})};
  }
  Shape shape = values.shape();
  shape.set_dim(0, length);
  shape.Insert(0, rows);
  return Stacked(values.Reshaped(std::move(shape)));
}

Column Column::Loose(std::vector<Tensor> rows) {
  return {Form::kLoose, {}, std::make_shared<Detail>(Detail{.rows = std::move(rows)})};
}

Column Column::Sparse(Column indices, Column values, Column dense_shapes) {
  Detail detail{.parts = {std::move(indices), std::move(values), std::move(dense_shapes)}};
  return {Form::kSparse, {}, std::make_shared<Detail>(std::move(detail))};
}

DType Column::dtype() const {
  if (form_ == Form::kSparse) return kVariantType;
  return form_ == Form::kLoose ? loose_rows()[0].dtype() : tensor_.dtype();
}

Tensor Column::Row(int64_t row) const {
  switch (form_) {
    case Form::kSame:
      return tensor_;
    case Form::kStacked:
      return RowOf(tensor_, row);
    case Form::kRagged:
      return tensor_.Rows((*splits())[row], (*splits())[row + 1]);
    case Form::kLoose:
      return loose_rows()[row];
    case Form::kSparse:
      break;
  }
  Tensor serialized(kVariantType, {3});
  for (int i = 0; i < 3; ++i) {
    Variant& part = serialized.mutable_data<Variant>()[i];
    part.kind = Variant::Kind::kSparsePart;
    part.items.push_back(parts()[i].Row(row));
  }
  return serialized;
}

Column Column::Slice(int64_t begin, int64_t count) const {
  switch (form_) {
    case Form::kSame:
      return *this;
    case Form::kStacked:
      return Stacked(tensor_.Rows(begin, begin + count));
    case Form::kLoose:
      return Loose({loose_rows().begin() + begin, loose_rows().begin() + begin + count});
    case Form::kSparse:
      return Sparse(parts()[0].Slice(begin, count), parts()[1].Slice(begin, count),
                    parts()[2].Slice(begin, count));
    case Form::kRagged:
      break;
  }
  const auto old = std::span(*splits()).subspan(begin, count + 1);
  auto rebased = std::make_shared<std::vector<int64_t>>(old.begin(), old.end());
  for (int64_t& split : *rebased) split -= old.front();
  return Ragged(tensor_.Rows(old.front(), old.back()), std::move(rebased));
}

Column Column::Kept() const {
  if (form_ == Form::kSparse)
    return Sparse(parts()[0].Kept(), parts()[1].Kept(), parts()[2].Kept());
  if (form_ != Form::kLoose) return {form_, KeepInput(tensor_), detail_};
  std::vector<Tensor> rows = loose_rows();
  for (Tensor& row : rows) row = KeepInput(std::move(row));
  return Loose(std::move(rows));
}

size_t Column::bytes() const {
  size_t total = tensor_.has_value() ? ContentBytes(tensor_) : 0;
  if (tensor_.dtype() == kVariantType) {
    for (const Variant& value : std::span(tensor_.data<Variant>(), tensor_.size())) {
      for (const Tensor& item : value.items) total += item.has_value() ? ContentBytes(item) : 0;
    }
  }
  if (detail_ == nullptr) return total;
  for (const Tensor& row : loose_rows()) total += sizeof(Tensor) + ContentBytes(row);
  for (const Column& part : parts()) total += part.bytes();
  return total;
}

Column JoinColumns(std::span<const ColumnPiece> pieces) {
  int64_t rows = 0;
  for (const ColumnPiece& piece : pieces) rows += piece.count;
  if (AreStackedAlike(pieces)) return JoinStacked(pieces, rows);
  size_t num_sparse = 0;
  for (const ColumnPiece& piece : pieces) {
    num_sparse += piece.column->form() == Form::kSparse ? 1 : 0;
    if (piece.column->dtype() == pieces[0].column->dtype()) continue;
    throw Error(InvalidArgument("a component is ", pieces[0].column->dtype(),
                                " in one element and ", piece.column->dtype(), " in another"));
  }
  if (num_sparse == pieces.size()) return JoinSparse(pieces);
  return num_sparse == 0 ? JoinRowByRow(pieces, rows) : Compacted(JoinApart(pieces), rows);
}

Column Compacted(const Column& column, int64_t count) {
  if (column.form() == Form::kSame && count == 1) {
    return Column::Stacked(column.tensor().Reshaped(WithRows(1, column.tensor().shape().dims())));
  }
  if (column.form() != Form::kSame && column.form() != Form::kLoose) return column;
  const ColumnPiece whole{&column, 0, count};
  return JoinColumns({&whole, 1});
}

}  // namespace shoal::data
