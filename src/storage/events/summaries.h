#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/scratch.h"
#include "shoal/status.h"
#include "shoal/tensor_string.h"

// Serialised Summary messages. A tag that is not UTF-8 fails with kInvalidArgument.
namespace shoal {

// Counts finite values in buckets whose limits are 0 and ±1e-12 × 1.1^k.
class Histogram {
 public:
  Histogram();

  void Add(double value);
  Result<std::string> ToSummary(const std::string& tag) const;

 private:
  std::vector<int64_t> counts_;
  int64_t count_ = 0;
  double min_;
  double max_;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

// Rows of pixels, each of 1 (grey), 3 (RGB) or 4 (RGBA) bytes.
struct Picture {
  std::string tag;
  int32_t height = 0;
  int32_t width = 0;
  int32_t channels = 0;
  ScratchVector<uint8_t> pixels;
};

Result<std::string> SummarizeScalars(std::span<const TensorString> tags,
                                     std::span<const float> values);
// Each becomes a PNG.
Result<std::string> SummarizePictures(std::span<const Picture> pictures);
// Fails if one is malformed, or if a tag occurs twice.
Result<std::string> MergeSummaries(std::span<const std::string_view> summaries);

}  // namespace shoal
