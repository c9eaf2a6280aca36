#include "ops/support/bags.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "tensor/type_set.h"

namespace shoal {
namespace {

// The general code sums more than this in float64, and shares the work better.
constexpr int64_t kMaxEntries = int64_t{1} << 20;

// A private int32 copy of `numbers`, if they are all in [0, limit).
std::optional<Tensor> NarrowedWithin(const Tensor& numbers, int64_t limit) {
  if (numbers.size() > kMaxEntries || !kIndexTypes.Has(numbers.dtype())) return std::nullopt;
  limit = std::min<int64_t>(limit, INT32_MAX);
  // The numbers are checked once they can no longer change.
  const Tensor own = numbers.IsBorrowed() ? numbers.Copy() : numbers;
  const bool fits = own.dtype() == DType::kInt32 ? AreAllBelow(own.values<int32_t>(), limit)
                                                 : AreAllBelow(own.values<int64_t>(), limit);
  return fits ? std::optional(ConvertElements(own, DType::kInt32)) : std::nullopt;
}

}  // namespace

simd::Divisor DivisorOfOp(std::string_view op) {
  if (op.starts_with("SparseSegmentMean")) return simd::Divisor::kCount;
  return op.starts_with("SparseSegmentSqrtN") ? simd::Divisor::kRootOfCount : simd::Divisor::kNone;
}

std::optional<Bags> Bags::Of(const Tensor& rows, int64_t num_rows, const Tensor& bags,
                             int64_t num_bags, bool are_sorted) {
  if (rows.rank() != 1 || rows.shape() != bags.shape() || num_rows < 0) return std::nullopt;
  std::optional<Tensor> own_rows = NarrowedWithin(rows, num_rows);
  std::optional<Tensor> own_bags = NarrowedWithin(bags, num_bags < 0 ? INT32_MAX : num_bags);
  if (!own_rows || !own_bags) return std::nullopt;
  const std::span<const int32_t> numbers = own_bags->values<int32_t>();
  int descents = 0;
  for (size_t i = 1; are_sorted && i < numbers.size(); ++i) descents |= numbers[i] - numbers[i - 1];
  if (descents < 0) return std::nullopt;
  if (num_bags < 0) num_bags = numbers.empty() ? 0 : numbers.back() + 1;
  return Bags(*std::move(own_rows), *std::move(own_bags), num_bags);
}

void Bags::Pool(const float* table, simd::Divisor divisor, simd::Columns<float> out) const {
  const std::span<const int32_t> bags = bags_.values<int32_t>();
  const int64_t entries_in_bag = 1 + std::ssize(bags) / std::max<int64_t>(num_bags_, 1);
  const int64_t bag_bytes = entries_in_bag * out.width * static_cast<int64_t>(sizeof(float));
  ParallelFor(num_bags_, 4 * GrainOf(bag_bytes), [&](int64_t first_bag, int64_t end_bag) {
    const int64_t begin = std::ranges::lower_bound(bags, first_bag) - bags.begin();
    const int64_t end = std::ranges::lower_bound(bags, end_bag) - bags.begin();
    simd::PoolRows(table, {rows_.data<int32_t>() + begin, bags.data() + begin, end - begin},
                   first_bag, end_bag, divisor, out);
  });
}

Tensor Bags::Spread(simd::Columns<const float> totals, simd::Divisor divisor, Shape shape) const {
  ScratchVector<float> divisors;
  if (divisor != simd::Divisor::kNone) {
    divisors.resize(num_bags_);
    for (const int32_t bag : bags_.values<int32_t>()) ++divisors[bag];
    if (std::ranges::none_of(divisors, [](float count) { return count > 1; })) divisors.clear();
  }
  if (divisor == simd::Divisor::kRootOfCount) {
    for (float& count : divisors) count = static_cast<float>(std::sqrt(static_cast<double>(count)));
  }
  Tensor table = Tensor::Zeros(DType::kFloat32, std::move(shape));
  simd::SpreadRows(totals, {rows_.data<int32_t>(), bags_.data<int32_t>(), rows_.size()},
                   divisors.empty() ? nullptr : divisors.data(), table.mutable_data<float>());
  return table;
}

std::optional<Tensor> SumFloatRows(const Tensor& data, const Tensor& segments, const Shape& shape) {
  // The general code shares long rows among the cores.
  constexpr int64_t kMaxElements = int64_t{1} << 21;
  if (data.dtype() != DType::kFloat32 || data.size() > kMaxElements) return std::nullopt;
  const std::optional<Tensor> rows = NarrowedWithin(segments, shape.dim(0));
  if (!rows) return std::nullopt;
  const int64_t width = shape.Product(1, shape.rank());
  Tensor sums = Tensor::Zeros(DType::kFloat32, shape);
  simd::SpreadRows({data.data<float>(), width, width},
                   {rows->data<int32_t>(), nullptr, rows->size()}, nullptr,
                   sums.mutable_data<float>());
  return sums;
}

}  // namespace shoal
