#include "shoal/shape.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"

namespace shoal {
namespace {

void CheckRank(size_t rank) {
  if (rank > kMaxRank)
    throw Error(InvalidArgument("rank ", rank, " is above the limit of ", kMaxRank));
}

int64_t CheckedDim(int64_t size) {
  if (size < kUnknownDim) throw Error(InvalidArgument("a dimension cannot have size ", size));
  return size;
}

}  // namespace

namespace detail {

Dims::Dims(std::span<const int64_t> dims) {
  CheckRank(dims.size());
  size_ = static_cast<int>(dims.size());
  if (spilled()) {
    Spill(dims.data());
  } else {
    for (int i = 0; i < size_; ++i) store_.local[i] = dims[i];
  }
}

void Dims::Spill(const int64_t* dims) {
  store_.heap = new int64_t[size_];
  std::copy_n(dims, size_, store_.heap);
}

void Dims::Insert(int position, int64_t dim) {
  SHOAL_CHECK(position >= 0 && position <= size_);
  if (size_ < kLocal) {
    for (int i = size_++; i > position; --i) store_.local[i] = store_.local[i - 1];
    store_.local[position] = dim;
    return;
  }
  std::vector<int64_t> dims(data(), data() + size_);
  dims.insert(dims.begin() + position, dim);
  *this = Dims(dims);
}

void Dims::Erase(int position) {
  SHOAL_CHECK(position >= 0 && position < size_);
  int64_t* dims = data();
  std::copy(dims + position + 1, dims + size_, dims + position);
  *this = Dims(span().first(size_ - 1));
}

}  // namespace detail

void Shape::Recount() {
  // Zeros count as ones here, so that the product of any run of axes is known to fit as well.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t size : dims()) {
    if (size < 0) throw Error(InvalidArgument("shape ", *this, " has a negative dimension"));
    is_empty |= size == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) ||
        product > kMaxElements) {
      throw Error(InvalidArgument("shape ", *this, " has too many elements"));
    }
  }
  num_elements_ = is_empty ? 0 : product;
}

int64_t Shape::Product(int begin, int end) const {
  int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) product *= dim(axis);
  return product;
}

void Shape::set_dim(int axis, int64_t size) {
  SHOAL_CHECK(axis >= 0 && axis < rank());
  dims_.data()[axis] = size;
  Recount();
}

void Shape::Insert(int axis, int64_t size) {
  dims_.Insert(axis, size);
  Recount();
}

void Shape::Erase(int axis) {
  dims_.Erase(axis);
  Recount();
}

PartialShape::PartialShape(std::span<const int64_t> dims) : dims_(dims) {
  for (const int64_t size : dims) CheckedDim(size);
}

PartialShape PartialShape::Unknown() {
  PartialShape shape;
  shape.has_rank_ = false;
  return shape;
}

PartialShape PartialShape::OfRank(int rank) {
  if (rank < 0) return Unknown();
  CheckRank(rank);
  return PartialShape(std::vector<int64_t>(rank, kUnknownDim));
}

bool PartialShape::IsFullyKnown() const {
  const std::span<const int64_t> sizes = dims();
  return has_rank_ && std::find(sizes.begin(), sizes.end(), kUnknownDim) == sizes.end();
}

int64_t PartialShape::num_elements() const {
  return IsFullyKnown() ? Shape(dims()).num_elements() : kUnknownDim;
}

Shape PartialShape::ToShape() const {
  if (!IsFullyKnown()) throw Error(InvalidArgument("shape ", *this, " is not fully known"));
  return Shape(dims());
}

void PartialShape::set_dim(int axis, int64_t size) {
  if (!has_rank_) return;
  if (axis < 0) axis += rank();
  SHOAL_CHECK(axis >= 0 && axis < rank());
  dims_.data()[axis] = CheckedDim(size);
}

void PartialShape::Insert(int axis, int64_t size) {
  if (has_rank_) dims_.Insert(axis, CheckedDim(size));
}

void PartialShape::Erase(int axis) {
  if (has_rank_) dims_.Erase(axis < 0 ? axis + rank() : axis);
}

bool PartialShape::CouldBe(const PartialShape& other) const {
  if (!has_rank_ || !other.has_rank_) return true;
  if (rank() != other.rank()) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t ours = dim(axis);
    const int64_t theirs = other.dim(axis);
    if (ours != theirs && ours != kUnknownDim && theirs != kUnknownDim) return false;
  }
  return true;
}

std::optional<PartialShape> PartialShape::Merge(const PartialShape& other) const {
  if (!CouldBe(other)) return std::nullopt;
  if (!has_rank_) return other;
  PartialShape merged = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dim(axis) == kUnknownDim) merged.set_dim(axis, other.dim(axis));
  }
  return merged;
}

PartialShape PartialShape::Relax(const PartialShape& other) const {
  if (rank() != other.rank()) return Unknown();
  PartialShape relaxed = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dim(axis) != other.dim(axis)) relaxed.set_dim(axis, kUnknownDim);
  }
  return relaxed;
}

PartialShape PartialShape::Slice(int begin, int end) const {
  if (!has_rank_) return Unknown();
  if (begin < 0 || begin > end || end > rank()) {
    throw Error(InvalidArgument("shape ", *this, " has no axes [", begin, ", ", end, ")"));
  }
  return PartialShape(dims().subspan(begin, end - begin));
}

PartialShape PartialShape::Concat(const PartialShape& tail) const {
  if (!has_rank_ || !tail.has_rank_) return Unknown();
  PartialShape joined = *this;
  for (const int64_t size : tail.dims()) joined.Append(size);
  return joined;
}

std::string ToString(const Shape& shape) { return StrCat("[", StrJoin(shape.dims(), ","), "]"); }

std::string ToString(const PartialShape& shape) {
  if (!shape.has_rank()) return "<unknown>";
  std::vector<std::string> sizes;
  for (const int64_t size : shape.dims()) sizes.push_back(size == kUnknownDim ? "?" : StrCat(size));
  return StrCat("[", StrJoin(sizes, ","), "]");
}

}  // namespace shoal
