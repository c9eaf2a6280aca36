#include "state/variable.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"
#include "state/variable_changes.h"
#include "state/variable_snapshot.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {

VariableCell::VariableCell() {
  // By default a stream of readers would starve the updates.
  pthread_rwlockattr_t options;
  pthread_rwlockattr_init(&options);
  pthread_rwlockattr_setkind_np(&options, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
  pthread_rwlock_init(&lock_, &options);
  pthread_rwlockattr_destroy(&options);
}

VariableCell::~VariableCell() { pthread_rwlock_destroy(&lock_); }

void VariableCell::Declare(PartialShape shape) {
  const UpdateLock lock({this});
  declared_shape_ = std::move(shape);
}

bool VariableCell::IsInitialized() const {
  const ShapeLock lock(*this);
  return value_.has_value();
}

DType VariableCell::dtype() const {
  const ShapeLock lock(*this);
  return value_.dtype();
}

Status VariableCell::CheckHolds(DType dtype) const {
  const ShapeLock lock(*this);
  return Check(dtype);
}

Result<Shape> VariableCell::ShapeOfValue() const {
  const ShapeLock lock(*this);
  if (!value_.has_value()) return Uninitialized();
  return value_.shape();
}

Resource::Facts VariableCell::Describe() const {
  const ShapeLock lock(*this);
  if (!value_.has_value()) return {};
  return {{"dtype", StrCat(value_.dtype())}, {"shape", StrCat(value_.shape())}};
}

size_t VariableCell::bytes() const {
  const ShapeLock lock(*this);
  return value_.has_value() ? ContentBytes(value_) : 0;
}

Result<std::unique_ptr<Saveable>> VariableCell::Save() {
  const DType held = dtype();
  if (held == DType::kInvalid) return Uninitialized();
  return SnapshotVariables({{this, held}});
}

Result<Tensor> VariableCell::Read(DType dtype) {
  {
    const ShapeLock lock(*this);
    SHOAL_RETURN_IF_ERROR(Check(dtype));
    // Updates of a variable in pieces may be under way, and count on being its only users.
    if (!is_in_pieces() && !TensorStorage::IsWorthSharing(value_)) [[likely]] {
      return value_;
    }
  }
  const UpdateLock lock({this});
  SHOAL_RETURN_IF_ERROR(Check(dtype));
  if (TensorStorage::IsWorthSharing(value_)) TensorStorage::MoveToSharedBlock(value_);
  return value_;
}

Status VariableCell::Check(DType dtype) const {
  if (value_.dtype() == dtype) [[likely]] {
    return OkStatus();
  }
  if (!value_.has_value()) return Uninitialized();
  return {key().kind == kRefKind ? Code::kInternal : Code::kInvalidArgument,
          StrCat("variable ", key().name, " holds ", value_.dtype(),
                 ", but this graph declares it as ", dtype)};
}

Status VariableCell::Uninitialized() const {
  return FailedPrecondition("Attempting to use uninitialized value ", key().name, " (container '",
                            key().container,
                            "'); run its initializer or restore a checkpoint first");
}

std::optional<std::vector<int64_t>> VariableCell::TakeChanges(const ChangeCursor& cursor) {
  const UpdateLock lock({this});
  if (changes_ == nullptr) changes_ = std::make_unique<VariableChanges>();
  return changes_->Take(cursor);
}

void VariableCell::NoteAllChanged() {
  if (changes_ != nullptr) changes_->NoteAll();
}

void VariableCell::Clear() {
  const UpdateLock lock({this});
  value_.Reset();
  NoteAllChanged();
  set_in_pieces(false);
  row_lock_.reset();
}

VariableCell::ReadLock::ReadLock(const VariableCell& cell) : cell_(cell), shape_lock_(cell) {
  if (!cell.is_in_pieces()) return;
  all_rows_.emplace(*cell.row_lock_, RowLock::kAllPieces, RowLock::Mode::kRead);
  all_rows_->Await(RowLock::kAllPieces);
}

VariableCell::UpdateLock::UpdateLock(std::initializer_list<VariableCell*> cells) {
  SHOAL_CHECK(cells.size() <= kMaxCells);
  for (VariableCell* cell : cells) cells_[num_cells_++] = cell;
  // In address order, each once.
  while (num_locked_ < num_cells_) {
    VariableCell* next = nullptr;
    for (VariableCell* cell : cells) {
      const bool is_after = num_locked_ == 0 || std::less()(locked_[num_locked_ - 1], cell);
      if (is_after && (next == nullptr || std::less()(cell, next))) next = cell;
    }
    if (next == nullptr) break;
    pthread_rwlock_wrlock(&next->lock_);
    locked_[num_locked_++] = next;
  }
}

VariableCell::UpdateLock::~UpdateLock() {
  for (int i = 0; i < num_locked_; ++i) pthread_rwlock_unlock(&locked_[i]->lock_);
}

Status VariableCell::UpdateLock::Check(DType dtype) const {
  for (int i = 0; i < num_cells_; ++i) SHOAL_RETURN_IF_ERROR(cells_[i]->Check(dtype));
  return OkStatus();
}

PartialShape VariableCell::UpdateLock::shape(int index) const {
  return value(index).has_value() ? value(index).shape() : cells_[index]->declared_shape_;
}

Tensor& VariableCell::UpdateLock::Mutable(int index) {
  JoinFamily(index);
  cells_[index]->NoteAllChanged();
  cells_[index]->set_in_pieces(false);
  Tensor& value = cells_[index]->value_;
  if (value.IsExclusive() || TensorStorage::MayBeWritten(value)) return value;
  if (TensorStorage::BlockOf(value) == nullptr || !TensorStorage::MoveToSharedBlock(value)) {
    value = value.Copy();
  }
  return value;
}

Tensor& VariableCell::UpdateLock::MutableForSparseUpdate(int index) {
  cells_[index]->NoteAllChanged();
  return Unshared(index);
}

Tensor& VariableCell::UpdateLock::Unshared(int index) {
  JoinFamily(index);
  Tensor& value = cells_[index]->value_;
  if (!value.IsExclusive()) value = value.Copy();
  TensorStorage::ForbidLending(value);
  return value;
}

void VariableCell::UpdateLock::Assign(Tensor value, int index) {
  VariableCell& cell = *cells_[index];
  cell.value_ = KeepInput(std::move(value));
  cell.NoteAllChanged();
  cell.set_in_pieces(false);
  const Tensor& kept = cell.value_;
  if (kept.rank() > 0 && kept.size() > 0) {
    cell.row_size_hint_.store(kept.size() / kept.dim(0), std::memory_order_relaxed);
  }
}

void VariableCell::UpdateLock::JoinFamily(int index) {
  if (num_locked_ == 1) return;
  std::shared_ptr<RowLock>& shared = cells_[0]->row_lock_;
  if (shared == nullptr) shared = std::make_shared<RowLock>();
  if (cells_[index]->row_lock_ != shared) cells_[index]->row_lock_ = shared;
}

}  // namespace shoal
