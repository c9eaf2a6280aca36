// The operations that combine elements along axes: products of matrices, and reductions.

#include <algorithm>
#include <numeric>

#include "extras/remote/draft.h"
#include "shoal/ops.h"

namespace shoal::remote {
namespace {

Axes Joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The axes of `x` that are not listed.
Axes OtherAxes(const Draft& draft, const Operand& x, const Axes& listed) {
  const std::vector<bool> marked = draft.MarkAxes(x, listed);
  Axes others;
  for (int64_t axis = 0; axis < std::ssize(marked); ++axis) {
    if (!marked[axis]) others.push_back(axis);
  }
  return others;
}

Shape SizesAlong(const Operand& x, const Axes& axes) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.Append(x.type().shape().dim(static_cast<int>(axis)));
  return sizes;
}

// `x` with each group of axes made into one.
Operand Grouped(const Operand& x, const std::vector<Axes>& groups) {
  Axes permutation;
  Shape shape;
  for (const Axes& group : groups) {
    permutation = Joined(std::move(permutation), group);
    shape.Append(SizesAlong(x, group).num_elements());
  }
  return Reshape(Transpose(x, permutation), shape);
}

Operand Product(const Draft& draft, const Operand& x, const Operand& y, const DotAxes& axes) {
  const Axes rows = OtherAxes(draft, x, Joined(axes.x_batch, axes.x_summed));
  const Axes columns = OtherAxes(draft, y, Joined(axes.y_batch, axes.y_summed));
  const auto require_equal = [&](const char* role, const Axes& of_x, const Axes& of_y) {
    if (SizesAlong(x, of_x) == SizesAlong(y, of_y)) return;
    draft.Refuse("the ", role, " axes of ", x.type(), " and ", y.type(), " have sizes ",
                 SizesAlong(x, of_x), " and ", SizesAlong(y, of_y), ", which must be equal");
  };
  require_equal("summed", axes.x_summed, axes.y_summed);
  require_equal("batch", axes.x_batch, axes.y_batch);

  const Operand left = Grouped(x, {axes.x_batch, rows, axes.x_summed});
  const Operand right = Grouped(y, {axes.y_batch, axes.y_summed, columns});
  Shape shape = SizesAlong(x, Joined(axes.x_batch, rows));
  for (const int64_t axis : columns) shape.Append(y.type().shape().dim(static_cast<int>(axis)));
  return draft.EmitArray(Type(x.type().dtype(), shape), {left, right}, [shape](const Outputs& in) {
    return ops::Reshape(ops::Apply("BatchMatMul", {in[0], in[1]}), Indices(shape.dims()));
  });
}

Axes AxesOrAll(const Operand& x, const std::optional<Axes>& axes) {
  if (axes) return *axes;
  Axes all(x.type().shape().rank());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// A reduction that the graph has an op for.
struct Reduction {
  const char* name;
  const char* op;
  TypeSet allowed;
  // The elementwise operation that it repeats.
  std::string_view combination;
};
constexpr Reduction kSum = {"ReduceSum", "Sum", kNumberTypes, "Add"};
constexpr Reduction kProd = {"ReduceProd", "Prod", kNumberTypes, "Mul"};
constexpr Reduction kMax = {"ReduceMax", "Max", kRealTypes, "Maximum"};
constexpr Reduction kMin = {"ReduceMin", "Min", kRealTypes, "Minimum"};
constexpr Reduction kAll = {"ReduceAll", "All", {DType::kBool}, "And"};
constexpr Reduction kAny = {"ReduceAny", "Any", {DType::kBool}, "Or"};

Operand ReduceBy(const Reduction& reduction, const Operand& x, const std::optional<Axes>& axes) {
  const Draft draft(reduction.name, {x});
  const Operand array = draft.TakeArray(x, reduction.allowed);
  const Axes dropped = AxesOrAll(array, axes);
  const Type type(x.type().dtype(), SizesAlong(array, OtherAxes(draft, array, dropped)));
  return draft.EmitArray(type, {array}, [op = reduction.op, dropped](const Outputs& in) {
    return ops::Apply(op, {in[0], Indices(dropped)});
  });
}

// Null unless `combine`, of two scalars, is just one of the operations above.
const Reduction* FindReduction(const Computation& combine) {
  const detail::Body& body = combine.body();
  if (body.statements.size() != 1) return nullptr;
  const detail::Statement& only = body.statements[0];
  if (only.outputs != body.result->arrays || only.inputs.size() != 2 ||
      only.inputs[0] == only.inputs[1]) {
    return nullptr;
  }
  for (const Reduction* reduction : {&kSum, &kProd, &kMax, &kMin, &kAll, &kAny}) {
    if (only.name == reduction->combination &&
        reduction->allowed.Has(combine.result_type().dtype()))
      return reduction;
  }
  return nullptr;
}

// Combines neighbouring rows of a matrix, which has some, until one is left.
Operand FoldRows(Operand matrix, const Computation& combine) {
  const int64_t width = matrix.type().shape().dim(1);
  for (int64_t count = matrix.type().shape().dim(0); count > 1; count = (count + 1) / 2) {
    const int64_t paired = count - count % 2;
    const Operand pairs = Map(combine, {Slice(matrix, {0, 0}, {paired, width}, {2, 1}),
                                        Slice(matrix, {1, 0}, {paired, width}, {2, 1})});
    matrix = paired == count ? pairs
                             : Concatenate({pairs, Slice(matrix, {paired, 0}, {count, width})}, 0);
  }
  return matrix;
}

}  // namespace

Operand Dot(const Operand& x, const Operand& y) {
  const Draft draft("Dot", {x, y});
  const std::vector<Operand> arrays = draft.TakeArrays({x, y}, kNumberTypes);
  for (const Operand& array : arrays) {
    if (const int rank = array.type().shape().rank(); rank != 1 && rank != 2)
      draft.Refuse("it takes vectors and matrices, not ", array.type());
  }
  return Product(draft, x, y, {.x_summed = {x.type().shape().rank() - 1}, .y_summed = {0}});
}

Operand DotGeneral(const Operand& x, const Operand& y, const DotAxes& axes) {
  const Draft draft("DotGeneral", {x, y});
  const std::vector<Operand> arrays = draft.TakeArrays({x, y}, kNumberTypes);
  return Product(draft, arrays[0], arrays[1], axes);
}

Operand ReduceSum(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kSum, x, axes);
}
Operand ReduceProd(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kProd, x, axes);
}
Operand ReduceMax(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kMax, x, axes);
}
Operand ReduceMin(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kMin, x, axes);
}
Operand ReduceAll(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kAll, x, axes);
}
Operand ReduceAny(const Operand& x, const std::optional<Axes>& axes) {
  return ReduceBy(kAny, x, axes);
}

Operand Reduce(const Operand& x, const Operand& initial, const Computation& combine,
               const std::optional<Axes>& axes) {
  const Draft draft("Reduce", {x});
  const Operand array = draft.TakeArray(x);
  const Type scalar(x.type().dtype());
  draft.RequireSignature(combine, {scalar, scalar}, scalar);
  draft.RequireScalarFunction(combine);
  Axes dropped = AxesOrAll(array, axes);
  std::sort(dropped.begin(), dropped.end());
  const Axes kept = OtherAxes(draft, array, dropped);
  const Shape shape = SizesAlong(array, kept);
  Operand first = Broadcast(draft.TakeAs(initial, scalar, "the initial value"), shape);
  if (SizesAlong(array, dropped).num_elements() == 0) return first;
  const Reduction* reduction = FindReduction(combine);
  return Map(combine,
             {first, reduction != nullptr
                         ? ReduceBy(*reduction, array, dropped)
                         : Reshape(FoldRows(Grouped(array, {dropped, kept}), combine), shape)});
}

}  // namespace shoal::remote
