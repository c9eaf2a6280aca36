// A checkpoint's index, and the reading of a data file by it. An input is a byte that chooses the
// form of the index, the data file, a mark and the index. Two of the forms get correct checksums
// here, which a fuzzer could not guess.

#include "shoal/checkpoint.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/bytes.h"
#include "base/random.h"
#include "base/str_cat.h"
#include "io/checksum.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/stored_checkpoint.h"
#include "storage/checkpoint/table.h"
#include "targets.h"

namespace shoal::fuzz {
namespace {

constexpr std::string_view kMark = "\xf5\xf6";
enum Form : char { kWholeFile, kOneBlock, kKeysAndValues, kNumForms };

class Scratch {
 public:
  Scratch() { std::filesystem::create_directory(folder_); }
  ~Scratch() { std::filesystem::remove_all(folder_); }
  std::string prefix() const { return folder_ / "model"; }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / StrCat("shoal-fuzz-", RandomId());
};

std::string Prefix() {
  static const Scratch scratch;
  return scratch.prefix();
}

// Returns the block's handle.
std::string AppendBlock(std::string_view block, std::string& file) {
  const size_t offset = file.size();
  std::string handle;
  PutVarint(handle, offset);
  PutVarint(handle, block.size());
  file.append(block).push_back('\0');
  PutFixed(file, MaskCrc(Crc32c(std::string_view(file).substr(offset))));
  return handle;
}

std::string BlockOf(const TableRows& rows) {
  std::string block;
  for (const auto& [key, value] : rows) {
    for (const size_t size : {size_t{0}, key.size(), value.size()}) PutVarint(block, size);
    block += key + value;
  }
  PutFixed<uint32_t>(block, 0);
  PutFixed<uint32_t>(block, 1);
  return block;
}

std::string TableAround(std::string_view block) {
  constexpr size_t kHandlesBytes = 40;
  std::string file;
  const std::string handle = AppendBlock(block, file);
  std::string footer = AppendBlock(BlockOf({}), file);
  footer += AppendBlock(BlockOf({{"last", handle}}), file);
  footer.resize(kHandlesBytes);
  const std::string empty = EncodeTable({});
  return file + footer + empty.substr(empty.size() - sizeof(uint64_t));
}

std::string TableOf(std::string_view keys_and_values) {
  const std::vector<std::string_view> parts = Split(keys_and_values, kMark);
  std::map<std::string, std::string> sorted;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) sorted.emplace(parts[i], parts[i + 1]);
  const TableRows rows(sorted.begin(), sorted.end());
  std::string table = EncodeTable(rows);
  const Result<TableRows> again = DecodeTable(table);
  Require(again.ok() && *again == rows, "a table reads as it was written");
  return table;
}

void ReadFirstHalf(const StoredCheckpoint& checkpoint, const SavedTensor& saved) {
  if (saved.shape.rank() == 0) return;
  SliceSpec half = {saved.shape, WholeRegion(saved.shape)};
  half.region[0] = {0, saved.shape.dim(0) / 2};
  const TensorToRead wanted = {saved.name, half};
  checkpoint.Read({&wanted, 1}).status().IgnoreError();
}

bool ReadEverything(const std::string& prefix) {
  const Result<StoredCheckpoint> checkpoint = StoredCheckpoint::Open(prefix);
  if (!checkpoint.ok()) return false;
  bool all_read = true;
  for (const SavedTensor& saved : CheckpointReader(prefix).List()) {
    const TensorToRead wanted = {saved.name};
    const Result<std::vector<Tensor>> read = checkpoint->Read({&wanted, 1});
    Require(!read.ok() || ((*read)[0].shape() == saved.shape && (*read)[0].dtype() == saved.dtype),
            "a tensor is read as it is listed");
    all_read = checkpoint->Verify(saved.name).ok() && read.ok() && all_read;
    ReadFirstHalf(*checkpoint, saved);
  }
  return all_read;
}

void Write(const std::string& path, std::string_view bytes) {
  // Some file systems flush a file that is written again in place.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

bool Run(std::string_view input) {
  const size_t mark = input.find(kMark, 1);
  if (mark == std::string_view::npos) return false;
  const std::string_view index = input.substr(mark + kMark.size());
  const int form = static_cast<uint8_t>(input[0]) % kNumForms;
  Write(DataPath(Prefix(), 0, 1), input.substr(1, mark - 1));
  Write(IndexPath(Prefix()), form == kWholeFile  ? std::string(index)
                             : form == kOneBlock ? TableAround(index)
                                                 : TableOf(index));
  return ReadEverything(Prefix());
}

std::string Contents(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

std::vector<std::string> Seeds() {
  const auto part = [](std::string_view spec) { return SliceSpec::Parse(spec).ValueOrThrow(); };
  const Tensor square = Tensor::Of<float>({2, 2}, {1, 2, 3, 4});
  const Tensor words = Tensor::Vector<std::string>({"one", ""});
  const std::vector<std::vector<TensorToSave>> checkpoints = {
      {{"flag", {}, Tensor::Scalar(true)}, {"square", {}, square}},
      {{"words", {}, words}},
      {{"cut", part("2 4 -:0,2"), square}, {"cut", part("2 4 -:2,2"), square}},
      {{"cut", part("4 0,2"), words}, {"cut", part("4 2,2"), words}}};
  std::vector<std::string> seeds;
  for (const std::vector<TensorToSave>& tensors : checkpoints) {
    WriteCheckpoint(Prefix(), tensors).ThrowIfError();
    const std::string data = StrCat(Contents(DataPath(Prefix(), 0, 1)), kMark);
    const std::string index = Contents(IndexPath(Prefix()));
    const TableRows rows = DecodeTable(index).ValueOrThrow();
    seeds.push_back(static_cast<char>(kWholeFile) + data + index);
    seeds.push_back(static_cast<char>(kOneBlock) + data + BlockOf(rows));
    seeds.push_back(static_cast<char>(kKeysAndValues) + data);
    for (const auto& [key, value] : rows) seeds.back() += StrCat(key, kMark, value, kMark);
  }
  return seeds;
}

}  // namespace

const Target kCheckpoint = {"checkpoint", Run, Seeds};

}  // namespace shoal::fuzz
