#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// The lines of a text file that has an entry on each. Every failure names the file, and the line if
// one is at fault.
class VocabularyFile {
 public:
  // Columns that are not among a line's fields.
  static constexpr int64_t kWholeLine = -2;
  static constexpr int64_t kLineNumber = -1;
  static constexpr int64_t kAllLines = -1;

  // Reads the first `count` lines, which must exist and not be empty. `what` names that number.
  static Result<VocabularyFile> Read(std::string_view path, int64_t count, std::string_view what);

  const std::string& path() const { return path_; }
  const Tensor& lines() const { return lines_; }
  // A vector with a value from each line. Lines are numbered from `first_number` on.
  Result<Tensor> Column(int64_t column, DType dtype, char delimiter = '\t',
                        int64_t first_number = 0) const;

 private:
  VocabularyFile(std::string path, Tensor lines)
      : path_(std::move(path)), lines_(std::move(lines)) {}
  Result<Tensor> Fields(int64_t column, char delimiter) const;

  std::string path_;
  Tensor lines_;
};

}  // namespace shoal
