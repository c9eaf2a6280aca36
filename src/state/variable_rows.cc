// A variable as a Table.

#include <algorithm>
#include <array>
#include <functional>
#include <typeinfo>

#include "base/errors.h"
#include "state/variable.h"
#include "state/variable_changes.h"

namespace shoal {
namespace {

// The rows of a smaller variable are so few that calls would mostly want the same ones.
constexpr size_t kMinBytesInPieces = size_t{1} << 20;

}  // namespace

// Holds off whatever locks one of some variables as a whole, but not other users of their rows.
class VariableCell::SharedLock {
 public:
  explicit SharedLock(const Cells& cells) : cells_(cells) {
    std::sort(cells_.begin(), cells_.end(), std::less());
    count_ = std::unique(cells_.begin(), cells_.end()) - cells_.begin();
    for (size_t i = 0; i < count_; ++i) pthread_rwlock_rdlock(&cells_[i]->lock_);
  }
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
  ~SharedLock() {
    for (size_t i = 0; i < count_; ++i) pthread_rwlock_unlock(&cells_[i]->lock_);
  }

 private:
  Cells cells_;
  size_t count_ = 0;
};

Status VariableCell::ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const {
  const ShapeLock lock(*this);
  SHOAL_RETURN_IF_ERROR(Check(dtype));
  SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose({&value_.shape(), 1}));
  if (keys.empty()) return OkStatus();
  Tensor* const arrays[] = {const_cast<Tensor*>(&value_)};
  if (is_in_pieces()) {
    row_lock_->Visit(RowLock::Mode::kRead, arrays, keys, visit);
  } else {
    visit({arrays, keys, {}});
  }
  return OkStatus();
}

Status VariableCell::UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                                VisitRows visit) {
  SHOAL_CHECK(slots.size() <= kMaxSlots);
  const size_t count = 1 + slots.size();
  Cells cells;
  cells.fill(this);
  for (size_t i = 1; i < count; ++i) {
    Table& slot = *slots[i - 1];
    if (typeid(slot) != typeid(VariableCell)) {
      return InvalidArgument("the ", slot.key().kind, " '", slot.key().name,
                             "' cannot be a slot of the variable '", key().name, "'");
    }
    cells[i] = static_cast<VariableCell*>(&slot);
  }
  std::array<Shape, 1 + kMaxSlots> shapes;
  std::array<Tensor*, 1 + kMaxSlots> arrays = {};
  for (size_t i = 0; i < count; ++i) arrays[i] = &cells[i]->value_;
  const auto choose_keys = [&]() -> Result<Keys> {
    for (size_t i = 0; i < count; ++i) {
      SHOAL_RETURN_IF_ERROR(cells[i]->Check(dtype));
      shapes[i] = cells[i]->value_.shape();
    }
    SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose(std::span(shapes).first(count)));
    for (size_t i = 0; i < count && !keys.empty(); ++i) {
      if (cells[i]->changes_ != nullptr) cells[i]->changes_->NoteRows(keys, shapes[i].dim(0));
    }
    return keys;
  };

  if (is_in_pieces()) {
    const SharedLock lock(cells);
    // No lasting reference to such a value can be taken while this lock is held: see Read.
    const auto is_ready = [&](const VariableCell* cell) {
      return cell->is_in_pieces() && cell->row_lock_ == row_lock_ && cell->value_.IsExclusive();
    };
    if (std::all_of(cells.begin(), cells.end(), is_ready)) {
      SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose_keys());
      if (keys.empty()) return OkStatus();
      row_lock_->Visit(RowLock::Mode::kWrite, std::span(arrays).first(count), keys, visit);
      return OkStatus();
    }
  }

  UpdateLock lock({cells[0], cells[1], cells[2], cells[3]});
  SHOAL_ASSIGN_OR_RETURN(const Keys keys, choose_keys());
  if (keys.empty()) return OkStatus();
  for (size_t i = 0; i < count; ++i) lock.Unshared(static_cast<int>(i));
  if (IsPlain(dtype) && value_.byte_size() >= kMinBytesInPieces) {
    if (row_lock_ == nullptr) row_lock_ = std::make_shared<RowLock>();
    for (VariableCell* cell : cells) cell->set_in_pieces(true);
  }
  visit({std::span(arrays).first(count), keys, {}});
  return OkStatus();
}

}  // namespace shoal
