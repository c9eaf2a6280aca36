#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/array/families.h"
#include "simd/elementwise.h"

namespace shoal {
namespace {

Status WhereShape(ShapeContext& context) {
  context.set_output(0, {kUnknownDim, context.input(0).rank()});
  return OkStatus();
}

// For a mask of one or two axes, with `count` marks. Which those are cannot be predicted, so each
// element is written as the next of them.
template <int kRank>
void ListMarks(const char* marks, int64_t width, int64_t count, int64_t* out) {
  const int64_t* const end = out + count * kRank;
  for (int64_t row = 0, column = 0; out != end; ++marks) {
    out[0] = row;
    out[kRank - 1] = column;
    out += *marks != 0 ? kRank : 0;
    if (++column == width) {
      column = 0;
      ++row;
    }
  }
}

Status Where(KernelContext& context) {
  const Tensor& input = context.input(0);
  // A mask of our own, which cannot change between the two passes.
  Tensor mask = input.IsBorrowed() && input.dtype() == DType::kBool ? input.Copy() : input;
  if (input.dtype() != DType::kBool) {
    const Tensor zero = Tensor::Zeros(input.dtype(), {});
    mask = Tensor(DType::kBool, input.shape());
    simd::FindLoop(simd::Op::kNotEqual, input.dtype())(
        mask.mutable_raw(), {{input.raw(), zero.raw()}, 0b10}, input.size());
  }
  const char* marks = BytesOf(mask);
  const int rank = mask.rank();
  const int64_t count = mask.size() - std::count(marks, marks + mask.size(), 0);
  auto* out = context.Allocate(0, {count, rank}).mutable_data<int64_t>();
  if (count == 0 || rank == 0) return OkStatus();

  const int64_t width = mask.dim(rank - 1);
  // Rare marks are quicker to skip to.
  if (rank <= 2 && count > mask.size() / 16) {
    (rank == 1 ? ListMarks<1> : ListMarks<2>)(marks, width, count, out);
    return OkStatus();
  }
  std::vector<int64_t> line(rank - 1);
  for (int64_t first = 0; first < mask.size(); first += width) {
    for (int64_t column = 0; column < width; ++column) {
      if (marks[first + column] == 0) continue;
      for (const int64_t coordinate : line) *out++ = coordinate;
      *out++ = column;
    }
    for (int axis = rank - 2; axis >= 0 && ++line[axis] == mask.dim(axis); --axis) line[axis] = 0;
  }
  return OkStatus();
}

}  // namespace

void DefineWhereOps(OpRegistry& ops) {
  ops.Define("Where", "The coordinates of the elements that are true or not zero, a row each.")
      .In("input", "T")
      .Out("index", DType::kInt64)
      .TypeAttr("T", kPlainTypes, DType::kBool)
      .Shape(WhereShape)
      .Cpu(Where);
}

}  // namespace shoal
