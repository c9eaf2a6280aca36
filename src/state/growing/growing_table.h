#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/scratch.h"
#include "kernel/table.h"
#include "state/growing/shared_contents.h"

namespace shoal {

class GrowingTable;

// One column of a growing table, as gathers, scatters and optimizers see it. Any int64 is a key.
// Reading a key that has no row makes none; updating it does, unless a filter holds it back.
class TableColumn : public Table {
 public:
  virtual GrowingTable& table() const = 0;
  // Empty for the table's own values.
  virtual std::string_view slot_name() const { return {}; }
  // What an update through this column tells the table.
  virtual UpdateUsage usage() const { return {}; }

  bool takes_any_key() const final { return true; }
  bool IsInitialized() const final;
  Result<Shape> ShapeOfValue() const final;
  Status ReadRows(DType dtype, ChooseKeys choose, VisitRows visit) const final;
  Status UpdateRows(DType dtype, std::span<Table* const> slots, ChooseKeys choose,
                    VisitRows visit) final;

  // Its number in `contents`. Fails with kFailedPrecondition for a slot that is not initialised.
  Result<int> ColumnIn(const TableContents& contents) const;
};

// One shard of an embedding table that grows. Look-ups share its lock, and an update has it alone.
class GrowingTable final : public TableColumn {
 public:
  static constexpr std::string_view kKind = "embedding table";
  // The row that each slot starts as, by the slot's name.
  using Slots = std::map<std::string, Tensor, std::less<>>;

  GrowingTable& table() const override { return const_cast<GrowingTable&>(*this); }

  // Fails with kFailedPrecondition while it is uninitialised.
  Result<std::shared_ptr<SharedContents>> contents() const;
  // Makes `contents`, which nothing else uses yet, the table's, and gives them its other slots.
  // `slots` are those that they have already.
  Status Replace(std::shared_ptr<SharedContents> contents, const Slots& slots = {});
  // The table and its slots may be initialised in any order.
  Status InitializeSlot(const std::string& name, const Tensor& initial_row);
  // Frees the rows. The table is uninitialised afterwards.
  void DropContents();
  // The next contents get only the slots that Replace is given.
  void DropSlots() { state_.Lock()->slots.clear(); }

  Facts Describe() const override;
  size_t bytes() const override;

 private:
  struct State {
    std::shared_ptr<SharedContents> contents;
    Slots slots;
  };

  void Clear() override;
  bool SurvivesClear() const override { return true; }

  // It is locked before the contents.
  Guarded<State> state_;
};

// An optimizer's state for each row of a growing table. It lies in the rows themselves.
class TableSlot final : public TableColumn {
 public:
  static constexpr std::string_view kKind = "embedding slot";

  TableSlot(std::shared_ptr<GrowingTable> table, std::string name)
      : table_(std::move(table)), name_(std::move(name)) {}

  GrowingTable& table() const override { return *table_; }
  std::string_view slot_name() const override { return name_; }
  // An optimizer that updates a slot by itself also updates the table, which counts the keys.
  UpdateUsage usage() const override { return {.usual_count = 0}; }

 private:
  bool SurvivesClear() const override { return true; }

  const std::shared_ptr<GrowingTable> table_;
  const std::string name_;
};

// A table together with the counts and the step of one update, so that any op which updates rows
// can record them in the same atomic step.
class TableForUpdate final : public TableColumn {
 public:
  TableForUpdate(std::shared_ptr<GrowingTable> table, IndexList counts, int64_t step)
      : table_(std::move(table)), counts_(std::move(counts)), step_(step) {}

  GrowingTable& table() const override { return *table_; }
  UpdateUsage usage() const override { return {.counts = counts_, .step = step_}; }

 private:
  const std::shared_ptr<GrowingTable> table_;
  const IndexList counts_;
  const int64_t step_;
};

}  // namespace shoal
