#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "io/block_reader.h"
#include "io/compression.h"
#include "io/file_policy.h"

namespace shoal::data {

// The elements of one open file. It is called in the file pool, by one thread at a time.
class FileElements {
 public:
  virtual ~FileElements() = default;

  // Adds at least one entry, unless the file has ended. An entry that is a failure takes the place
  // of one element. A failure that is returned or thrown does too, and ends the file.
  virtual Status Read(std::vector<Result<Run>>& entries) = 0;
};

// Each item of `reader` as a scalar string. `unit` is a literal, such as "line".
std::unique_ptr<FileElements> ItemsOf(std::unique_ptr<BlockReader> reader, std::string_view unit);

struct FileSet {
  std::vector<std::string> paths;
  Compression compression = Compression::kNone;
  // With null, the process's policy holds.
  std::shared_ptr<const FilePolicy> policy;
  // It is given the index of a path, and that file's bytes.
  std::function<Result<std::unique_ptr<FileElements>>(size_t, std::unique_ptr<InputStream>)> open;
};

// The elements of each file in turn. From the first request on, an iterator reads up to about a
// megabyte ahead.
DatasetPtr FromFiles(FileSet files);

}  // namespace shoal::data
