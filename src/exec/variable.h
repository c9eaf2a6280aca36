#pragma once

#include <pthread.h>

#include <initializer_list>

#include "exec/resource.h"

namespace shoal {

// The state behind a ref or a resource variable.
//
// A tensor that was read from a variable never changes: an update writes in place only while the
// variable holds the one reference to its buffer, and otherwise copies first. That is what makes
// it safe to lend the buffer to a kernel, a link or the caller. A large value that other processes
// on this host keep reading moves into memory that they can map.
class VariableCell final : public Resource {
 public:
  static constexpr std::string_view kRefKind = "ref variable";
  static constexpr std::string_view kResourceKind = "variable";

  VariableCell();
  ~VariableCell() override;

  // Records the shape that a graph gives the variable, which its first value should fit.
  void Declare(PartialShape shape);

  // Says that it will soon be read or updated.
  void Prefetch() const {
    __builtin_prefetch(&lock_, /*rw=*/1);
    __builtin_prefetch(&value_);
  }

  bool IsInitialized() const;
  // Fails with kFailedPrecondition if uninitialised, and if the value is not of type `dtype`.
  Result<Tensor> Read(DType dtype);

  // Holds off updates, so that a few rows can be read from a large variable without a concurrent
  // update having to copy it. Drop any copy of value() before the lock.
  class ReadLock {
   public:
    explicit ReadLock(const VariableCell& cell);
    ReadLock(const ReadLock&) = delete;
    ReadLock& operator=(const ReadLock&) = delete;
    ~ReadLock();

    // Fails as Read does.
    Status Check(DType dtype) const { return cell_.Check(dtype); }
    const Tensor& value() const { return cell_.value_; }

   private:
    const VariableCell& cell_;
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
    // The value, which nothing else can then see. The cell must be initialised.
    Tensor& Mutable(int index = 0);
    // The same for an update of a few rows; such a variable is no longer lent to other tasks.
    Tensor& MutableForSparseUpdate(int index = 0);
    // Replaces the value, sharing the buffer of `value` where that is safe.
    void Assign(Tensor value, int index = 0);

   private:
    static constexpr int kMaxCells = 4;
    VariableCell* cells_[kMaxCells] = {};
    VariableCell* locked_[kMaxCells] = {};
    int num_cells_ = 0;
    int num_locked_ = 0;
  };

 private:
  void Clear() override;
  bool SurvivesClear() const override { return true; }
  Status Check(DType dtype) const;

  mutable pthread_rwlock_t lock_;
  Tensor value_;
  PartialShape declared_shape_ = PartialShape::Unknown();
};

}  // namespace shoal
