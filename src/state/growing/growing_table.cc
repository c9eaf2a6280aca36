#include "state/growing/growing_table.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "state/growing/eviction.h"

namespace shoal {
namespace {

Status Uninitialized(std::string_view name) {
  return FailedPrecondition("Attempting to use uninitialized value ", name,
                            "; run its initializer or restore a checkpoint first");
}

Status CheckType(const GrowingTable& table, const TableSpec& spec, DType dtype) {
  if (dtype == spec.dtype) return OkStatus();
  return InvalidArgument("the embedding table '", table.key().name, "' holds ", spec.dtype,
                         ", but this graph declares it as ", dtype);
}

// The elements from a column's start in the first row to its end in the last. There must be a row.
Tensor ViewOfColumn(const TableContents& contents, int column) {
  const TableSpec& spec = contents.spec();
  const RowMap& rows = contents.rows();
  const auto stride = static_cast<int64_t>(rows.stride() / SizeOf(spec.dtype));
  return Tensor::Borrow(spec.dtype, {(rows.size() - 1) * stride + spec.dim},
                        rows[0].payload() + column * spec.row_bytes(), nullptr);
}

// Shows `visit` the rows of keys [begin, end), or what stands in for those that have none.
void ReadSome(const TableContents& contents, Table::Keys keys, int64_t begin, int64_t end,
              Tensor* column, Tensor* stand_ins, Table::VisitRows visit) {
  constexpr int64_t kBlockKeys = 512;
  int64_t found[kBlockKeys];
  int64_t rows[kBlockKeys];
  int64_t positions[kBlockKeys];
  for (int64_t first = begin; first < end; first += kBlockKeys) {
    const int64_t count = std::min(kBlockKeys, end - first);
    contents.rows().FindAll(keys.subspan(first, count), contents.spec().row_bytes(), found);
    // The keys that have rows fill the lists from the front, and the others from the back.
    int64_t present = 0;
    int64_t absent = count;
    for (int64_t i = 0; i < count; ++i) {
      const bool has_row = found[i] != RowMap::kNoRow;
      absent -= has_row ? 0 : 1;
      const int64_t place = has_row ? present : absent;
      present += has_row ? 1 : 0;
      rows[place] = found[i];
      positions[place] = first + i;
    }
    for (int64_t i = absent; i < count; ++i) {
      rows[i] = TableContents::PlaceAmong(*stand_ins, keys[positions[i]]);
    }
    const auto show = [&](Tensor* const& array, int64_t from, int64_t to, size_t stride) {
      if (from == to) return;
      visit({{&array, 1},
             {rows + from, rows + to},
             {positions + from, positions + to},
             static_cast<int64_t>(stride)});
    };
    show(column, 0, present, contents.rows().stride());
    show(stand_ins, absent, count, 0);
  }
}

// Leaves out the keys that have no row. Returns where the others stood, unless that is all.
IndexList DropUnadmitted(IndexList& rows) {
  IndexList positions;
  if (std::ranges::find(rows, RowMap::kNoRow) == rows.end()) return positions;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] != RowMap::kNoRow) positions.push_back(i);
  }
  std::erase(rows, RowMap::kNoRow);
  return positions;
}

}  // namespace

Result<int> TableColumn::ColumnIn(const TableContents& contents) const {
  if (slot_name().empty()) return 0;
  if (const std::optional<int> column = contents.FindSlot(slot_name())) return *column;
  return Uninitialized(key().name);
}

bool TableColumn::IsInitialized() const { return ShapeOfValue().ok(); }

Result<Shape> TableColumn::ShapeOfValue() const {
  SHOAL_ASSIGN_OR_RETURN(const auto shared, table().contents());
  const auto contents = shared->Read();
  SHOAL_RETURN_IF_ERROR(ColumnIn(*contents).status());
  return Shape{contents->rows().size(), contents->spec().dim};
}

Status TableColumn::ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const {
  constexpr int64_t kKeysPerGrain = 2048;
  SHOAL_ASSIGN_OR_RETURN(const auto shared, table().contents());
  SHOAL_RETURN_IF_ERROR(CheckType(table(), shared->spec(), dtype));
  const auto contents = shared->Read();
  SHOAL_ASSIGN_OR_RETURN(const int column, ColumnIn(*contents));
  const Shape shape = {contents->rows().size(), contents->spec().dim};
  SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose({&shape, 1}));
  Tensor view = shape.dim(0) == 0 ? Tensor() : ViewOfColumn(*contents, column);
  Tensor stand_ins = contents->AbsentRows(column);
  ParallelFor(std::ssize(keys), kKeysPerGrain, [&](int64_t begin, int64_t end) {
    ReadSome(*contents, keys, begin, end, &view, &stand_ins, visit);
  });
  return OkStatus();
}

Status TableColumn::UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                               VisitRows visit) {
  SHOAL_CHECK(slots.size() <= kMaxSlots);
  const size_t count = 1 + slots.size();
  std::array<const TableColumn*, 1 + kMaxSlots> members = {this};
  for (size_t i = 1; i < count; ++i) {
    const Table& slot = *slots[i - 1];
    members[i] = dynamic_cast<const TableColumn*>(&slot);
    if (members[i] == nullptr || &members[i]->table() != &table()) {
      return InvalidArgument("the ", slot.key().kind, " '", slot.key().name,
                             "' is not a slot of the embedding table '", table().key().name, "'");
    }
  }
  SHOAL_ASSIGN_OR_RETURN(const auto shared, table().contents());
  SHOAL_RETURN_IF_ERROR(CheckType(table(), shared->spec(), dtype));
  size_t growing_bytes = 0;
  {
    const auto contents = shared->Write();
    std::array<int, 1 + kMaxSlots> columns = {};
    std::array<Shape, 1 + kMaxSlots> shapes;
    for (size_t i = 0; i < count; ++i) {
      SHOAL_ASSIGN_OR_RETURN(columns[i], members[i]->ColumnIn(*contents));
      shapes[i] = {contents->rows().size(), contents->spec().dim};
    }
    SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose(std::span(shapes).first(count)));
    SHOAL_ASSIGN_OR_RETURN(IndexList rows, contents->Touch(keys, usage()));
    const IndexList positions = DropUnadmitted(rows);
    if (!rows.empty()) {
      std::array<Tensor, 1 + kMaxSlots> views;
      std::array<Tensor*, 1 + kMaxSlots> arrays = {};
      for (size_t i = 0; i < count; ++i)
        arrays[i] = &(views[i] = ViewOfColumn(*contents, columns[i]));
      visit({std::span(arrays).first(count), rows, positions,
             static_cast<int64_t>(contents->rows().stride())});
    }
    growing_bytes = contents->growing_bytes();
  }
  KeepWithinCap(shared, growing_bytes);
  return OkStatus();
}

Result<std::shared_ptr<SharedContents>> GrowingTable::contents() const {
  std::shared_ptr<SharedContents> contents = state_.Lock()->contents;
  if (contents == nullptr) return Uninitialized(key().name);
  return contents;
}

Status GrowingTable::Replace(std::shared_ptr<SharedContents> contents, const Slots& slots) {
  // The old contents end up in the argument, and so are freed after the lock is.
  const auto state = state_.Lock();
  Slots kept = slots;
  for (const auto& [name, row] : state->slots) {
    const bool fits = row.dtype() == contents->spec().dtype && row.size() == contents->spec().dim;
    if (!fits || !kept.emplace(name, row).second) continue;
    SHOAL_RETURN_IF_ERROR(contents->Write()->ResetSlot(name, row));
  }
  state->slots = std::move(kept);
  state->contents.swap(contents);
  return OkStatus();
}

Status GrowingTable::InitializeSlot(const std::string& name, const Tensor& initial_row) {
  const auto state = state_.Lock();
  Tensor row = initial_row.Copy();
  if (state->contents != nullptr) {
    SHOAL_RETURN_IF_ERROR(state->contents->Write()->ResetSlot(name, row));
  }
  state->slots.insert_or_assign(name, std::move(row));
  return OkStatus();
}

void GrowingTable::DropContents() {
  const std::shared_ptr<SharedContents> dropped = std::move(state_.Lock()->contents);
}

void GrowingTable::Clear() { const State dropped = std::exchange(*state_.Lock(), {}); }

Resource::Facts GrowingTable::Describe() const {
  const Result<std::shared_ptr<SharedContents>> shared = contents();
  if (!shared.ok()) return {};
  const auto held = (*shared)->Read();
  const TableSpec& spec = held->spec();
  return {{"rows", held->rows().size()},
          {"waiting", held->counts_exactly() ? Fact(held->waiting().size()) : Fact()},
          {"evictions", (*shared)->evictions.load()},
          {"max_bytes", spec.max_bytes > 0 ? Fact(spec.max_bytes) : Fact()}};
}

size_t GrowingTable::bytes() const {
  const Result<std::shared_ptr<SharedContents>> shared = contents();
  return shared.ok() ? (*shared)->Read()->bytes() : 0;
}

}  // namespace shoal
