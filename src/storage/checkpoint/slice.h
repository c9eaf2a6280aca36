#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/shape.h"
#include "shoal/status.h"

// Rectangular parts of a tensor, as checkpoints describe them.
namespace shoal {

// A range of one axis.
struct Extent {
  // The length of an axis that is taken whole, whatever its size.
  static constexpr int64_t kWhole = -1;

  bool operator==(const Extent& other) const = default;
  int64_t end() const { return start + length; }

  int64_t start = 0;
  int64_t length = kWhole;
};

// An Extent for each axis.
using Region = std::vector<Extent>;

Region WholeRegion(const Shape& shape);
// `region` with a number for each kWhole. Empty unless it lies within `shape`.
std::optional<Region> ResolveRegion(Region region, const Shape& shape);
// These three take resolved regions of one tensor.
Shape ShapeOfRegion(const Region& region);
// Empty if they share no element.
std::optional<Region> Intersect(const Region& a, const Region& b);
bool AnyOverlap(std::vector<Region> regions);

// The index key under which one slice of the tensor `name` is stored.
std::string SliceKey(std::string_view name, const Region& region);
inline bool IsSliceKey(std::string_view key) { return key.starts_with('\0'); }

// A part of a larger tensor. As text, rows 3 and 4 of a 5 by 2 matrix are "5 2 3,2:-".
struct SliceSpec {
  // Empty for empty text, which means a whole tensor. Fails with kInvalidArgument.
  static Result<std::optional<SliceSpec>> Parse(std::string_view text);
  Region Resolved() const { return *ResolveRegion(region, full_shape); }

  Shape full_shape;
  Region region;
};

std::string ToString(const SliceSpec& spec);

// The elements that two regions share, as equal runs that are contiguous in a row-major array of
// either region. Positions ascend with the run's number.
class SharedRuns {
 public:
  // The regions are resolved, and intersect.
  SharedRuns(const Region& from, const Region& to);

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  int64_t StartInSource(int64_t run) const { return Start(source_, run); }
  int64_t StartInTarget(int64_t run) const { return Start(target_, run); }
  // The first run that ends after that element of the source, or count().
  int64_t FirstEndingAfter(int64_t position) const;

 private:
  struct Layout {
    int64_t first = 0;
    std::vector<int64_t> strides;
  };
  int64_t Start(const Layout& layout, int64_t run) const;

  int64_t count_ = 1;
  int64_t length_ = 1;
  // The axes along which runs follow one another, innermost first.
  std::vector<int64_t> sizes_;
  Layout source_;
  Layout target_;
};

}  // namespace shoal
