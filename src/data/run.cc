#include "data/run.h"

#include <algorithm>
#include <charconv>

#include "base/errors.h"

namespace shoal::data {
namespace {

std::vector<Column> ColumnsOf(Element element) {
  std::vector<Column> columns;
  columns.reserve(element.size());
  for (Tensor& component : element) columns.push_back(Column::Same(std::move(component)));
  return columns;
}

// The parsing ops say "record 17" of the input at that position. -1 if the message does not.
int64_t RecordNamedIn(std::string_view message) {
  constexpr std::string_view kWord = "record ";
  int64_t record = -1;
  for (size_t at = message.find(kWord); at != std::string_view::npos && record < 0;
       at = message.find(kWord, at + 1)) {
    std::from_chars(message.data() + at + kWord.size(), message.data() + message.size(), record);
  }
  return record;
}

}  // namespace

Run::Run(Block block) : size_(block.size) {
  size_t overhead = sizeof(Block) + block.origins.size() * sizeof(Stretch);
  size_t bytes = 0;
  for (const Column& column : block.columns) {
    overhead += sizeof(Column);
    if (column.form() == Column::Form::kLoose) overhead += block.size * sizeof(Tensor);
    bytes += column.bytes();
  }
  block.charge.Add(overhead, "a dataset's elements").ThrowIfError();
  block.row_bytes = (overhead + bytes) / block.size + 1;
  block_ = std::make_shared<const Block>(std::move(block));
}

Run::Run(Element element) : Run(ColumnsOf(std::move(element)), 1) {}

Run::Run(std::vector<Column> columns, int64_t size, Origin first)
    : Run(Block{.columns = std::move(columns),
                .size = size,
                .origins = first.file != nullptr ? Origins{{0, std::move(first)}} : Origins()}) {}

Run Run::Join(std::span<const Run> runs) {
  if (runs.size() == 1) return runs[0];
  const int width = runs[0].width();
  Block block;
  std::vector<ColumnPiece> pieces;
  pieces.reserve(runs.size());
  for (const Run& run : runs) {
    if (run.width() != width) {
      throw Error(InvalidArgument("one element has ", width, " components, another ", run.width()));
    }
    pieces.push_back({run.block_->columns.data(), run.begin_, run.size_});
    run.AddOrigins(block.size, block.origins);
    block.size += run.size_;
  }
  block.columns.reserve(width);
  for (int component = 0; component < width; ++component) {
    block.columns.push_back(JoinColumns(pieces));
    for (ColumnPiece& piece : pieces) ++piece.column;
  }
  return Run(std::move(block));
}

Element Run::At(int64_t index) const {
  Element element;
  element.reserve(width());
  for (const Column& each : block_->columns) element.push_back(each.Row(begin_ + index));
  return element;
}

Column Run::column(int component) const {
  const Column& whole = block_->columns[component];
  return size_ == block_->size ? whole : whole.Slice(begin_, size_);
}

std::vector<Column> Run::columns() const {
  std::vector<Column> all;
  all.reserve(width());
  for (int component = 0; component < width(); ++component) all.push_back(column(component));
  return all;
}

Run Run::Slice(int64_t begin, int64_t count) const {
  Run part = *this;
  part.begin_ += begin;
  part.size_ = count;
  return part;
}

Run Run::TakeFront(int64_t most) {
  if (most >= size_) return std::exchange(*this, Run());
  Run front = Slice(0, most);
  begin_ += most;
  size_ -= most;
  return front;
}

Run Run::With(std::vector<Column> columns) const {
  Block block{.columns = std::move(columns), .size = size_, .batched_rows = block_->batched_rows};
  if (block.batched_rows != 0) block.origins = block_->origins;
  AddOrigins(0, block.origins);
  return Run(std::move(block));
}

Run Run::With(Element element) const { return With(ColumnsOf(std::move(element))); }

Run Run::AsBatch(Element batch) const {
  Block block{.columns = ColumnsOf(std::move(batch)), .size = 1, .batched_rows = size_};
  AddOrigins(0, block.origins);
  return Run(std::move(block));
}

Run Run::Kept() const {
  std::vector<Column> kept = columns();
  for (Column& each : kept) each = each.Kept();
  return With(std::move(kept));
}

void Run::AddOrigins(int64_t row, Origins& origins) const {
  const Origins& own = block_->origins;
  if (own.empty() || block_->batched_rows != 0) {
    if (!origins.empty() && origins.back().origin.file != nullptr) origins.push_back({row, {}});
    return;
  }
  origins.push_back({row, OriginOf(begin_)});
  auto next = std::ranges::upper_bound(own, begin_, {}, &Stretch::row);
  for (; next != own.end() && next->row < begin_ + size_; ++next) {
    origins.push_back({row + next->row - begin_, next->origin});
  }
}

Origin Run::OriginOf(int64_t row) const {
  const auto after = std::ranges::upper_bound(block_->origins, row, {}, &Stretch::row);
  if (after == block_->origins.begin()) return {};
  const Stretch& stretch = after[-1];
  return {stretch.origin.file, stretch.origin.number + row - stretch.row};
}

Status Run::Locate(const Status& failure, int64_t index) const {
  int64_t row = begin_ + index;
  std::string subject = "the element";
  if (block_->batched_rows != 0) {
    const int64_t named = RecordNamedIn(failure.message());
    const bool is_named = named >= 0 && named < block_->batched_rows;
    row = is_named ? named : 0;
    subject = StrCat("record ", row, " of the batch");
  }
  const auto [file, number] = OriginOf(row);
  if (file == nullptr) return failure;
  return {failure.code(), StrCat(failure.message(), " (", subject, " is ", file->unit, " ", number,
                                 " of '", file->path, "')")};
}

}  // namespace shoal::data
