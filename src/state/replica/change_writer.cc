#include "state/replica/change_writer.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/errors.h"
#include "kernel/data_movement.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status Misfit(const ResourceKey& key) {
  return InvalidArgument("a change does not fit the copy of the ", key.kind, " '", key.name, "'");
}

// Null unless the key is of T's kind.
template <typename T>
std::shared_ptr<T> OpenResource(ResourceStore& store, const ResourceKey& key) {
  if (key.kind != T::kKind) return nullptr;
  return std::static_pointer_cast<T>(store.FindOrCreate(key, [] { return std::make_shared<T>(); }));
}

std::shared_ptr<VariableCell> OpenVariable(ResourceStore& store, const ResourceKey& key) {
  if (key.kind != VariableCell::kRefKind && key.kind != VariableCell::kResourceKind) return nullptr;
  return std::static_pointer_cast<VariableCell>(
      store.FindOrCreate(key, [] { return std::make_shared<VariableCell>(); }));
}

bool AreNumbers(const Tensor& tensor) { return tensor.dtype() == DType::kInt64; }

bool ReadUsage(const std::vector<Tensor>& tensors, KeyUsage& usage) {
  if (tensors.empty()) return true;
  if (tensors.size() != 3 || !std::ranges::all_of(tensors, AreNumbers)) return false;
  usage = {Indices(tensors[0]), Indices(tensors[1]), Indices(tensors[2])};
  return usage.versions.size() == usage.keys.size() && usage.counts.size() == usage.keys.size();
}

// False if they are not rows of that table.
bool ReadBatch(const TableRows& change, const TableContents& table, RowBatch& batch) {
  if (!ReadUsage(change.rows, batch.rows) || !ReadUsage(change.waiting, batch.waiting) ||
      !AreNumbers(change.removed)) {
    return false;
  }
  batch.removed = Indices(change.removed);
  const size_t bytes = batch.rows.keys.size() * table.spec().row_bytes();
  for (const Tensor& column : change.columns) {
    if (column.dtype() != DType::kUInt8 || column.byte_size() != bytes) return false;
    batch.columns.emplace_back(BytesOf(column), bytes);
  }
  return bytes == 0 || batch.columns.size() == 1 + table.slots().size();
}

}  // namespace

Status ChangeWriter::Apply(const StateChanges& changes) {
  Status status;
  try {
    status = ApplyAll(changes);
  } catch (const std::exception&) {
    status = CurrentExceptionStatus();
  }
  if (!status.ok() || changes.ends_batch) {
    is_whole_ = status.ok();
    DropUnfinished();
  }
  return status;
}

void ChangeWriter::DropUnfinished() {
  new_variables_.clear();
  new_tables_.clear();
}

Status ChangeWriter::ApplyAll(const StateChanges& changes) {
  for (const auto& change : changes.elements) SHOAL_RETURN_IF_ERROR(Write(change));
  for (const auto& change : changes.variable_rows) SHOAL_RETURN_IF_ERROR(Write(change));
  for (const auto& change : changes.table_rows) SHOAL_RETURN_IF_ERROR(Write(change));
  for (const auto& change : changes.lookups) SHOAL_RETURN_IF_ERROR(Write(change));
  for (const auto& change : changes.claims) SHOAL_RETURN_IF_ERROR(Write(change));
  if (!changes.drops_others) return OkStatus();
  const std::set<ResourceKey> kept(changes.kept.begin(), changes.kept.end());
  for (const auto& resource : store_->List()) {
    if (!kept.contains(resource->key())) store_->Erase(resource->key());
  }
  return OkStatus();
}

Status ChangeWriter::Write(const VariableElements& change) {
  const auto& [key, shape, first, elements] = change;
  const auto cell = OpenVariable(*store_, key);
  const int64_t count = elements.size();
  if (cell == nullptr || !elements.has_value() || first < 0 ||
      first > shape.num_elements() - count) {
    return Misfit(key);
  }
  VariableCell::UpdateLock lock({cell.get()});
  if (first == 0) new_variables_.erase(key);
  if (lock.value().dtype() == elements.dtype() && lock.value().shape() == shape &&
      IsPlain(elements.dtype())) {
    CopyElements(elements, 0, lock.Mutable(), first, count);
    return OkStatus();
  }
  NewVariable& made = new_variables_[key];
  if (first == 0) made.value = Tensor(elements.dtype(), shape);
  if (made.filled != first || made.value.dtype() != elements.dtype() ||
      made.value.shape() != shape) {
    return Misfit(key);
  }
  CopyElements(elements, 0, made.value, first, count);
  made.filled += count;
  if (made.filled == made.value.size()) lock.Assign(new_variables_.extract(key).mapped().value);
  return OkStatus();
}

Status ChangeWriter::Write(const VariableRows& change) {
  const auto cell = OpenVariable(*store_, change.key);
  if (cell == nullptr || !AreNumbers(change.rows)) return Misfit(change.key);
  const std::vector<int64_t> rows = Indices(change.rows);
  VariableCell::UpdateLock lock({cell.get()});
  const Tensor& old = lock.value();
  if (!IsPlain(old.dtype()) || old.dtype() != change.elements.dtype() || old.rank() == 0 ||
      rows.empty() || CountGoodIndices(rows, old.dim(0)) != rows.size()) {
    return Misfit(change.key);
  }
  const auto bytes = static_cast<int64_t>(old.byte_size()) / old.dim(0);
  if (change.elements.byte_size() != rows.size() * bytes) return Misfit(change.key);
  char* const to = MutableBytesOf(lock.MutableForSparseUpdate());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kPrefetchDistance < rows.size()) {
      PrefetchRow(to + rows[i + kPrefetchDistance] * bytes, bytes);
    }
    std::memcpy(to + rows[i] * bytes, BytesOf(change.elements) + i * bytes, bytes);
  }
  return OkStatus();
}

Status ChangeWriter::Write(const TableRows& change) {
  const ResourceKey& key = change.key;
  const auto table = OpenResource<GrowingTable>(*store_, key);
  if (table == nullptr) return Misfit(key);
  for (const auto& [spec, initial_rows, slot_names, slot_rows] : change.start) {
    if (slot_names.size() != slot_rows.size()) return Misfit(key);
    NewTable& made = new_tables_[key];
    made = {std::make_shared<SharedContents>(key.name, spec, initial_rows)};
    for (size_t i = 0; i < slot_names.size(); ++i) {
      SHOAL_RETURN_IF_ERROR(made.contents->Write()->ResetSlot(slot_names[i], slot_rows[i]));
      made.slots[slot_names[i]] = slot_rows[i].Copy();
    }
  }
  const auto made = new_tables_.find(key);
  const bool is_new = made != new_tables_.end();
  SHOAL_ASSIGN_OR_RETURN(const auto shared, is_new ? made->second.contents : table->contents());
  {
    const auto contents = shared->Write();
    RowBatch batch;
    if (!ReadBatch(change, *contents, batch)) return Misfit(key);
    Status loaded = contents->Load(batch);
    if (loaded.code() == Code::kResourceExhausted && is_new) {
      is_whole_ = false;
      table->DropContents();
      loaded = contents->Load(batch);
    }
    SHOAL_RETURN_IF_ERROR(loaded);
    contents->set_next_step(change.next_step);
    if (!batch.removed.empty()) contents->Trim();
  }
  if (!is_new || !change.is_last) return OkStatus();
  const NewTable done = std::move(new_tables_.extract(made).mapped());
  table->DropSlots();
  return table->Replace(done.contents, done.slots);
}

Status ChangeWriter::Write(const LookupEdits& change) {
  const bool is_dense = change.spec.kind == LookupSpec::Kind::kDense;
  if (change.key.kind != LookupTable::kKind || change.buckets.size() != (is_dense ? 1 : 0) ||
      (!is_dense && change.spec.kind != LookupSpec::Kind::kMutable)) {
    return Misfit(change.key);
  }
  SHOAL_RETURN_IF_ERROR(change.spec.Check());
  const auto make = [&]() -> std::shared_ptr<LookupTable> {
    if (!is_dense) return std::make_shared<LookupTable>(change.spec);
    DenseLookupTable::Buckets buckets = change.buckets[0];
    buckets.Check().ThrowIfError();
    for (Tensor* key : {&buckets.empty_key, &buckets.deleted_key}) {
      if (key->dtype() != change.spec.key_dtype || key->shape() != change.spec.key_shape) {
        throw Error(Misfit(change.key));
      }
      *key = key->Copy();
    }
    return std::make_shared<DenseLookupTable>(change.spec, std::move(buckets));
  };
  const auto open = [&] {
    return std::static_pointer_cast<LookupTable>(store_->FindOrCreate(change.key, make));
  };
  if (open()->spec() != change.spec) store_->Erase(change.key);
  const std::shared_ptr<LookupTable> table = open();
  for (const LookupTable::Edit& edit : change.edits) SHOAL_RETURN_IF_ERROR(table->Apply(edit));
  return OkStatus();
}

Status ChangeWriter::Write(const ClaimNotes& change) {
  const auto claims = OpenResource<ClaimTable>(*store_, change.key);
  const auto is_text = [](const auto& noted) {
    return noted.note.dtype() == DType::kString && noted.note.rank() == 1;
  };
  if (claims == nullptr || !std::ranges::all_of(change.notes, is_text)) return Misfit(change.key);
  claims->SetNotes(change.notes);
  return OkStatus();
}

}  // namespace shoal
