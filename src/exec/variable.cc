#include "exec/variable.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"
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

bool VariableCell::IsInitialized() const { return ReadLock(*this).value().has_value(); }

Result<Tensor> VariableCell::Read(DType dtype) {
  {
    const ReadLock lock(*this);
    SHOAL_RETURN_IF_ERROR(Check(dtype));
    if (!TensorStorage::IsWorthSharing(value_)) [[likely]] {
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
  if (!value_.has_value()) {
    return FailedPrecondition("Attempting to use uninitialized value ", key().name, " (container '",
                              key().container,
                              "'); run its initializer or restore a checkpoint first");
  }
  return {key().kind == kRefKind ? Code::kInternal : Code::kInvalidArgument,
          StrCat("variable ", key().name, " holds ", value_.dtype(),
                 ", but this graph declares it as ", dtype)};
}

void VariableCell::Clear() {
  const UpdateLock lock({this});
  value_.Reset();
}

VariableCell::ReadLock::ReadLock(const VariableCell& cell) : cell_(cell) {
  pthread_rwlock_rdlock(&cell_.lock_);
}
VariableCell::ReadLock::~ReadLock() { pthread_rwlock_unlock(&cell_.lock_); }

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
  Tensor& value = cells_[index]->value_;
  if (value.IsExclusive() || TensorStorage::MayBeWritten(value)) return value;
  if (TensorStorage::BlockOf(value) == nullptr || !TensorStorage::MoveToSharedBlock(value)) {
    value = value.Copy();
  }
  return value;
}

Tensor& VariableCell::UpdateLock::MutableForSparseUpdate(int index) {
  Tensor& value = cells_[index]->value_;
  if (!value.IsExclusive()) value = value.Copy();
  TensorStorage::ForbidLending(value);
  return value;
}

void VariableCell::UpdateLock::Assign(Tensor value, int index) {
  cells_[index]->value_ = KeepInput(std::move(value));
}

}  // namespace shoal
