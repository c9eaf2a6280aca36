#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "state/variable.h"
#include "support/status_checks.h"

namespace shoal {

// Makes variables of int32 zeros, and counts in them.
class Counters : public ::testing::Test {
 protected:
  static constexpr DType kInt = DType::kInt32;

  VariableCell* NewVariable(const std::string& name, const Shape& shape) {
    const auto made = store.FindOrCreate({"", std::string(VariableCell::kResourceKind), name},
                                         [] { return std::make_shared<VariableCell>(); });
    auto* cell = static_cast<VariableCell*>(made.get());
    VariableCell::UpdateLock({cell}).Assign(Tensor::Zeros(kInt, shape));
    return cell;
  }

  // Adds 1 to the first element of those rows, in the table and in its slots.
  static void CountRows(Table& table, const std::vector<Table*>& slots, Table::Keys keys,
                        FunctionRef<void()> before_each_batch) {
    int64_t width = 0;
    const auto choose = [&](std::span<const Shape> shapes) -> Result<Table::Keys> {
      width = shapes[0].Product(1, shapes[0].rank());
      return keys;
    };
    EXPECT_TRUE(IsOk(table.UpdateRows(kInt, slots, choose, [&](const Table::Rows& some) {
      before_each_batch();
      for (int64_t i = 0; i < std::ssize(some.rows); ++i) {
        ASSERT_EQ(keys[some.PositionOf(i)], some.rows[i]);
        for (Tensor* array : some.arrays) ++array->mutable_data<int32_t>()[some.rows[i] * width];
      }
    })));
  }
  static void CountRows(Table& table, const std::vector<Table*>& slots, Table::Keys keys) {
    CountRows(table, slots, keys, [] {});
  }

  ResourceStore store{"device"};
};

}  // namespace shoal
