// Ops that find the bin of each value, or count the values in each bin.

#include <algorithm>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

constexpr TypeSet kCountTypes = kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64};

// With `kByRow`, each row of a matrix has bins of its own.
template <bool kByRow>
Status BincountShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const int64_t size, KnownSize(context, 1, "size"));
  const PartialShape values = context.input(0);
  const PartialShape weights = context.input(2);
  if (weights.num_elements() > 0 && !weights.CouldBe(values)) {
    return InvalidArgument("weights must be empty or have the shape ", values, ", not ", weights);
  }
  if (kByRow && values.rank() > 2) {
    return InvalidArgument("input must have at most 2 axes, but has shape ", values);
  }
  if (kByRow && !values.has_rank()) return OkStatus();
  const bool has_rows = kByRow && values.rank() == 2;
  context.set_output(0, has_rows ? PartialShape{values.dim(0), size} : PartialShape{size});
  return OkStatus();
}

Status Bincount(KernelContext& context) {
  const Tensor& values = context.input(0);
  const AttrValue* binary_output = context.attrs().Find("binary_output");
  const bool is_binary = binary_output != nullptr && binary_output->AsBool();
  // Sums in float32 would stop growing at 2^24, and those of signed integers may not wrap around.
  const DType wide = IsFloating(OutputType(context)) ? DType::kFloat64 : DType::kUInt64;
  const Tensor weights = ConvertElements(context.input(2), wide);
  Tensor out = Tensor::Zeros(wide, context.output_shape());
  const int64_t size = out.dim(out.rank() - 1);
  const int64_t row_length = out.rank() == 2 ? values.dim(1) : values.size();
  const auto count = [&]<typename T>() {
    for (int64_t i = 0; i < values.size(); ++i) {
      const int64_t value = IndexAt(values, i);
      if (value < 0) return InvalidArgument("the values must be non-negative, but one is ", value);
      if (value >= size) continue;
      T& bin = out.mutable_data<T>()[i / row_length * size + value];
      bin = is_binary ? 1 : bin + (weights.size() > 0 ? weights.data<T>()[i] : 1);
    }
    return OkStatus();
  };
  SHOAL_RETURN_IF_ERROR(VisitType<TypeSet{DType::kFloat64, DType::kUInt64}, Status>(wide, count));
  context.SetOutput(0, ConvertElements(std::move(out), OutputType(context)));
  return OkStatus();
}

int64_t BincountCost(const KernelContext& context) {
  const Tensor& values = context.input(0);
  const int64_t rows = values.rank() == 2 ? std::min<int64_t>(values.dim(0), 1 << 30) : 1;
  return values.size() + rows * BoundedProduct(context.input(1));
}

Status BoundShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape sorted, InputOfRank(context, 0, 2, "sorted_inputs"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape values, InputOfRank(context, 1, 2, "values"));
  int64_t rows = sorted.dim(0);
  if (!MergeSize(rows, values.dim(0))) {
    return InvalidArgument("sorted_inputs ", sorted, " and values ", values,
                           " must have as many rows");
  }
  context.set_output(0, {rows, values.dim(1)});
  return OkStatus();
}

template <bool kUpper>
Status FindBounds(KernelContext& context) {
  const Tensor sorted = WidenElements(context.input(0));
  const Tensor values = WidenElements(context.input(1));
  IndexList places(values.size());
  VisitType<kCountTypes | kUnsignedTypes>(values.dtype(), [&]<typename T>() {
    ParallelFor(values.size(), 512, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* first = sorted.data<T>() + i / values.dim(1) * sorted.dim(1);
        const T* last = first + sorted.dim(1);
        const T value = values.data<T>()[i];
        places[i] =
            (kUpper ? std::upper_bound(first, last, value) : std::lower_bound(first, last, value)) -
            first;
      }
    });
  });
  context.SetOutput(0, IndexTensor(OutputType(context), values.shape(), places));
  return OkStatus();
}

OpBuilder DefineBound(OpRegistry& ops, const char* name, std::string_view doc) {
  return ops.Define(name, doc)
      .In("sorted_inputs", "T")
      .In("values", "T")
      .Out("output", "out_type")
      .TypeAttr("T", kRealTypes)
      .TypeAttr("out_type", kIndexTypes, DType::kInt32)
      .Shape(BoundShape)
      .Cost([](const KernelContext& context) { return 16 * context.input(1).size(); });
}

}  // namespace

void DefineBinningOps(OpRegistry& ops) {
  ops.Define("Bincount", "For each number below `size`, its count or the sum of its weights.")
      .In("arr", DType::kInt32)
      .In("size", DType::kInt32)
      .In("weights", "T")
      .Out("bins", "T")
      .TypeAttr("T", kCountTypes)
      .Shape(BincountShape<false>)
      .Cost(BincountCost)
      .Cpu(Bincount);
  ops.Define("DenseBincount", "Bincount of a vector, or of each row of a matrix.")
      .In("input", "Tidx")
      .In("size", "Tidx")
      .In("weights", "T")
      .Out("output", "T")
      .TypeAttr("Tidx", kIndexTypes)
      .TypeAttr("T", kCountTypes)
      .Attr("binary_output", false)
      .Shape(BincountShape<true>)
      .Cost(BincountCost)
      .Cpu(Bincount);
  DefineBound(ops, "LowerBound", "How many elements of its sorted row are less than each value.")
      .Cpu(FindBounds<false>);
  DefineBound(ops, "UpperBound", "How many elements of its sorted row are at most each value.")
      .Cpu(FindBounds<true>);
}

}  // namespace shoal
