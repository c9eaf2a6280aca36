#include <algorithm>
#include <functional>

#include "state/counters.h"
#include "state/variable_snapshot.h"

namespace shoal {
namespace {

class Snapshot : public Counters {
 protected:
  using Values = std::vector<int32_t>;

  // The variables as a checkpoint would hold them, if `meanwhile` ran after each piece.
  static Result<std::vector<Values>> Save(const std::vector<VariableCell*>& cells,
                                          const std::function<void()>& meanwhile) {
    std::vector<VariableToSave> variables;
    for (VariableCell* cell : cells) variables.push_back({cell, kInt});
    SHOAL_ASSIGN_OR_RETURN(const auto snapshot, SnapshotVariables(variables));
    std::vector<Values> saved(cells.size());
    while (true) {
      SHOAL_ASSIGN_OR_RETURN(const auto piece, snapshot->Next());
      if (!piece) return saved;
      EXPECT_LE(piece->elements.byte_size(), 1U << 20);
      Values& values = saved[piece->tensor];
      if (piece->first == 0) values.clear();
      EXPECT_EQ(piece->first, std::ssize(values));
      const auto elements = piece->elements.values<int32_t>();
      values.insert(values.end(), elements.begin(), elements.end());
      meanwhile();
    }
  }

  // Gives every element of both the next number, as one update.
  void Stamp(VariableCell* variable, VariableCell* slot) {
    VariableCell::UpdateLock lock({variable, slot});
    ++time_;
    for (const int i : {0, 1}) {
      const void* before = lock.value(i).raw();
      const auto values = lock.Mutable(i).mutable_values<int32_t>();
      EXPECT_EQ(values.data(), before) << "the update had to copy the variable";
      std::fill(values.begin(), values.end(), time_);
    }
  }

  static bool HasWholeRows(const Values& values, size_t width) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != values[i - i % width]) return false;
    }
    return true;
  }

 private:
  int32_t time_ = 0;
};

TEST_F(Snapshot, EachRowComesWithItsSlotFromOneMoment) {
  VariableCell* table = NewVariable("table", {7001, 77});
  VariableCell* slot = NewVariable("unrelated name", {7001, 77});
  Stamp(table, slot);
  const auto saved =
      Save({table, NewVariable("other", {3}), slot}, [&] { Stamp(table, slot); }).ValueOrThrow();
  ASSERT_EQ(saved[0].size(), 7001U * 77);
  EXPECT_TRUE(saved[0] == saved[2]);
  EXPECT_TRUE(HasWholeRows(saved[0], 77));
  EXPECT_LT(saved[0].front(), saved[0].back());
}

TEST_F(Snapshot, SoItDoesIfTheFirstUpdateComesDuringTheSave) {
  for (const int64_t rows : {10, 5000}) {
    VariableCell* table = NewVariable(StrCat("a", rows), {rows, 64});
    VariableCell* slot = NewVariable(StrCat("b", rows), {rows, 64});
    const auto saved = Save({table, slot}, [&] { Stamp(table, slot); }).ValueOrThrow();
    EXPECT_TRUE(saved[0] == saved[1]);
  }
}

TEST_F(Snapshot, SlotsThatSeparateOpsUpdateAreKnownByName) {
  VariableCell* table = NewVariable("model/table", {5000, 64});
  std::vector<VariableCell*> cells = {table, NewVariable("model/table/Adam", {5000, 64}),
                                      NewVariable("training/model/table/v", {5000, 64}),
                                      NewVariable("Adam/m/model/table", {5000})};
  std::vector<int64_t> rows = {0, 4999};
  const auto saved = Save(cells, [&] {
                       for (VariableCell* cell : cells) CountRows(*cell, {}, rows);
                     }).ValueOrThrow();
  EXPECT_TRUE(saved[0] == saved[1]);
  EXPECT_TRUE(saved[0] == saved[2]);
  for (const int64_t row : rows) EXPECT_EQ(saved[0][row * 64], saved[3][row]);
  EXPECT_LT(saved[3].front(), saved[3].back());
}

TEST_F(Snapshot, AVariableOfOneMebibyteIsFromOneMomentAsAWhole) {
  VariableCell* variable = NewVariable("w", {512, 512});
  VariableCell* slot = NewVariable("w/Momentum", {512, 512});
  const auto saved = Save({variable, slot}, [&] { Stamp(variable, slot); }).ValueOrThrow();
  EXPECT_TRUE(saved[0] == Values(512 * 512, 0));
  EXPECT_TRUE(saved[1] == saved[0]);
}

TEST_F(Snapshot, OnlyAFewHugeRowsAreCut) {
  for (const int64_t width : {300'001, 700'001}) {
    VariableCell* table = NewVariable(StrCat("t", width), {2, width});
    VariableCell* slot = NewVariable(StrCat("t", width, "/slot"), {2, width});
    const auto saved = Save({table, slot}, [&] { Stamp(table, slot); }).ValueOrThrow();
    ASSERT_EQ(std::ssize(saved[0]), 2 * width);
    EXPECT_TRUE(saved[0] == saved[1]);
    EXPECT_EQ(HasWholeRows(saved[0], width), width == 300'001);
  }
}

TEST_F(Snapshot, AVariableThatKeepsChangingShapeIsSavedAsItWasOnce) {
  VariableCell* table = NewVariable("table", {1'000'000});
  int64_t size = 600'000;
  const auto saved = Save({table}, [&] {
                       VariableCell::UpdateLock({table}).Assign(Tensor::Zeros(kInt, {++size}));
                     }).ValueOrThrow();
  EXPECT_EQ(saved[0].size(), 600'001U);
}

TEST_F(Snapshot, ScalarsAndEmptyVariablesComeToo) {
  const auto saved = Save({NewVariable("a", {}), NewVariable("b", {0, 4}), NewVariable("c", {4, 0}),
                           NewVariable("d", {4, 2}), NewVariable("d/slot", {4, 0})},
                          [] {});
  ASSERT_TRUE(IsOk(saved.status()));
  EXPECT_EQ(*saved, (std::vector<Values>{{0}, {}, {}, Values(8), {}}));
}

TEST_F(Snapshot, AVariableThatLosesItsValueFailsTheSave) {
  VariableCell* table = NewVariable("table", {1'000'000});
  const auto kept = table->shared_from_this();
  EXPECT_TRUE(FailsWith(Save({table}, [&] { store.ClearAll(); }).status(),
                        Code::kFailedPrecondition, "table"));
}

}  // namespace
}  // namespace shoal
