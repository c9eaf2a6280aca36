#include "state/variable_delta.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "base/errors.h"
#include "kernel/data_movement.h"

namespace shoal {
namespace {

// Whether those rows of a variable, with their numbers, are smaller than all of it.
bool IsWorthCutting(VariableCell& cell, size_t count, int64_t highest_row) {
  const VariableCell::UpdateLock lock({&cell});
  const Tensor& value = lock.value();
  if (!IsPlain(value.dtype()) || value.rank() == 0 || highest_row >= value.dim(0)) return false;
  return count * (sizeof(int64_t) + value.byte_size() / value.dim(0)) < value.byte_size();
}

// A variable and its slots mostly have one list, which then needs no sorting.
std::vector<int64_t> UnionOf(std::vector<std::optional<std::vector<int64_t>>>& changes,
                             const std::vector<int>& members) {
  std::optional<std::vector<int64_t>>& first = changes[members.front()];
  if (std::ranges::all_of(members, [&](int i) { return changes[i] == first; })) {
    return *std::move(first);
  }
  std::vector<int64_t> rows;
  for (const int i : members) rows.insert(rows.end(), changes[i]->begin(), changes[i]->end());
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

class RowsSnapshot final : public Saveable {
 public:
  RowsSnapshot(std::vector<VariableToSave> members, std::vector<int64_t> rows)
      : members_(std::move(members)),
        rows_(std::move(rows)),
        highest_row_(std::ranges::max(rows_)) {}

  std::vector<std::string> suffixes() const override {
    return std::vector<std::string>(members_.size());
  }

  Result<std::optional<Piece>> Next() override {
    if (copied_.empty() && next_ < std::ssize(rows_)) SHOAL_RETURN_IF_ERROR(CopyRun());
    if (copied_.empty()) return std::optional<Piece>();
    Piece piece = std::move(copied_.front());
    copied_.pop_front();
    piece.ends_moment = copied_.empty();
    return std::optional(std::move(piece));
  }

 private:
  Status CopyRun() {
    constexpr int64_t kRunBytes = int64_t{1} << 20;
    std::vector<int> all(members_.size());
    std::iota(all.begin(), all.end(), 0);
    const FamilyLocks locks = LockFamily(members_, all);
    int64_t family_row_bytes = 0;
    for (size_t i = 0; i < members_.size(); ++i) {
      const Tensor& value = locks.at(members_[i].cell).value();
      if (next_ == 0) shapes_.push_back(value.shape());
      if (value.dtype() != members_[i].dtype || value.shape() != shapes_[i] || value.rank() == 0 ||
          value.dim(0) <= highest_row_) {
        return Aborted("the variable '", members_[i].cell->key().name,
                       "' was replaced while its changes were being saved");
      }
      family_row_bytes += static_cast<int64_t>(value.byte_size()) / value.dim(0);
    }
    const int64_t count =
        std::min(std::ssize(rows_) - next_, 1 + kRunBytes / std::max<int64_t>(family_row_bytes, 1));
    for (const int i : all) CopyRows(i, locks.at(members_[i].cell).value(), count);
    next_ += count;
    return OkStatus();
  }

  // Like a full save's, the copy lies outside the memory limit.
  void CopyRows(int member, const Tensor& value, int64_t count) {
    const int64_t width = value.size() / value.dim(0);
    const auto bytes = static_cast<int64_t>(width * SizeOf(value.dtype()));
    const std::shared_ptr<char[]> buffer(new char[count * bytes]);
    const auto row = [&](int64_t i) { return BytesOf(value) + rows_[next_ + i] * bytes; };
    for (int64_t i = 0; i < count; ++i) {
      if (i + kPrefetchDistance < count) PrefetchRow(row(i + kPrefetchDistance), bytes);
      std::memcpy(buffer.get() + i * bytes, row(i), bytes);
    }
    Shape shape = value.shape();
    shape.set_dim(0, std::ssize(rows_));
    copied_.push_back({member, std::move(shape), next_ * width,
                       Tensor::Borrow(value.dtype(), {count * width}, buffer.get(), buffer)});
  }

  const std::vector<VariableToSave> members_;
  const std::vector<int64_t> rows_;
  const int64_t highest_row_;
  std::vector<Shape> shapes_;
  int64_t next_ = 0;
  std::deque<Piece> copied_;
};

}  // namespace

VariableDelta TakeVariableChanges(const std::vector<VariableToSave>& variables,
                                  const ChangeCursor& cursor) {
  std::vector<std::optional<std::vector<int64_t>>> changes;
  changes.reserve(variables.size());
  for (const VariableToSave& variable : variables) {
    changes.push_back(variable.cell->TakeChanges(cursor));
  }
  VariableDelta delta;
  for (std::vector<int>& members : FamiliesOf(variables)) {
    bool is_whole = std::ranges::any_of(members, [&](int i) { return !changes[i]; });
    std::vector<int64_t> rows;
    if (!is_whole) {
      rows = UnionOf(changes, members);
      if (rows.empty()) continue;
      const int64_t highest = std::ranges::max(rows);
      is_whole = !std::ranges::all_of(
          members, [&](int i) { return IsWorthCutting(*variables[i].cell, rows.size(), highest); });
    }
    if (!is_whole) {
      delta.in_part.push_back({std::move(members), std::move(rows)});
    } else {
      delta.whole.insert(delta.whole.end(), members.begin(), members.end());
    }
  }
  return delta;
}

std::unique_ptr<Saveable> SnapshotRows(const std::vector<VariableToSave>& variables,
                                       const ChangedFamily& family) {
  std::vector<VariableToSave> members;
  members.reserve(family.members.size());
  for (const int i : family.members) members.push_back(variables[i]);
  return std::make_unique<RowsSnapshot>(std::move(members), family.rows);
}

}  // namespace shoal
