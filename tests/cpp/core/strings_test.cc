// String tensors: what their elements point at, and how much memory that keeps alive.

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernel/data_movement.h"
#include "kernel/scatter_rows.h"
#include "kernel/window.h"
#include "tensor/elements.h"
#include "tensor/packed_strings.h"
#include "tensor/storage.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

// Every size from 0 on, with bytes of every kind.
std::vector<std::string> TextsOfEachSize(int count) {
  std::mt19937 random(1);
  std::vector<std::string> texts;
  for (int size = 0; size < count; ++size) {
    for (char& c : texts.emplace_back(size, '\0')) c = static_cast<char>(random());
  }
  return texts;
}

std::vector<std::string> TextsIn(const Tensor& tensor) {
  std::vector<std::string> texts;
  for (const TensorString& text : tensor.strings()) texts.push_back(text.str());
  return texts;
}

TEST(Strings, EachSizeReadsBackAndOutlivesItsSource) {
  const std::vector<std::string> texts = TextsOfEachSize(300);
  Tensor source = Tensor::Vector<std::string>(texts);
  const Tensor copy = source.Copy();
  EXPECT_TRUE(Identical(source, copy));
  EXPECT_NE(copy.strings()[299].data(), source.strings()[299].data());
  source.Reset();
  EXPECT_EQ(TextsIn(copy), texts);
}

TEST(Strings, AWriteIsChecked) {
  Tensor tensor(DType::kString, {2});
  EXPECT_TRUE(tensor.strings()[1].empty());
  EXPECT_THROW(tensor.SetString(2, "x"), Error);
  EXPECT_THROW(Tensor::Scalar(1).SetString(0, "x"), Error);
  EXPECT_EQ(Tensor::Scalar(std::string("text")).scalar<std::string>(), "text");
}

TEST(Strings, FieldsViewARecordUntilTheyAreKept) {
  constexpr int64_t kRecordBytes = 1 << 20;
  Tensor record = Tensor::Zeros(DType::kUInt8, {kRecordBytes});
  std::memset(record.mutable_raw(), 'r', 100);
  const char* const bytes = record.data<char>();
  Tensor fields(DType::kString, {2});
  {
    StringWriter out(fields);
    out.Retain(std::move(record));
    out.View(0, {bytes, 100});
    out.View(1, {bytes, 3});
  }
  EXPECT_EQ(fields.strings()[0].data(), bytes);
  EXPECT_GE(TensorStorage::HeldBytes(fields), kRecordBytes);
  fields = KeepInput(std::move(fields));
  EXPECT_LT(TensorStorage::HeldBytes(fields), 200);
  EXPECT_EQ(TextsIn(fields), (std::vector<std::string>{std::string(100, 'r'), "rrr"}));
}

TEST(Strings, AKeptViewDoesNotPinItsNeighbours) {
  const Tensor all = Tensor::Vector<std::string>({"a", "b", "c", std::string(1 << 20, 'd')});
  EXPECT_LT(TensorStorage::HeldBytes(KeepInput(all.Rows(0, 3))), 100);
  EXPECT_EQ(KeepInput(all).raw(), all.raw());
}

TEST(Strings, UpdatesInPlaceDoNotGrowTheArena) {
  std::vector<std::string> expected(8);
  Tensor table(DType::kString, {8});
  for (int round = 0; round < 2000; ++round) {
    const int64_t row = round % 8;
    expected[row].assign(round == 0 ? 1 << 20 : 100 + round % 900, static_cast<char>(round));
    if (round % 2 == 0) {
      ScatterRows(simd::Op::kCopy, Tensor::Scalar(expected[row]), {&row, 1}, 1, table);
    } else {
      Window window(table.shape());
      window.Narrow(0, row, 1, 1);
      WriteWindow(Tensor::Vector({expected[row]}), window, table);
    }
    ASSERT_EQ(TextsIn(table), expected);
    ASSERT_LT(TensorStorage::HeldBytes(table), round < 8 ? 3 << 20 : 32 << 10);
  }
}

TEST(Strings, AGatherOnAllCoresOwnsItsBytes) {
  const std::vector<std::string> texts = TextsOfEachSize(40);
  std::vector<int64_t> rows(50'000);
  size_t outside = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = static_cast<int64_t>(i * 7 % texts.size());
    outside += rows[i] > 15 ? rows[i] : 0;
  }
  Tensor out(DType::kString, {std::ssize(rows)});
  GatherRows(RowCopier(out, 1), BytesOf(Tensor::Vector<std::string>(texts)), rows,
             MutableBytesOf(out));
  for (size_t i = 0; i < rows.size(); ++i) ASSERT_EQ(out.strings()[i].view(), texts[rows[i]]);
  EXPECT_EQ(StringArena::OutsideBytes(out), outside);
}

TEST(PackedStrings, UnpackToEqualStrings) {
  const Tensor scattered = Tensor::Vector<std::string>(TextsOfEachSize(100));
  for (const Tensor& strings :
       {scattered, scattered.Copy(), scattered.Rows(0, 16), scattered.Rows(10, 30)}) {
    const Tensor unpacked = PackedStrings::Pack(strings).Unpack(strings.shape()).value();
    EXPECT_TRUE(Identical(unpacked, strings));
    EXPECT_EQ(ContentBytes(unpacked), ContentBytes(strings));
  }
}

TEST(PackedStrings, DamageIsRefusedOrHarmless) {
  const Tensor strings = Tensor::Vector<std::string>({"ab", std::string(20, 'c')});
  const auto damaged = [&](int at, uint8_t byte) {
    PackedStrings packed = PackedStrings::Pack(strings);
    packed = {packed.elements.Copy(), packed.outside.Copy()};
    packed.elements.mutable_data<uint8_t>()[at] = byte;
    return packed.Unpack(strings.shape());
  };
  EXPECT_FALSE(damaged(15, 16)) << "no such tag";
  EXPECT_FALSE(damaged(24, 21)) << "too long";
  EXPECT_FALSE(damaged(24, 19)) << "bytes left over";
  EXPECT_TRUE(Identical(damaged(5, 'x').value(), strings)) << "padding";
  EXPECT_TRUE(Identical(damaged(16, 'x').value(), strings)) << "the address";
  EXPECT_FALSE(PackedStrings::Pack(strings).Unpack({3}));
}

}  // namespace
}  // namespace shoal
