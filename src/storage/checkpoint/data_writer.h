#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "shoal/tensor.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/string_codec.h"

namespace shoal {

// Writes the one data file of a new checkpoint, from tensors that come in pieces. The pieces of
// several tensors may alternate. Nothing is left behind if it is dropped before FinishCheckpoint.
class DataWriter {
 public:
  // Creates the last level of the prefix's directory.
  static Result<DataWriter> Create(std::string_view prefix);

  // Returns the number by which to write it. With `slice`, it is that part of the tensor `name`.
  Result<int> Declare(std::string name, std::optional<SliceSpec> slice);
  // Writes `elements` of a tensor of that shape, from its flat position `first`. That is where its
  // last piece ended, or 0 to start it anew.
  Status Write(int tensor, const Shape& shape, int64_t first, const Tensor& elements);
  // The same for the bytes of plain elements.
  Status Write(int tensor, DType dtype, const Shape& shape, int64_t first, std::string_view bytes);
  // Declares a tensor and writes all of it.
  Status WriteWhole(std::string name, const Tensor& value);
  // Ends a plain tensor that was begun with more rows than it turned out to have. That leaves a
  // gap.
  void Shorten(int tensor, int64_t rows);

  // Puts the file on the disk. Fails unless every tensor is complete.
  Result<CheckpointIndex> Seal();
  // After Seal; see PendingFile.
  Result<std::string> Stage() { return file_.Stage(); }
  // As a local path.
  const std::string& prefix() const { return prefix_; }

 private:
  // A data file has a tensor's lengths before its strings, so pieces wait in a file of their own.
  struct StringPieces {
    Shape shape;
    PendingFile bytes;
    StringHeader header;
    int64_t count = 0;
  };
  struct Declared {
    std::string name;
    std::optional<SliceSpec> slice;
    // Empty before its first piece.
    std::optional<IndexEntry> entry;
    uint64_t written = 0;
    uint32_t crc = 0;
    std::unique_ptr<StringPieces> strings;
  };

  DataWriter(std::string prefix, PendingFile file)
      : prefix_(std::move(prefix)), file_(std::move(file)) {}
  Status Start(Declared& tensor, DType dtype, const Shape& shape, uint64_t size);
  Status Append(Declared& tensor, std::string_view bytes);
  Status StartStrings(Declared& tensor, const Shape& shape, StringHeader header, uint64_t size);
  Status WriteStrings(Declared& tensor, const Shape& shape, const Tensor& strings);
  Status WriteSomeStrings(Declared& tensor, const Shape& shape, int64_t first,
                          const Tensor& strings);

  std::string prefix_;
  PendingFile file_;
  std::vector<Declared> tensors_;
  // Where the room that tensors have been given ends.
  uint64_t end_ = 0;
};

}  // namespace shoal
