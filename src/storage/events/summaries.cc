#include "storage/events/summaries.h"

#include <google/protobuf/stubs/common.h>
#include <png.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "base/errors.h"
#include "shoal/_wire/summary.pb.h"
#include "wire/messages.h"

namespace shoal {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();

// The limits of a histogram's buckets, and a quick way to search them.
class Buckets {
 public:
  static const Buckets& Get() {
    static const Buckets* const buckets = new Buckets;
    return *buckets;
  }

  const std::vector<double>& limits() const { return limits_; }

  // The first bucket whose limit exceeds `value`, or else the last.
  size_t Find(double value) const {
    size_t bucket = first_candidate_[std::bit_cast<uint64_t>(value) >> kCellShift];
    while (bucket + 1 < limits_.size() && limits_[bucket] <= value) ++bucket;
    return bucket;
  }

 private:
  // A cell is the doubles that share a sign, an exponent and three more bits: two buckets or three.
  static constexpr int kCellShift = 49;

  Buckets() {
    std::vector<double> positive = {1e-12};
    while (positive.back() * 1.1 < 1e20) positive.push_back(positive.back() * 1.1);
    positive.push_back(kLargest);
    for (size_t i = positive.size(); i-- > 0;) limits_.push_back(-positive[i]);
    limits_.push_back(0);
    limits_.insert(limits_.end(), positive.begin(), positive.end());

    for (uint64_t cell = 0; cell < uint64_t{1} << (64 - kCellShift); ++cell) {
      const double lowest = std::min(std::bit_cast<double>(cell << kCellShift),
                                     std::bit_cast<double>(((cell + 1) << kCellShift) - 1));
      const auto above = std::upper_bound(limits_.begin(), limits_.end() - 1, lowest);
      first_candidate_.push_back(static_cast<uint16_t>(above - limits_.begin()));
    }
  }

  std::vector<double> limits_;
  std::vector<uint16_t> first_candidate_;
};

Result<wire::Summary::Value*> AddValue(wire::Summary& summary, const std::string& tag) {
  if (!google::protobuf::internal::IsStructurallyValidUTF8(tag)) {
    return InvalidArgument("a summary's tag must be UTF-8");
  }
  wire::Summary::Value* value = summary.add_value();
  value->set_tag(tag);
  return value;
}

Result<std::string> EncodePng(const Picture& picture) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(picture.width),
                     .height = static_cast<png_uint_32>(picture.height),
                     .format = PNG_FORMAT_GRAY};
  if (picture.channels > 1) image.format = picture.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  if (!png_image_write_to_memory(&image, png.data(), &size, 0, picture.pixels.data(), 0, nullptr)) {
    return InvalidArgument("cannot make a PNG of '", picture.tag, "': ", image.message);
  }
  png.resize(size);
  return png;
}

}  // namespace

Histogram::Histogram() : counts_(Buckets::Get().limits().size()), min_(kLargest), max_(-kLargest) {}

void Histogram::Add(double value) {
  ++counts_[Buckets::Get().Find(value)];
  ++count_;
  min_ = std::min(min_, value);
  max_ = std::max(max_, value);
  sum_ += value;
  sum_of_squares_ += value * value;
}

Result<std::string> Histogram::ToSummary(const std::string& tag) const {
  wire::Summary summary;
  SHOAL_ASSIGN_OR_RETURN(wire::Summary::Value * value, AddValue(summary, tag));
  wire::HistogramProto& message = *value->mutable_histo();
  message.set_min(min_);
  message.set_max(max_);
  message.set_num(static_cast<double>(count_));
  message.set_sum(sum_);
  message.set_sum_squares(sum_of_squares_);
  for (size_t i = 0; i < counts_.size(); ++i) {
    // A run of empty buckets is written as its last one.
    if (counts_[i] == 0 && i + 1 < counts_.size() && counts_[i + 1] == 0) continue;
    message.add_bucket_limit(Buckets::Get().limits()[i]);
    message.add_bucket(static_cast<double>(counts_[i]));
  }
  return Serialize(summary);
}

Result<std::string> SummarizeScalars(std::span<const TensorString> tags,
                                     std::span<const float> values) {
  wire::Summary summary;
  for (size_t i = 0; i < tags.size(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(wire::Summary::Value * value, AddValue(summary, tags[i].str()));
    value->set_simple_value(values[i]);
  }
  return Serialize(summary);
}

Result<std::string> SummarizePictures(std::span<const Picture> pictures) {
  wire::Summary summary;
  for (const Picture& picture : pictures) {
    SHOAL_ASSIGN_OR_RETURN(wire::Summary::Value * value, AddValue(summary, picture.tag));
    wire::Summary::Image& image = *value->mutable_image();
    image.set_height(picture.height);
    image.set_width(picture.width);
    image.set_colorspace(picture.channels);
    SHOAL_ASSIGN_OR_RETURN(*image.mutable_encoded_image_string(), EncodePng(picture));
  }
  return Serialize(summary);
}

Result<std::string> MergeSummaries(std::span<const std::string_view> summaries) {
  std::set<std::string> tags;
  std::string merged;
  for (const std::string_view bytes : summaries) {
    wire::Summary summary;
    SHOAL_RETURN_IF_ERROR(Parse(bytes, summary));
    for (const wire::Summary::Value& value : summary.value()) {
      if (!value.tag().empty() && !tags.insert(value.tag()).second) {
        return InvalidArgument("the tag '", value.tag(), "' occurs in two summaries");
      }
    }
    // Messages that follow one another read as one, with their lists joined.
    merged += bytes;
  }
  return merged;
}

}  // namespace shoal
