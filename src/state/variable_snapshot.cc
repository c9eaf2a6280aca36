#include "state/variable_snapshot.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>
#include <set>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "base/threads.h"
#include "state/variable.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// What is copied under the locks at one go, and the most that one piece holds.
constexpr int64_t kRunBytes = int64_t{1} << 20;
// A family of small variables, such as one with all its slots and averages, takes one run.
constexpr int64_t kSmallFamilyBytes = 8 * kRunBytes;
constexpr int64_t kWideRowBytes = 4 * kRunBytes;
constexpr int64_t kFewRows = 32;
// Runs grow while the locks are hard to get, but a family is cut into this many at least.
constexpr int64_t kFewestRuns = 64;
constexpr size_t kRunAlignment = 16;

int64_t RowCount(const Shape& shape) { return shape.rank() == 0 ? 1 : shape.dim(0); }
int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The names of the variables of which `name` could be a slot. Optimizers put scopes in front of a
// variable's name, and at most one word after it.
std::vector<std::string_view> PossibleOwners(std::string_view name) {
  constexpr size_t kMaxScopes = 16;
  std::vector<std::string_view> owners;
  for (size_t scopes = 0; scopes < kMaxScopes; ++scopes) {
    const size_t first = name.find('/');
    if (first == std::string_view::npos) break;
    owners.push_back(name.substr(0, name.rfind('/')));
    name.remove_prefix(first + 1);
    owners.push_back(name);
  }
  return owners;
}

// Sorts variables into families, which only ever merge.
class Families {
 public:
  explicit Families(size_t count) : parents_(count), size_when_taken_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // The families that no earlier call has returned as they are now. One that the first update of
  // its variable has brought together during the save is so read again.
  std::deque<std::vector<int>> TakeNew(const std::vector<VariableToSave>& variables) {
    FindRelatives(variables);
    std::map<int, std::vector<int>> members;
    for (int i = 0; i < std::ssize(variables); ++i) members[Root(i)].push_back(i);
    std::deque<std::vector<int>> fresh;
    for (auto& [root, family] : members) {
      if (std::exchange(size_when_taken_[root], family.size()) != family.size()) {
        fresh.push_back(std::move(family));
      }
    }
    return fresh;
  }

 private:
  void FindRelatives(const std::vector<VariableToSave>& variables) {
    std::map<std::pair<const void*, int64_t>, int> by_updates;
    std::map<std::pair<std::string_view, int64_t>, int> by_name;
    for (int i = 0; i < std::ssize(variables); ++i) {
      VariableCell* cell = variables[i].cell;
      const VariableCell::UpdateLock lock({cell});
      if (!IsPlain(lock.value().dtype())) continue;
      const int64_t rows = RowCount(lock.value().shape());
      Join(i, by_name.try_emplace({cell->key().name, rows}, i).first->second);
      if (lock.family() != nullptr) {
        Join(i, by_updates.try_emplace({lock.family(), rows}, i).first->second);
      }
    }
    for (const auto& [slot, i] : by_name) {
      for (const std::string_view name : PossibleOwners(slot.first)) {
        if (const auto owner = by_name.find({name, slot.second}); owner != by_name.end()) {
          Join(i, owner->second);
        }
      }
    }
  }

  int Root(int i) {
    while (parents_[i] != i) i = parents_[i] = parents_[parents_[i]];
    return i;
  }
  void Join(int a, int b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  std::vector<int> parents_;
  // By a family's first member.
  std::vector<size_t> size_when_taken_;
};

// How far the reading of one family has come. It goes in units, which are rows unless those are
// too wide.
class FamilyCursor {
 public:
  explicit FamilyCursor(std::span<const Tensor* const> values)
      : rows_(RowCount(values[0]->shape())) {
    int64_t largest = 0;
    for (const Tensor* value : values) {
      shapes_.push_back(value->shape());
      const auto bytes = static_cast<int64_t>(ContentBytes(*value));
      bytes_ += bytes;
      largest = std::max(largest, bytes);
    }
    if (largest <= kRunBytes && bytes_ <= kSmallFamilyBytes) run_bytes_ = kSmallFamilyBytes;
    if (rows_ > 0 && rows_ < kFewRows && bytes_ / rows_ > std::max(kWideRowBytes, run_bytes_)) {
      units_per_row_ = DivideUp(bytes_ / rows_, kRunBytes);
    }
  }

  // Whether these can be cut into runs, and have the shapes that they had at first.
  bool Fits(std::span<const Tensor* const> values) const {
    for (size_t i = 0; i < values.size(); ++i) {
      const Tensor& value = *values[i];
      const bool can_be_cut = IsPlain(value.dtype()) || value.dtype() == DType::kString;
      if (!can_be_cut || value.shape() != shapes_[i] || RowCount(shapes_[i]) != rows_) return false;
    }
    return bytes_ > 0;
  }

  bool is_done() const { return end_ == rows_ * units_per_row_; }
  void Advance() {
    const int64_t units = rows_ * units_per_row_;
    begin_ = end_;
    end_ = bytes_ <= run_bytes_
               ? units
               : std::min(units, end_ + std::max<int64_t>(1, run_bytes_ / DivideUp(bytes_, units)));
  }
  // The elements of one member that the present run covers.
  int64_t begin(size_t member) const { return ElementAt(member, begin_); }
  int64_t end(size_t member) const { return ElementAt(member, end_); }

  void LengthenRuns() {
    run_bytes_ = std::max(run_bytes_, std::min(2 * run_bytes_, bytes_ / kFewestRuns));
  }

 private:
  int64_t ElementAt(size_t member, int64_t unit) const {
    const int64_t width = shapes_[member].num_elements() / rows_;
    return unit / units_per_row_ * width +
           std::min(width, unit % units_per_row_ * DivideUp(width, units_per_row_));
  }

  std::vector<Shape> shapes_;
  int64_t rows_;
  int64_t bytes_ = 0;
  int64_t units_per_row_ = 1;
  int64_t run_bytes_ = kRunBytes;
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

class VariableSnapshot final : public Saveable {
 public:
  explicit VariableSnapshot(std::vector<VariableToSave> variables)
      : variables_(std::move(variables)), families_(variables_.size()) {}

  std::vector<std::string> suffixes() const override {
    return std::vector<std::string>(variables_.size());
  }

  Result<std::optional<Piece>> Next() override {
    while (copied_.empty()) {
      if (unread_.empty()) unread_ = families_.TakeNew(variables_);
      if (unread_.empty()) return std::optional<Piece>();
      SHOAL_ASSIGN_OR_RETURN(const bool is_done, ReadRun(unread_.front()));
      if (!is_done) continue;
      unread_.pop_front();
      cursor_.reset();
    }
    Piece piece = TakePiece();
    piece.ends_moment = copied_.empty();
    return std::optional(std::move(piece));
  }

 private:
  // Returns whether that was the family's last run.
  Result<bool> ReadRun(const std::vector<int>& family) {
    const int64_t asked = NowNanos();
    const FamilyLocks locks = LockFamily(variables_, family);
    const int64_t locked = NowNanos();

    std::vector<const Tensor*> values;
    for (const int i : family) {
      const VariableCell::UpdateLock& lock = locks.at(variables_[i].cell);
      SHOAL_RETURN_IF_ERROR(lock.Check(variables_[i].dtype));
      values.push_back(&lock.value());
    }
    if (!cursor_) cursor_.emplace(values);
    if (!cursor_->Fits(values)) {
      // A variable that changes its shape is replaced, not updated, so holding it causes no copy.
      for (size_t m = 0; m < family.size(); ++m) {
        copied_.push_back({family[m], values[m]->shape(), 0, *values[m]});
      }
      return true;
    }
    cursor_->Advance();
    CopyRun(family, values);
    // Otherwise each of a large table's many runs could wait for a pass over all of it.
    if (locked - asked > NowNanos() - locked) cursor_->LengthenRuns();
    return cursor_->is_done();
  }

  void CopyRun(const std::vector<int>& family, std::span<const Tensor* const> values) {
    const auto bytes_of = [&](size_t m) {
      return (cursor_->end(m) - cursor_->begin(m)) * SizeOf(values[m]->dtype());
    };
    size_t needed = 0;
    for (size_t m = 0; m < family.size(); ++m) needed += bytes_of(m) + kRunAlignment;
    if (buffer_.use_count() != 1 || buffer_bytes_ < needed) {
      buffer_.reset();
      buffer_.reset(new char[needed]);
      buffer_bytes_ = needed;
    }
    char* to = buffer_.get();
    for (size_t m = 0; m < family.size(); ++m) {
      const Tensor& value = *values[m];
      const int64_t first = cursor_->begin(m);
      if (cursor_->end(m) == first && value.size() > 0) continue;
      if (value.dtype() == DType::kString) {
        Tensor strings(DType::kString, {cursor_->end(m) - first});
        CopyElements(value, first, strings, 0, strings.size());
        copied_.push_back({family[m], value.shape(), first, std::move(strings)});
        continue;
      }
      const size_t bytes = bytes_of(m);
      std::memcpy(to, value.data<char>() + first * SizeOf(value.dtype()), bytes);
      copied_.push_back({family[m], value.shape(), first,
                         Tensor::Borrow(value.dtype(), {cursor_->end(m) - first}, to, buffer_)});
      to += (bytes + kRunAlignment - 1) / kRunAlignment * kRunAlignment;
    }
  }

  Piece TakePiece() {
    Piece& front = copied_.front();
    if (!IsPlain(front.elements.dtype()) || front.elements.byte_size() <= kRunBytes) {
      Piece whole = std::move(front);
      copied_.pop_front();
      return whole;
    }
    const Tensor flat = front.elements.Reshaped({front.elements.size()});
    const int64_t count = kRunBytes / static_cast<int64_t>(SizeOf(flat.dtype()));
    front.elements = flat.Rows(count, flat.size());
    front.first += count;
    return {front.tensor, front.shape, front.first - count, flat.Rows(0, count)};
  }

  const std::vector<VariableToSave> variables_;
  Families families_;
  // The cursor is that of the first.
  std::deque<std::vector<int>> unread_;
  std::optional<FamilyCursor> cursor_;
  std::deque<Piece> copied_;
  std::shared_ptr<char[]> buffer_;
  size_t buffer_bytes_ = 0;
};

}  // namespace

std::deque<std::vector<int>> FamiliesOf(const std::vector<VariableToSave>& variables) {
  return Families(variables.size()).TakeNew(variables);
}

FamilyLocks LockFamily(const std::vector<VariableToSave>& variables,
                       const std::vector<int>& family) {
  std::set<VariableCell*> cells;
  for (const int i : family) cells.insert(variables[i].cell);
  FamilyLocks locks;
  for (VariableCell* cell : cells) {
    locks.try_emplace(cell, std::initializer_list<VariableCell*>{cell});
  }
  return locks;
}

Result<std::unique_ptr<Saveable>> SnapshotVariables(std::vector<VariableToSave> variables) {
  for (const auto& [cell, dtype] : variables) SHOAL_RETURN_IF_ERROR(cell->CheckHolds(dtype));
  return std::unique_ptr<Saveable>(std::make_unique<VariableSnapshot>(std::move(variables)));
}

}  // namespace shoal
