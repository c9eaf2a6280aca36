#include "storage/checkpoint/slice.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/errors.h"

namespace shoal {
namespace {

// The "ordered code" of a start or a length: big-endian, after a 1 bit for each of its bytes.
void PutOrdered(std::string& out, int64_t value) {
  if (value == Extent::kWhole) {
    out.push_back('\x7f');
    return;
  }
  const auto bits = static_cast<uint64_t>(value);
  const int size = static_cast<int>(std::bit_width(bits)) / 7 + 1;
  std::string bytes(size, '\0');
  for (int i = 0; i < std::min(size, 8); ++i)
    bytes[size - 1 - i] = static_cast<char>(bits >> 8 * i);
  for (int i = 0; i < size; ++i) bytes[i / 8] = static_cast<char>(bytes[i / 8] | (0x80 >> i % 8));
  out += bytes;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) pieces.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

bool ParseSize(std::string_view text, int64_t& size) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  return error == std::errc() && end == text.end() && size >= 0;
}

bool ParseSpec(std::string_view text, std::vector<int64_t>& dims, Region& region) {
  const std::vector<std::string_view> words = Split(text, ' ');
  if (words.size() < 2) return false;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (!ParseSize(words[i], dims.emplace_back())) return false;
  }
  for (const std::string_view range : Split(words.back(), ':')) {
    Extent& extent = region.emplace_back();
    if (range == "-") continue;
    const std::vector<std::string_view> numbers = Split(range, ',');
    if (numbers.size() != 2 || !ParseSize(numbers[0], extent.start) ||
        !ParseSize(numbers[1], extent.length)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Region WholeRegion(const Shape& shape) {
  Region region;
  for (const int64_t size : shape.dims()) region.push_back({0, size});
  return region;
}

std::optional<Region> ResolveRegion(Region region, const Shape& shape) {
  if (region.size() != static_cast<size_t>(shape.rank())) return std::nullopt;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    auto& [start, length] = region[axis];
    if (length == Extent::kWhole) length = shape.dim(axis);
    if (start < 0 || length < 0 || length > shape.dim(axis) - start) return std::nullopt;
  }
  return region;
}

Shape ShapeOfRegion(const Region& region) {
  std::vector<int64_t> dims;
  for (const Extent& extent : region) dims.push_back(extent.length);
  return Shape(dims);
}

std::optional<Region> Intersect(const Region& a, const Region& b) {
  Region shared;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const int64_t start = std::max(a[axis].start, b[axis].start);
    const int64_t end = std::min(a[axis].end(), b[axis].end());
    if (end <= start) return std::nullopt;
    shared.push_back({start, end - start});
  }
  return shared;
}

bool AnyOverlap(std::vector<Region> regions) {
  if (regions.size() < 2) return false;
  // Sweeps along an axis that is cut, so that the parts of a variable take no pairwise work.
  const size_t axis =
      std::mismatch(regions[0].begin(), regions[0].end(), regions[1].begin()).first -
      regions[0].begin();
  if (axis == regions[0].size()) return true;
  std::sort(regions.begin(), regions.end(),
            [&](const Region& a, const Region& b) { return a[axis].start < b[axis].start; });
  for (auto a = regions.begin(); a != regions.end(); ++a) {
    for (auto b = a + 1; b != regions.end() && (*b)[axis].start < (*a)[axis].end(); ++b) {
      if (Intersect(*a, *b)) return true;
    }
  }
  return false;
}

std::string SliceKey(std::string_view name, const Region& region) {
  std::string key(1, '\0');
  for (const char byte : name) {
    key.push_back(byte);
    if (byte == '\0' || byte == '\xff') key.push_back(static_cast<char>(~byte));
  }
  key.append({'\0', '\1'});
  // The rank, after the count of its bytes.
  if (!region.empty()) key.push_back('\1');
  key.push_back(static_cast<char>(region.size()));
  for (const Extent& extent : region) {
    PutOrdered(key, extent.start);
    PutOrdered(key, extent.length);
  }
  return key;
}

Result<std::optional<SliceSpec>> SliceSpec::Parse(std::string_view text) {
  if (text.empty()) return std::optional<SliceSpec>();
  std::vector<int64_t> dims;
  SliceSpec spec;
  if (!ParseSpec(text, dims, spec.region)) {
    return InvalidArgument("'", text, "' is not a shape and a slice, such as '5 2 3,2:-'");
  }
  try {
    spec.full_shape = Shape(dims);
  } catch (const Error& error) {
    return error.status();
  }
  if (!ResolveRegion(spec.region, spec.full_shape)) {
    return InvalidArgument("the slice in '", text, "' does not fit the shape ", spec.full_shape);
  }
  return std::optional(std::move(spec));
}

std::string ToString(const SliceSpec& spec) {
  std::vector<std::string> ranges;
  for (const auto& [start, length] : spec.region) {
    ranges.push_back(length == Extent::kWhole ? "-" : StrCat(start, ",", length));
  }
  return StrCat(StrJoin(spec.full_shape.dims(), " "), " ", StrJoin(ranges, ":"));
}

SharedRuns::SharedRuns(const Region& from, const Region& to) {
  const Region shared = *Intersect(from, to);
  int64_t source_stride = 1;
  int64_t target_stride = 1;
  bool contiguous = true;
  for (size_t axis = shared.size(); axis-- > 0;) {
    const auto [start, size] = shared[axis];
    source_.first += (start - from[axis].start) * source_stride;
    target_.first += (start - to[axis].start) * target_stride;
    if (contiguous) {
      length_ *= size;
      contiguous = size == from[axis].length && size == to[axis].length;
    } else {
      count_ *= size;
      sizes_.push_back(size);
      source_.strides.push_back(source_stride);
      target_.strides.push_back(target_stride);
    }
    source_stride *= from[axis].length;
    target_stride *= to[axis].length;
  }
}

int64_t SharedRuns::Start(const Layout& layout, int64_t run) const {
  int64_t position = layout.first;
  for (size_t i = 0; i < sizes_.size(); ++i) {
    position += run % sizes_[i] * layout.strides[i];
    run /= sizes_[i];
  }
  return position;
}

int64_t SharedRuns::FirstEndingAfter(int64_t position) const {
  int64_t low = 0;
  for (int64_t high = count_; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (StartInSource(middle) + length_ > position) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace shoal
