#include <numeric>
#include <random>

#include "io/checksum.h"
#include "io/file.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/stored_checkpoint.h"
#include "storage/checkpoint/table.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using namespace std::string_literals;

TEST(Checksum, HasTheStandardValueHoweverItIsCut) {
  const std::string_view digits = "123456789";
  EXPECT_EQ(MaskCrc(Crc32c(digits)), 0xc78ab0e5);
  for (size_t cut = 0; cut <= digits.size(); ++cut) {
    const std::string_view tail = digits.substr(cut);
    const uint32_t head = Crc32c(digits.substr(0, cut));
    EXPECT_EQ(Crc32c(tail, head), 0xe3069283);
    EXPECT_EQ(ConcatCrc32c(head, Crc32c(tail), tail.size()), 0xe3069283);
  }
}

TEST(SliceKey, IsInOrderedCode) {
  EXPECT_EQ(SliceKey("p", {{0, 1}, {}}), "\0p\0\1\1\2\x80\x81\x80\x7f"s);
  EXPECT_EQ(SliceKey("\0\xff"s, {{63, 64}}), "\0\0\xff\xff\0\0\1\1\1\xbf\xc0\x40"s);
  EXPECT_EQ(SliceKey("p", {{8191, 9000}}), "\0p\0\1\1\1\xdf\xff\xe0\x23\x28"s);
  EXPECT_EQ(SliceKey("p", {{int64_t{1} << 62, 0}}), "\0p\0\1\1\1\xff\xc0\x40\0\0\0\0\0\0\0\x80"s);
}

TEST(Table, SpansBlocks) {
  TableRows rows;
  for (int i = 1000; i < 2000; ++i) rows.emplace_back(StrCat("layer/", i), std::string(i, 'x'));
  EXPECT_TRUE(DecodeTable(EncodeTable(rows)).ValueOrThrow() == rows);
}

TEST(Table, RefusesKeysOutOfOrder) {
  EXPECT_TRUE(
      FailsWith(DecodeTable(EncodeTable({{"b", ""}, {"a", ""}})).status(), Code::kDataLoss));
}

class Format : public InScratchDirectory {
 protected:
  // Reading fails so, once `change` has been made to the index of a vector saved in two halves.
  Status ReadAfter(const std::function<void(CheckpointIndex&)>& change) {
    SHOAL_RETURN_IF_ERROR(
        WriteCheckpoint(prefix, {{"v", SliceSpec{{4}, {{0, 2}}}, Tensor::Vector({1, 2})},
                                 {"v", SliceSpec{{4}, {{2, 2}}}, Tensor::Vector({3, 4})}}));
    CheckpointIndex index = StoredCheckpoint::Open(prefix)->index();
    change(index);
    SHOAL_RETURN_IF_ERROR(ReplaceFile(IndexPath(prefix), *index.Encode()));
    return Thrown([&] { CheckpointReader(prefix).Read("v"); });
  }
  static IndexEntry& FirstHalf(CheckpointIndex& index) { return index.entries.begin()->second; }
};

TEST_F(Format, AnIndexThatLiesIsRefusedDespiteItsChecksums) {
  constexpr int64_t kHuge = int64_t{1} << 50;
  ASSERT_TRUE(IsOk(ReadAfter([](CheckpointIndex&) {})));
  for (const auto& lie : std::vector<std::function<void(CheckpointIndex&)>>{
           [](CheckpointIndex& index) { index.num_shards = -1; },
           [](CheckpointIndex& index) { index.entries.erase(index.entries.begin()); },
           [](CheckpointIndex& index) {
             index.entries["v"].slices[1] = {{3, 2}};
           },
           [](CheckpointIndex& index) { index.entries["v"].slices[1] = {}; },
           [](CheckpointIndex& index) { FirstHalf(index).shard = 1; },
           [](CheckpointIndex& index) { FirstHalf(index).offset = -8; },
           [](CheckpointIndex& index) { FirstHalf(index).offset = INT64_MAX; },
           [](CheckpointIndex& index) { FirstHalf(index).size = 12; },
           [](CheckpointIndex& index) {
             FirstHalf(index).shape = {1, 2};
           },
           [](CheckpointIndex& index) { FirstHalf(index).type_number = 1; },
           [](CheckpointIndex& index) { index.entries["v"] = {3, {kHuge}, {}, 0, 0, 4 * kHuge}; },
           [](CheckpointIndex& index) { index.entries["v"] = {7, {kHuge}, {}, 0, 0, 16}; },
           [](CheckpointIndex& index) { index.entries["v"] = {7, {2}, {}, 0, 0, 16}; },
       }) {
    EXPECT_TRUE(FailsWith(ReadAfter(lie), Code::kDataLoss, prefix));
  }
  EXPECT_TRUE(
      FailsWith(ReadAfter([](CheckpointIndex& index) { index.entries["v"].shape = {kHuge}; }),
                Code::kInvalidArgument, "lack"));
  EXPECT_TRUE(FailsWith(ReadAfter([](CheckpointIndex& index) {
                          index.entries["v"].slices[1] = {{0, 2}};
                        }),
                        Code::kInternal, "overlap"));
}

// Each element is its own position in the whole.
Tensor Positions(const Shape& whole, const Region& region) {
  Tensor tensor(DType::kInt32, ShapeOfRegion(region));
  int32_t* next = tensor.mutable_data<int32_t>();
  for (int64_t i = region[0].start; i < region[0].end(); ++i) {
    for (int64_t j = region[1].start; j < region[1].end(); ++j, next += region[2].length) {
      const int64_t first = (i * whole.dim(1) + j) * whole.dim(2) + region[2].start;
      std::iota(next, next + region[2].length, static_cast<int32_t>(first));
    }
  }
  return tensor;
}

TEST_F(Format, AnyRegionIsReadFromAnyPartition) {
  std::mt19937 random(1);
  // The second takes many chunks, and more than one thread.
  for (const Shape& whole : {Shape{3, 4, 5}, Shape{7, 301, 701}}) {
    for (int axis = 0; axis < 3; ++axis) {
      std::vector<TensorToSave> parts;
      for (const Extent extent : {Extent{2, whole.dim(axis) - 2}, Extent{0, 2}}) {
        Region region = WholeRegion(whole);
        region[axis] = extent;
        parts.push_back({"v", SliceSpec{whole, region}, Positions(whole, region)});
      }
      ASSERT_TRUE(IsOk(WriteCheckpoint(prefix, parts)));
      std::vector<TensorToRead> wanted;
      for (int cut_axes = 0; cut_axes < 8; ++cut_axes) {
        Region region = WholeRegion(whole);
        for (int i = 0; i < 3; ++i) {
          if ((cut_axes >> i & 1) == 0) continue;
          region[i].start = static_cast<int64_t>(random() % whole.dim(i));
          region[i].length = 1 + static_cast<int64_t>(random() % (whole.dim(i) - region[i].start));
        }
        wanted.push_back({"v", SliceSpec{whole, region}});
      }
      const std::vector<Tensor> read = StoredCheckpoint::Open(prefix)->Read(wanted).ValueOrThrow();
      for (size_t i = 0; i < wanted.size(); ++i) {
        EXPECT_TRUE(Identical(read[i], Positions(whole, wanted[i].slice->region)))
            << ToString(*wanted[i].slice);
      }
    }
  }
}

}  // namespace
}  // namespace shoal
