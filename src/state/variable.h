#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "kernel/table.h"
#include "state/row_lock.h"

namespace shoal {

struct ChangeCursor;
class VariableChanges;

// The state behind a ref or a resource variable.
//
// A tensor that was read from a variable never changes: an update writes in place only while the
// variable holds the one reference to its buffer, and otherwise copies first. That is what makes
// it safe to lend the buffer to a kernel, a link or the caller. A large value that other processes
// on this host keep reading moves into memory that they can map.
//
// A variable is locked as a whole, unless it is large and its last update went through UpdateRows.
// It is then in pieces: the users of its rows share that lock, and take turns by a RowLock.
class VariableCell final : public Table {
  // Holds the type and the shape still, but not the elements of a variable in pieces.
  class ShapeLock {
   public:
    explicit ShapeLock(const VariableCell& cell) : lock_(cell.lock_) {
      pthread_rwlock_rdlock(&lock_);
    }
    ShapeLock(const ShapeLock&) = delete;
    ShapeLock& operator=(const ShapeLock&) = delete;
    ~ShapeLock() { pthread_rwlock_unlock(&lock_); }

   private:
    pthread_rwlock_t& lock_;
  };

 public:
  static constexpr std::string_view kRefKind = "ref variable";
  static constexpr std::string_view kResourceKind = "variable";

  VariableCell();
  ~VariableCell() override;

  // Records the shape that a graph gives the variable, which its first value should fit.
  void Declare(PartialShape shape);

  // Says that it will soon be read or updated.
  [[gnu::always_inline]] void Prefetch() const {
    __builtin_prefetch(&lock_, /*rw=*/1);
    __builtin_prefetch(&value_);
  }

  bool IsInitialized() const override;
  // Fails with kFailedPrecondition if uninitialised, and if the value is not of type `dtype`.
  Result<Tensor> Read(DType dtype);
  // DType::kInvalid while it is uninitialised.
  DType dtype() const;
  // Fails as Read does.
  Status CheckHolds(DType dtype) const;
  Result<Shape> ShapeOfValue() const override;
  // The elements in a row of a recent value. It takes no lock, and is for judging costs.
  int64_t row_size_hint() const { return row_size_hint_.load(std::memory_order_relaxed); }

  Status ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const override;
  Status UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                    VisitRows visit) override;

  // The rows that have changed since the cursor, in any order; empty if any may have. Changes are
  // recorded from the first call on. See ChangeRecord.
  std::optional<std::vector<int64_t>> TakeChanges(const ChangeCursor& cursor);

  // Nothing while it is uninitialised.
  Facts Describe() const override;
  size_t bytes() const override;
  Result<std::unique_ptr<Saveable>> Save() override;

  // Holds off updates, so that a few rows can be read from a large variable without a concurrent
  // update having to copy it. Drop any copy of value() before the lock.
  class ReadLock {
   public:
    explicit ReadLock(const VariableCell& cell);

    // Fails as Read does.
    Status Check(DType dtype) const { return cell_.Check(dtype); }
    const Tensor& value() const { return cell_.value_; }

   private:
    const VariableCell& cell_;
    ShapeLock shape_lock_;
    std::optional<RowLock::Claim> all_rows_;
  };

  // Locks a variable and up to three slots for one atomic update, in an order that cannot deadlock.
  // A cell may be listed twice. Indices below refer to the list given here.
  class UpdateLock {
   public:
    UpdateLock(std::initializer_list<VariableCell*> cells);
    UpdateLock(const UpdateLock&) = delete;
    UpdateLock& operator=(const UpdateLock&) = delete;
    ~UpdateLock();

    // Fails as Read does, for the first cell that would.
    Status Check(DType dtype) const;
    // Holds nothing if uninitialised.
    const Tensor& value(int index = 0) const { return cells_[index]->value_; }
    // The value's shape or, while there is none, the one last declared.
    PartialShape shape(int index = 0) const;
    // The same for all the variables that have been updated together; it may be null for others.
    const void* family() const { return cells_[0]->row_lock_.get(); }
    // The value, which nothing else can then see. The cell must be initialised.
    Tensor& Mutable(int index = 0);
    // The same for an update of a few rows; such a variable is no longer lent to other tasks.
    Tensor& MutableForSparseUpdate(int index = 0);
    // Replaces the value, sharing the buffer of `value` where that is safe.
    void Assign(Tensor value, int index = 0);

   private:
    friend class VariableCell;
    void JoinFamily(int index);
    // MutableForSparseUpdate, for a caller that notes which rows it changes.
    Tensor& Unshared(int index);

    static constexpr int kMaxCells = 1 + kMaxSlots;
    VariableCell* cells_[kMaxCells] = {};
    VariableCell* locked_[kMaxCells] = {};
    int num_cells_ = 0;
    int num_locked_ = 0;
  };

 private:
  class SharedLock;
  using Cells = std::array<VariableCell*, 1 + kMaxSlots>;

  void Clear() override;
  bool SurvivesClear() const override { return true; }
  Status Check(DType dtype) const;
  Status Uninitialized() const;
  void NoteAllChanged();
  // It changes only under an UpdateLock. With no lock it is a hint.
  bool is_in_pieces() const { return is_in_pieces_.load(std::memory_order_relaxed); }
  void set_in_pieces(bool value) { is_in_pieces_.store(value, std::memory_order_relaxed); }

  mutable pthread_rwlock_t lock_;
  Tensor value_;
  std::atomic<bool> is_in_pieces_ = false;
  std::atomic<int64_t> row_size_hint_ = 0;
  // A variable shares it with its slots.
  std::shared_ptr<RowLock> row_lock_;
  // Null until something asks what has changed. It is set under an UpdateLock.
  std::unique_ptr<VariableChanges> changes_;
  PartialShape declared_shape_ = PartialShape::Unknown();
};

}  // namespace shoal
