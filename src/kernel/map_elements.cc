#include "kernel/map_elements.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/broadcast_walk.h"
#include "simd/op_traits.h"
#include "tensor/elements.h"
#include "tensor/string_arena.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

Result<Shape> CommonShape(std::span<const Tensor> operands) {
  const Shape* widest = &operands[0].shape();
  bool is_simple = true;
  for (const Tensor& operand : operands.subspan(1)) {
    if (widest->rank() == 0) widest = &operand.shape();
    is_simple = is_simple && (operand.rank() == 0 || operand.shape() == *widest);
  }
  if (is_simple) return *widest;
  PartialShape shape = operands[0].shape();
  for (const Tensor& operand : operands.subspan(1)) {
    SHOAL_ASSIGN_OR_RETURN(shape, BroadcastTogether(shape, operand.shape()));
  }
  return shape.ToShape();
}

// Whether calling the loop for each run would cost more than spelling the operands out.
bool HasShortRuns(const BroadcastWalk& walk, std::span<const Tensor> operands, int64_t size) {
  constexpr int64_t kLongRun = 16;
  constexpr int64_t kManyRuns = 64;
  return walk.run_length() < kLongRun && size >= kManyRuns * walk.run_length() &&
         std::ranges::all_of(operands, [](const Tensor& x) { return kPlainTypes.Has(x.dtype()); });
}

// Makes the result a tile at a time, from operands that are stretched to cover the tile.
void RunLoopOnTiles(const ElementFunction& function, std::span<const Tensor> operands,
                    Tensor& result) {
  constexpr int64_t kTile = 1024;
  std::vector<BroadcastWalk> walks;
  walks.reserve(operands.size());
  for (const Tensor& x : operands) walks.emplace_back(result.shape(), std::array{&x.shape()});
  char* out = result.mutable_data<char>();
  ParallelFor(result.size(), function.grain, [&](int64_t begin, int64_t end) {
    alignas(64) char tiles[simd::kMaxOperands][kTile * sizeof(uint64_t)];
    for (; begin < end; begin += kTile) {
      const int64_t count = std::min(kTile, end - begin);
      simd::Operands in;
      for (size_t i = 0; i < operands.size(); ++i) {
        const Tensor& x = operands[i];
        walks[i].Stretch(x.raw(), SizeOf(x.dtype()), begin, count, tiles[i], in, i);
      }
      function.loop(out + begin * ElementStride(result.dtype()), in, count);
    }
  });
}

// With `streams`, the result is made a tile at a time and written past the cache, which spares
// reading the memory that it replaces.
void RunLoop(const ElementFunction& function, std::span<const Tensor> operands, Tensor& result,
             bool streams) {
  const Shape* shapes[simd::kMaxOperands] = {};
  const char* data[simd::kMaxOperands] = {};
  int64_t sizes[simd::kMaxOperands] = {};
  for (size_t i = 0; i < operands.size(); ++i) {
    shapes[i] = &operands[i].shape();
    data[i] = operands[i].data<char>();
    sizes[i] = static_cast<int64_t>(ElementStride(operands[i].dtype()));
  }
  const BroadcastWalk walk(result.shape(), std::span(shapes, operands.size()));
  if (HasShortRuns(walk, operands, result.size()))
    return RunLoopOnTiles(function, operands, result);
  char* out = result.mutable_data<char>();
  const size_t out_size = ElementStride(result.dtype());
  const auto compute = [&](int64_t begin, int64_t end, char* to) {
    walk.ForEachRun(begin, end, [&](int64_t index, const int64_t* offsets, int64_t count) {
      const simd::Operands in = {{data[0] + offsets[0] * sizes[0], data[1] + offsets[1] * sizes[1],
                                  data[2] + offsets[2] * sizes[2]},
                                 walk.repeated()};
      function.loop(to + (index - begin) * out_size, in, count);
    });
  };
  ParallelFor(result.size(), function.grain, [&](int64_t begin, int64_t end) {
    if (!streams) return compute(begin, end, out + begin * out_size);
    alignas(64) char tile[16 << 10];
    for (int64_t count = 0; begin < end; begin += count) {
      count = std::min<int64_t>(sizeof(tile) / out_size, end - begin);
      compute(begin, begin + count, tile);
      StreamingCopy(out + begin * out_size, tile, count * out_size);
    }
  });
}

}  // namespace

Result<PartialShape> BroadcastTogether(const PartialShape& x, const PartialShape& y) {
  if (!x.has_rank() || !y.has_rank()) return PartialShape::Unknown();
  PartialShape result = x.rank() >= y.rank() ? x : y;
  for (int back = 1; back <= std::min(x.rank(), y.rank()); ++back) {
    const int64_t a = x.dim(-back);
    const int64_t b = y.dim(-back);
    if (a != b && a != 1 && b != 1 && a != kUnknownDim && b != kUnknownDim) {
      return InvalidArgument("Incompatible shapes: ", x, " vs. ", y);
    }
    result.set_dim(result.rank() - back, a == 1 || (a == kUnknownDim && b != 1) ? b : a);
  }
  return result;
}

ElementFunction ElementFunction::Of(simd::Op op, DType dtype) {
  const simd::Loop loop = simd::FindLoop(op, dtype);
  if (loop == nullptr) throw Error(Unimplemented("this function does not take type ", dtype));
  const auto grain = static_cast<int64_t>(2 * simd::kGrainBytes / SizeOf(dtype));
  return {loop, simd::IsPredicate(op) ? DType::kBool : dtype, simd::IsSlow(op) ? grain / 8 : grain};
}

ElementFunction ElementFunction::Conversion(DType from, DType to) {
  return {simd::FindCast(from, to), to, simd::kGrainBytes / 4};
}

Result<Tensor> MapElements(const ElementFunction& function, std::span<Tensor> operands,
                           Tensor place) {
  SHOAL_ASSIGN_OR_RETURN(Shape shape, CommonShape(operands));
  if (place.dtype() == function.result && place.shape() == shape && place.size() > 0) {
    RunLoop(function, operands, place, /*streams=*/false);
    return place;
  }
  const auto reusable = std::find_if(operands.begin(), operands.end(), [&](const Tensor& x) {
    return x.dtype() == function.result && x.IsExclusive() && x.shape() == shape;
  });
  Tensor fresh = reusable == operands.end() ? Tensor(function.result, std::move(shape)) : Tensor();
  Tensor& result = reusable == operands.end() ? fresh : *reusable;
  if (result.size() > 0) RunLoop(function, operands, result, fresh.byte_size() >= kStreamingBytes);
  return std::move(result);
}

Result<Tensor> MapStrings(simd::Op op, std::span<const Tensor> operands) {
  constexpr int64_t kGrain = 1024;
  SHOAL_ASSIGN_OR_RETURN(Shape shape, CommonShape(operands));
  Tensor result(DType::kString, std::move(shape));
  if (result.size() == 0) return result;
  const Shape* shapes[simd::kMaxOperands] = {};
  for (size_t i = 0; i < operands.size(); ++i) shapes[i] = &operands[i].shape();
  const BroadcastWalk walk(result.shape(), std::span(shapes, operands.size()));
  ParallelFor(result.size(), kGrain, [&](int64_t begin, int64_t end) {
    StringWriter out(result);
    walk.ForEachRun(begin, end, [&](int64_t index, const int64_t* offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const auto at = [&](int k) {
          return offsets[k] + (((walk.repeated() >> k) & 1U) != 0 ? 0 : i);
        };
        const auto text = [&](int k) { return operands[k].data<TensorString>()[at(k)].view(); };
        if (op == simd::Op::kSelect) {
          out.Set(index + i, text(operands[0].data<char>()[at(0)] != 0 ? 1 : 2));
        } else {
          const std::string_view x = text(0);
          const std::string_view y = text(1);
          char* const joined = out.Resize(index + i, x.size() + y.size());
          std::copy(y.begin(), y.end(), std::copy(x.begin(), x.end(), joined));
        }
      }
    });
  });
  return result;
}

Tensor MapElements(simd::Op op, Tensor x) {
  return MapElements(ElementFunction::Of(op, x.dtype()), {&x, 1}).ValueOrThrow();
}

Tensor MapElements(simd::Op op, Tensor x, Tensor y) {
  const auto function = ElementFunction::Of(op, x.dtype());
  Tensor operands[] = {std::move(x), std::move(y)};
  return MapElements(function, operands).ValueOrThrow();
}

Tensor ConvertElements(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return MapElements(ElementFunction::Conversion(x.dtype(), dtype), {&x, 1}).ValueOrThrow();
}

Tensor Conjugated(const Tensor& x) {
  Tensor result = x.Copy();
  for (Complex64& element : result.mutable_values<Complex64>()) element = std::conj(element);
  return result;
}

Tensor WidenElements(Tensor x) {
  const DType wide = simd::WideTypeOf(x.dtype());
  return ConvertElements(std::move(x), wide);
}

}  // namespace shoal
