#include "state/replica/change_reader.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "base/random.h"
#include "state/growing/growing_table.h"
#include "state/growing/table_snapshot.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

constexpr size_t kPartBytes = size_t{1} << 20;
// What a change counts for besides its values.
constexpr size_t kChangeBytes = 256;

Tensor BorrowNumbers(std::span<const int64_t> numbers, std::shared_ptr<const void> owner) {
  if (numbers.empty()) return {DType::kInt64, {0}};
  return Tensor::Borrow(DType::kInt64, {std::ssize(numbers)}, numbers.data(), std::move(owner));
}

std::vector<Tensor> BorrowUsage(const KeyUsage& usage, const std::shared_ptr<const void>& owner) {
  if (usage.keys.empty()) return {};
  return {BorrowNumbers(usage.keys, owner), BorrowNumbers(usage.versions, owner),
          BorrowNumbers(usage.counts, owner)};
}

// Returns their size.
size_t LendRows(const std::shared_ptr<const RowBatch>& batch, TableRows& to) {
  to.rows = BorrowUsage(batch->rows, batch);
  to.waiting = BorrowUsage(batch->waiting, batch);
  to.removed = BorrowNumbers(batch->removed, batch);
  size_t bytes = sizeof(int64_t) * (3 * (batch->rows.keys.size() + batch->waiting.keys.size()) +
                                    batch->removed.size());
  for (const std::string& column : batch->columns) {
    if (column.empty()) continue;
    to.columns.push_back(Tensor::Borrow(DType::kUInt8, {std::ssize(column)}, column.data(), batch));
    bytes += column.size();
  }
  return bytes;
}

TableRows::Start StartOf(const TableContents& contents) {
  TableRows::Start start = {contents.spec(), contents.initial_rows()};
  for (const TableContents::Slot& slot : contents.slots()) {
    start.slot_names.push_back(slot.name);
    start.slot_rows.push_back(slot.initial_row.Reshaped({contents.spec().dim}));
  }
  return start;
}

// Passes on the pieces that were read at one moment. Returns whether there were any.
Result<bool> ReadMoment(Saveable& source, size_t& bytes, FunctionRef<void(Saveable::Piece&)> add) {
  for (bool has_read = false;; has_read = true) {
    SHOAL_ASSIGN_OR_RETURN(std::optional<Saveable::Piece> piece, source.Next());
    if (!piece) return has_read;
    bytes += kChangeBytes + ContentBytes(piece->elements);
    add(*piece);
    if (piece->ends_moment) return true;
  }
}

}  // namespace

std::vector<VariableToSave> ChangeReader::ListResources() {
  const bool knows_past = records_ && std::exchange(is_in_step_, false);
  cursor_.since = knows_past ? cursor_.mark : 0;
  cursor_.mark = RandomId() | 1U;
  sources_.clear();
  ending_ = {.ends_batch = true};
  resources_ = store_->List();
  // The notes are read before all values, and arrive after them.
  for (const auto& resource : resources_) {
    auto* const claims = dynamic_cast<ClaimTable*>(resource.get());
    if (auto notes = claims != nullptr ? claims->TakeNotes(knows_past) : std::nullopt) {
      ending_.claims.push_back({claims->key(), *std::move(notes)});
    }
  }
  resources_ = store_->List();
  std::vector<VariableToSave> variables;
  std::vector<ResourceKey> kept;
  for (const auto& resource : resources_) {
    if (auto* const cell = dynamic_cast<VariableCell*>(resource.get())) {
      const DType dtype = cell->dtype();
      if (dtype == DType::kInvalid) continue;
      variables.push_back({cell, dtype});
    } else if (const auto* const table = dynamic_cast<GrowingTable*>(resource.get())) {
      if (!table->contents().ok()) continue;
    } else if (const auto* const lookup = dynamic_cast<LookupTable*>(resource.get())) {
      // Each new session fills a fixed table anyway.
      if (lookup->spec().kind == LookupSpec::Kind::kFixed) continue;
    } else if (resource->key().kind != ClaimTable::kKind) {
      continue;
    }
    kept.push_back(resource->key());
  }
  if (!knows_past || kept != kept_) {
    ending_.drops_others = true;
    ending_.kept = kept_ = std::move(kept);
    std::erase_if(slot_counts_, [&](const auto& entry) {
      return !std::ranges::binary_search(kept_, entry.first);
    });
  }
  return variables;
}

void ChangeReader::Begin() {
  AddVariables(ListResources());
  for (const auto& resource : resources_) {
    if (const auto* const table = dynamic_cast<GrowingTable*>(resource.get())) {
      if (const auto contents = table->contents(); contents.ok()) AddTable(table->key(), *contents);
    } else if (auto* const lookup = dynamic_cast<LookupTable*>(resource.get())) {
      if (lookup->spec().kind != LookupSpec::Kind::kFixed) AddLookupTable(*lookup);
    }
  }
}

void ChangeReader::SkipToPresent() {
  for (const VariableToSave& variable : ListResources()) variable.cell->TakeChanges(cursor_);
  for (const auto& resource : std::exchange(resources_, {})) {
    if (const auto* const table = dynamic_cast<GrowingTable*>(resource.get())) {
      const auto contents = table->contents();
      if (!contents.ok()) continue;
      TableSnapshot::Mark(**contents, cursor_);
      slot_counts_[table->key()] = (*contents)->Read()->slots().size();
    } else if (auto* const lookup = dynamic_cast<LookupTable*>(resource.get())) {
      lookup->TakeEdits();
    }
  }
  is_in_step_ = true;
}

void ChangeReader::AddVariables(const std::vector<VariableToSave>& variables) {
  VariableDelta delta;
  if (records_) {
    delta = TakeVariableChanges(variables, cursor_);
  } else {
    delta.whole.resize(variables.size());
    std::iota(delta.whole.begin(), delta.whole.end(), 0);
  }
  std::vector<VariableToSave> whole;
  whole.reserve(delta.whole.size());
  for (const int i : delta.whole) whole.push_back(variables[i]);
  sources_.emplace_back(
      [whole, snapshot = std::shared_ptr<Saveable>()](Part& part) mutable -> Result<bool> {
        if (snapshot == nullptr) {
          SHOAL_ASSIGN_OR_RETURN(snapshot, SnapshotVariables(whole));
        }
        return ReadMoment(*snapshot, part.bytes, [&](Saveable::Piece& piece) {
          part.changes.elements.push_back({whole[piece.tensor].cell->key(), std::move(piece.shape),
                                           piece.first, std::move(piece.elements)});
        });
      });
  for (ChangedFamily& changed : delta.in_part) {
    const std::shared_ptr<Saveable> snapshot = SnapshotRows(variables, changed);
    std::vector<const ResourceKey*> keys;
    keys.reserve(changed.members.size());
    for (const int i : changed.members) keys.push_back(&variables[i].cell->key());
    const auto rows = std::make_shared<const std::vector<int64_t>>(std::move(changed.rows));
    sources_.emplace_back([snapshot, keys, rows](Part& part) {
      return ReadMoment(*snapshot, part.bytes, [&](Saveable::Piece& piece) {
        const int64_t width = piece.shape.num_elements() / piece.shape.dim(0);
        const auto some =
            std::span(*rows).subspan(piece.first / width, piece.elements.size() / width);
        part.changes.variable_rows.push_back(
            {*keys[piece.tensor], BorrowNumbers(some, rows), std::move(piece.elements)});
      });
    });
  }
}

void ChangeReader::AddTable(const ResourceKey& key, const std::shared_ptr<SharedContents>& table) {
  sources_.emplace_back([this, key, table,
                         snapshot = std::shared_ptr<TableSnapshot>()](Part& part) mutable {
    TableRows rows = {key};
    if (snapshot == nullptr) {
      TableRows::Start start = StartOf(*table->Read());
      std::vector<int> columns(1 + start.slot_names.size());
      std::iota(columns.begin(), columns.end(), 0);
      ChangeCursor cursor = cursor_;
      // A slot may have come between the last batch's list of them and its changes.
      const size_t slots = start.slot_names.size();
      if (std::exchange(slot_counts_[key], slots) != slots) cursor.since = 0;
      snapshot = records_ ? std::make_shared<TableSnapshot>(table, columns, cursor, KeyOrder::kAny)
                          : std::make_shared<TableSnapshot>(table, columns, KeyOrder::kAny);
      if (snapshot->is_whole()) rows.start.push_back(std::move(start));
    }
    const auto batch = std::make_shared<RowBatch>();
    const bool has_more = snapshot->Next(*batch);
    if (!has_more && !snapshot->is_whole()) return false;
    rows.is_last = !has_more;
    rows.next_step = table->Read()->next_step();
    part.bytes += kChangeBytes + LendRows(batch, rows);
    part.changes.table_rows.push_back(std::move(rows));
    return has_more;
  });
}

void ChangeReader::AddLookupTable(LookupTable& table) {
  sources_.emplace_back([this, &table](Part& part) {
    LookupEdits change = {table.key(), table.spec()};
    if (const auto* dense = dynamic_cast<DenseLookupTable*>(&table)) {
      change.buckets.push_back(dense->buckets());
    }
    auto edits = records_ ? table.TakeEdits() : std::nullopt;
    // Edits that come between these two are applied twice, in their order, which changes nothing.
    change.edits = edits && cursor_.since != 0 ? *std::move(edits) : std::vector{table.AsEdit()};
    for (const LookupTable::Edit& edit : change.edits) {
      part.bytes += kChangeBytes + ContentBytes(edit.keys) + ContentBytes(edit.values);
    }
    if (!change.edits.empty()) part.changes.lookups.push_back(std::move(change));
    return false;
  });
}

Result<StateChanges> ChangeReader::Next() {
  Part part;
  while (!sources_.empty()) {
    if (part.bytes >= kPartBytes) return std::move(part.changes);
    SHOAL_ASSIGN_OR_RETURN(const bool has_more, sources_.front()(part));
    if (!has_more) sources_.pop_front();
  }
  resources_.clear();
  is_in_step_ = true;
  part.changes.ends_batch = true;
  part.changes.claims = std::move(ending_.claims);
  part.changes.drops_others = ending_.drops_others;
  part.changes.kept = std::move(ending_.kept);
  return std::move(part.changes);
}

}  // namespace shoal
