#include <algorithm>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/composite_kernel.h"
#include "kernel/data_movement.h"
#include "ops/fusion/families.h"
#include "simd/accumulate.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Whether `order` brings `count` axes from `first` on to the front, and keeps the others' order.
bool BringsToFront(std::span<const int64_t> order, int64_t first, int64_t count) {
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (order[i] != (i < count ? first + i : i < first + count ? i - count : i)) return false;
  }
  return first >= 0 && first + count <= std::ssize(order);
}

class SumAlongAxisKernel final : public CompositeKernel {
 public:
  SumAlongAxisKernel(const OpRegistry& ops, const KernelNode& node) : CompositeKernel(ops, node) {
    Require(members().size() == 3 && members()[0].op() == "Transpose" &&
            members()[1].op() == "UnsortedSegmentSum" && members()[2].op() == "Transpose" &&
            results().size() == 1);
    values_ = InputOf(members()[0], 0);
    forth_ = InputOf(members()[0], 1);
    ids_ = InputOf(members()[1], 1);
    count_ = InputOf(members()[1], 2);
    back_ = InputOf(members()[2], 1);
  }

 private:
  // The shape of the result, if the transposes only move the summed axes forth and back.
  std::optional<Shape> ShapeOfSums(const KernelContext& context, int& axis) const {
    const Shape& values = context.input(values_).shape();
    const Shape& ids = context.input(ids_).shape();
    if (context.input(forth_).shape() != Shape{values.rank()} || ids.rank() == 0 ||
        context.input(back_).shape() != Shape{values.rank() - ids.rank() + 1} ||
        context.input(count_).rank() != 0 || values.num_elements() == 0 ||
        ids.rank() > values.rank()) {
      return std::nullopt;
    }
    const std::vector<int64_t> forth = Indices(context.input(forth_));
    if (forth[0] >= values.rank() || !BringsToFront(forth, forth[0], ids.rank())) return {};
    axis = static_cast<int>(forth[0]);
    const int64_t count = IndexAt(context.input(count_));
    if (!BringsToFront(Indices(context.input(back_)), 1, axis) || count <= 0 ||
        count > INT64_MAX / 8 / values.num_elements() ||
        Shape(values.dims().subspan(axis, ids.rank())) != ids) {
      return std::nullopt;
    }
    Shape shape = values;
    for (int i = 1; i < ids.rank(); ++i) shape.Erase(axis);
    shape.set_dim(axis, count);
    return shape;
  }

  bool TakeShortcut(KernelContext& context) const override {
    const Tensor& values = context.input(values_);
    int axis = 0;
    std::optional<Shape> shape = ShapeOfSums(context, axis);
    if (!shape || values.dtype() != DType::kFloat32) return false;
    const int64_t count = shape->dim(axis);
    const IndexList ids = ScratchIndices(context.input(ids_));
    if (CountGoodIndices(ids, count) != ids.size()) return false;
    const int64_t outer = shape->Product(0, axis);
    const int64_t inner = shape->Product(axis + 1, shape->rank());
    Tensor sums(DType::kFloat32, *std::move(shape));
    const simd::Accumulator add(simd::Op::kAdd, DType::kFloat32);
    const int64_t bytes = (count + std::ssize(ids)) * inner * int64_t{sizeof(float)};
    ParallelFor(outer, GrainOf(bytes), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* const to = sums.mutable_data<float>() + i * count * inner;
        const float* from = values.data<float>() + i * std::ssize(ids) * inner;
        std::fill_n(to, count * inner, 0.0F);
        if (inner == 1) {
          for (const int64_t id : ids) to[id] += *from++;
          continue;
        }
        for (const int64_t id : ids) add(to + id * inner, std::exchange(from, from + inner), inner);
      }
    });
    context.SetOutput(0, std::move(sums));
    return true;
  }

  int values_ = 0;
  int forth_ = 0;
  int ids_ = 0;
  int count_ = 0;
  int back_ = 0;
};

}  // namespace

void DefineSumAlongAxisOps(OpRegistry& ops) {
  DefineComposite<SumAlongAxisKernel>(ops, "_SumAlongAxis",
                                      "An UnsortedSegmentSum between two transposes.");
}

}  // namespace shoal
