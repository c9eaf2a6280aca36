#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "io/stream.h"
#include "shoal/tensor.h"

namespace shoal {

// Reads a stream in large blocks, which count against the memory limit, and cuts them into items,
// such as lines, without copying. A subclass says where an item ends. Not thread-safe.
//
// A failure comes after all the items that precede it, and leaves the reader where it is.
class BlockReader {
 public:
  explicit BlockReader(std::unique_ptr<InputStream> input) : input_(std::move(input)) {}
  virtual ~BlockReader() = default;

  const std::string& name() const { return input_->name(); }
  // How many items have been given.
  int64_t count() const { return count_; }
  // Where in the stream the next item begins.
  uint64_t offset() const { return offset_; }

  // Empty at the end. The view is good until the next call.
  Result<std::optional<std::string_view>> Next();
  // A vector of the next item and of those after it that need no further read. They are views into
  // a block that the tensor keeps alive. It has no elements at the end.
  Result<Tensor> NextRun();
  // Passes over bytes. False if the stream ends first.
  Result<bool> Skip(uint64_t bytes);

 protected:
  using Item = std::optional<std::string_view>;

  // Consumes the next item from pending(), and returns it. Empty if that takes more bytes or, with
  // `at_end`, if there is no item left. It must set a limit to the bytes that it waits for.
  virtual Result<Item> Cut(bool at_end) = 0;

  // The bytes that are read but not consumed. A subclass may rewrite those of the item that it
  // cuts.
  std::string_view pending() const { return {begin_, end_}; }
  void Consume(size_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

 private:
  // Adds to pending(). False at the end.
  Result<bool> Fill();

  const std::unique_ptr<InputStream> input_;
  Tensor block_;
  char* begin_ = nullptr;
  char* end_ = nullptr;
  char* block_end_ = nullptr;
  uint64_t offset_ = 0;
  int64_t count_ = 0;
  std::vector<std::string_view> run_;
};

}  // namespace shoal
