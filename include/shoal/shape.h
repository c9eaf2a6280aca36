#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

namespace shoal {

inline constexpr int kMaxRank = 254;
inline constexpr int64_t kUnknownDim = -1;

namespace detail {

// A list of sizes that needs no allocation at the usual ranks.
class Dims {
 public:
  Dims() = default;
  explicit Dims(std::span<const int64_t> dims);
  Dims(const Dims& other) : store_(other.store_), size_(other.size_) {
    if (spilled()) Spill(other.store_.heap);
  }
  Dims(Dims&& other) noexcept : store_(other.store_), size_(other.size_) { other.size_ = 0; }
  Dims& operator=(const Dims& other) {
    if (this == &other) return *this;
    if (spilled() || other.spilled()) return *this = Dims(other);
    store_ = other.store_;
    size_ = other.size_;
    return *this;
  }
  Dims& operator=(Dims&& other) noexcept {
    if (this == &other) return *this;
    if (spilled()) delete[] store_.heap;
    store_ = other.store_;
    size_ = other.size_;
    other.size_ = 0;
    return *this;
  }
  ~Dims() {
    if (spilled()) delete[] store_.heap;
  }

  int size() const { return size_; }
  const int64_t* data() const { return spilled() ? store_.heap : store_.local; }
  int64_t* data() { return spilled() ? store_.heap : store_.local; }
  std::span<const int64_t> span() const { return {data(), static_cast<size_t>(size_)}; }
  void Insert(int position, int64_t dim);
  void Erase(int position);

  bool operator==(const Dims& other) const {
    if (size_ != other.size_) return false;
    for (int i = 0; i < size_; ++i) {
      if (data()[i] != other.data()[i]) return false;
    }
    return true;
  }

 private:
  static constexpr int kLocal = 4;
  bool spilled() const { return size_ > kLocal; }
  void Spill(const int64_t* dims);

  union {
    int64_t local[kLocal];
    int64_t* heap;
  } store_ = {};
  int size_ = 0;
};

}  // namespace detail

// The sizes of a tensor's axes; a scalar's by default. Whatever would make a size negative, the
// rank exceed kMaxRank or the element count overflow throws Error(kInvalidArgument).
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims) : dims_(dims) { Recount(); }

  int rank() const { return dims_.size(); }
  int64_t dim(int axis) const { return dims_.data()[axis]; }
  std::span<const int64_t> dims() const { return dims_.span(); }
  int64_t num_elements() const { return num_elements_; }
  // The product of the sizes of axes [begin, end).
  int64_t Product(int begin, int end) const;

  void set_dim(int axis, int64_t size);
  void Insert(int axis, int64_t size);
  void Append(int64_t size) { Insert(rank(), size); }
  void Erase(int axis);

  bool operator==(const Shape& other) const { return dims_ == other.dims_; }

 private:
  void Recount();

  detail::Dims dims_;
  int64_t num_elements_ = 1;
};

// What is known of a shape while a graph is built: a size may be kUnknownDim, and the rank may be
// unknown too. `PartialShape{}` is a scalar's. A size below -1 throws Error(kInvalidArgument).
class PartialShape {
 public:
  PartialShape() = default;
  PartialShape(std::initializer_list<int64_t> dims)
      : PartialShape(std::span(dims.begin(), dims.size())) {}
  explicit PartialShape(std::span<const int64_t> dims);
  PartialShape(const Shape& shape) : dims_(shape.dims()) {}
  static PartialShape Unknown();
  static PartialShape OfRank(int rank);

  bool has_rank() const { return has_rank_; }
  // -1 if unknown.
  int rank() const { return has_rank_ ? dims_.size() : -1; }
  // A negative axis counts from the end. Every size is kUnknownDim when the rank is unknown.
  int64_t dim(int axis) const {
    return has_rank_ ? dims_.data()[axis < 0 ? axis + dims_.size() : axis] : kUnknownDim;
  }
  std::span<const int64_t> dims() const { return dims_.span(); }
  bool IsFullyKnown() const;
  // kUnknownDim unless fully known.
  int64_t num_elements() const;
  // Throws Error(kInvalidArgument) unless fully known.
  Shape ToShape() const;

  // These four do nothing when the rank is unknown.
  void set_dim(int axis, int64_t size);
  void Insert(int axis, int64_t size);
  void Append(int64_t size) { Insert(rank(), size); }
  void Erase(int axis);

  // Whether some shape fits both.
  bool CouldBe(const PartialShape& other) const;
  // All that the two know together; empty if they disagree.
  std::optional<PartialShape> Merge(const PartialShape& other) const;
  // Only what the two agree on.
  PartialShape Relax(const PartialShape& other) const;
  // Axes [begin, end).
  PartialShape Slice(int begin, int end) const;
  PartialShape Concat(const PartialShape& tail) const;

  bool operator==(const PartialShape& other) const = default;

 private:
  detail::Dims dims_;
  bool has_rank_ = true;
};

// "[2,3]", "[?,3]" or "<unknown>".
std::string ToString(const Shape& shape);
std::string ToString(const PartialShape& shape);

}  // namespace shoal
