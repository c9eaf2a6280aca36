#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "io/records.h"

namespace shoal {

// Each holds "one\ntwo\n". The first has a file's name in its header.
inline const std::string kGzipOfLines(
    "\x1f\x8b\x08\x08\x00\x00\x00\x00\x02\xff\x61\x2e\x74\x78\x74\x00\xcb\xcf"
    "\x4b\xe5\x2a\x29\xcf\xe7\x02\x00\xe6\x0b\xba\x12\x08\x00\x00\x00",
    34);
inline const std::string kZlibOfLines(
    "\x78\x9c\xcb\xcf\x4b\xe5\x2a\x29\xcf\xe7\x02\x00\x0d\x2f\x02\xb1", 16);

// Gives at most `piece` bytes at a time, as a pipe may.
class Trickle final : public InputStream {
 public:
  Trickle(std::string_view bytes, size_t piece)
      : InputStream("test"), rest_(bytes), piece_(piece) {}

  Result<size_t> Read(std::span<char> room) override {
    const size_t count = rest_.copy(room.data(), std::min(room.size(), piece_));
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
  const size_t piece_;
};

// The items up to the end, or up to the failure.
inline std::pair<std::vector<std::string>, Status> ReadAll(BlockReader& reader) {
  std::vector<std::string> items;
  while (true) {
    const Result<Tensor> run = reader.NextRun();
    if (!run.ok() || run->size() == 0) return {std::move(items), run.status()};
    for (const TensorString& item : run->strings()) items.push_back(item.str());
  }
}

// The bytes of a TFRecord file.
inline std::string Framed(const std::vector<std::string>& records) {
  struct Collector final : OutputStream {
    Status Write(std::string_view piece) override {
      bytes += piece;
      return OkStatus();
    }
    Status Flush() override { return OkStatus(); }
    Status Close() override { return OkStatus(); }

    std::string bytes;
  } output;
  for (const std::string& record : records) WriteRecord(output, record).ThrowIfError();
  return output.bytes;
}

}  // namespace shoal
