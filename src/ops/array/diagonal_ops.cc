// Ops that read or write the diagonals of matrices.

#include <algorithm>
#include <optional>
#include <string>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Diagonals `lower` to `upper`, where 0 is the main one. They are stored from the uppermost down,
// each in a row as long as the longest; a single one has no axis for those rows.
struct Band {
  // `k` is null for an op that knows only the main diagonal.
  static Result<Band> Of(const Tensor* k, const Attrs& attrs) {
    Band band;
    if (k == nullptr) return band;
    if (k->rank() > 1 || k->size() < 1 || k->size() > 2) {
      return InvalidArgument("k must be one number or two, but has shape ", k->shape());
    }
    band.lower = IndexAt(*k, 0);
    band.upper = IndexAt(*k, k->size() - 1);
    if (band.lower > band.upper) {
      return InvalidArgument("k must not descend, but is ", band.lower, " and ", band.upper);
    }
    if (const AttrValue* attr = attrs.Find("align")) {
      const std::string& align = attr->AsString();
      band.right_above = align == "RIGHT_LEFT" || align == "RIGHT_RIGHT";
      band.right_below = align == "LEFT_RIGHT" || align == "RIGHT_RIGHT";
      if (!band.right_above && !band.right_below && align != "LEFT_LEFT") {
        return InvalidArgument("there is no alignment '", align, "'");
      }
    }
    return band;
  }

  int64_t count() const { return upper - lower + 1; }

  Result<PartialShape> DiagonalsOf(const PartialShape& matrices) const {
    SHOAL_RETURN_IF_ERROR(AxesFrom(matrices, 2, "input").status());
    if (!matrices.has_rank()) return matrices;
    const int64_t rows = matrices.dim(-2);
    const int64_t columns = matrices.dim(-1);
    int64_t longest = kUnknownDim;
    if (rows != kUnknownDim && columns != kUnknownDim) {
      for (const int64_t k : {lower, upper}) {
        if (k == 0 || (-rows < k && k < columns)) continue;
        return InvalidArgument("a matrix of shape ", Shape{rows, columns}, " has no diagonal ", k);
      }
      longest = std::min(rows + std::min<int64_t>(upper, 0), columns - std::max<int64_t>(lower, 0));
    }
    PartialShape shape = matrices.Slice(0, matrices.rank() - 2);
    if (count() > 1) shape.Append(count());
    shape.Append(longest);
    return shape;
  }

  // A negative number of rows or columns stands for the least that fits.
  Result<PartialShape> MatricesOf(const PartialShape& diagonals, int64_t rows,
                                  int64_t columns) const {
    const int own_axes = count() > 1 ? 2 : 1;
    SHOAL_RETURN_IF_ERROR(AxesFrom(diagonals, own_axes, "diagonal").status());
    if (!diagonals.has_rank()) return diagonals;
    const int64_t least_rows = AddSizes(diagonals.dim(-1), -std::min<int64_t>(upper, 0));
    const int64_t least_columns = AddSizes(diagonals.dim(-1), std::max<int64_t>(lower, 0));
    if (rows < 0 && columns < 0) rows = columns = std::max(least_rows, least_columns);
    return diagonals.Slice(0, diagonals.rank() - own_axes)
        .Concat({rows < 0 ? least_rows : rows, columns < 0 ? least_columns : columns});
  }

  Status CheckFit(const PartialShape& matrices, const PartialShape& diagonals) const {
    // An empty diagonal lies just outside the least matrix that it asks for.
    if (count() == 1 && diagonals.rank() > 0 && diagonals.dim(-1) == 0 &&
        MatricesOf(diagonals, -1, -1).ValueOrThrow() == matrices) {
      return OkStatus();
    }
    SHOAL_ASSIGN_OR_RETURN(const PartialShape wanted, DiagonalsOf(matrices));
    if (wanted.CouldBe(diagonals)) return OkStatus();
    return InvalidArgument("the diagonals of matrices of shape ", matrices, " have shape ", wanted,
                           ", not ", diagonals);
  }

  // Copies the band from diagonals to matrices, or the other way. The shapes must fit.
  void Copy(const Tensor& from, Tensor& to, bool to_matrices) const {
    const Tensor& matrices = to_matrices ? to : from;
    const Tensor& diagonals = to_matrices ? from : to;
    if (diagonals.size() == 0 || matrices.size() == 0) return;
    const int64_t rows = matrices.dim(matrices.rank() - 2);
    const int64_t columns = matrices.dim(matrices.rank() - 1);
    const int64_t longest = diagonals.dim(diagonals.rank() - 1);
    const RowCopier copy(to, 1);
    const int64_t bytes = copy.row_bytes();
    for (int64_t line = 0; line < diagonals.size() / longest; ++line) {
      const int64_t k = upper - line % count();
      const int64_t row = std::max<int64_t>(-k, 0);
      const int64_t column = std::max<int64_t>(k, 0);
      const int64_t length = std::min(rows - row, columns - column);
      const bool is_right = k > 0 ? right_above : right_below;
      const int64_t stored = (line * longest + (is_right ? longest - length : 0)) * bytes;
      const int64_t placed = ((line / count() * rows + row) * columns + column) * bytes;
      const int64_t step = (columns + 1) * bytes;
      if (to_matrices) {
        copy.Strided(MutableBytesOf(to) + placed, step, BytesOf(from) + stored, bytes, length);
      } else {
        copy.Strided(MutableBytesOf(to) + stored, bytes, BytesOf(from) + placed, step, length);
      }
    }
  }

  int64_t lower = 0;
  int64_t upper = 0;
  // Whether the shorter diagonals on each side of the main one are at the end of their rows.
  bool right_above = false;
  bool right_below = false;
};

// The band that input `index` gives, if the op has that input. Empty if it is not known yet.
Result<std::optional<Band>> KnownBand(ShapeContext& context, int index) {
  const bool has_k = index < context.num_inputs();
  if (has_k && context.value(index) == nullptr) return std::optional<Band>();
  SHOAL_ASSIGN_OR_RETURN(const Band band,
                         Band::Of(has_k ? context.value(index) : nullptr, context.attrs()));
  return std::optional(band);
}

// The same in a kernel, which checks it again: `k` may lie in memory that a peer can write.
Status CopyBand(const KernelContext& context, int index, const Tensor& from, Tensor& to,
                bool to_matrices) {
  const Tensor* k = index < context.num_inputs() ? &context.input(index) : nullptr;
  SHOAL_ASSIGN_OR_RETURN(const Band band, Band::Of(k, context.attrs()));
  SHOAL_RETURN_IF_ERROR(to_matrices ? band.CheckFit(to.shape(), from.shape())
                                    : band.CheckFit(from.shape(), to.shape()));
  band.Copy(from, to, to_matrices);
  return OkStatus();
}

Status MatrixDiagShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const std::optional<Band> band, KnownBand(context, 1));
  std::optional<int64_t> rows = -1;
  std::optional<int64_t> columns = -1;
  if (context.num_inputs() > 1) {
    SHOAL_ASSIGN_OR_RETURN(rows, KnownIndex(context, 2, "num_rows"));
    SHOAL_ASSIGN_OR_RETURN(columns, KnownIndex(context, 3, "num_cols"));
    SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 4, "padding_value"));
  }
  if (!band || !rows || !columns) return OkStatus();
  const PartialShape diagonals = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, band->MatricesOf(diagonals, *rows, *columns));
  context.set_output(0, shape);
  return band->CheckFit(shape, diagonals);
}

Status MatrixDiagPartShape(ShapeContext& context) {
  if (context.num_inputs() > 1) {
    SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "padding_value"));
  }
  SHOAL_ASSIGN_OR_RETURN(const std::optional<Band> band, KnownBand(context, 1));
  if (!band) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, band->DiagonalsOf(context.input(0)));
  context.set_output(0, shape);
  return OkStatus();
}

// MatrixDiag or MatrixDiagPart. The padding, if there is one, is the last input.
template <bool kToMatrices>
Status MoveBand(KernelContext& context) {
  const int last = context.num_inputs() - 1;
  Tensor out = last > 0 ? Filled(context.input(last), context.output_shape())
                        : Tensor::Zeros(OutputType(context), context.output_shape());
  SHOAL_RETURN_IF_ERROR(CopyBand(context, 1, context.input(0), out, kToMatrices));
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

Status MatrixSetDiagShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const std::optional<Band> band, KnownBand(context, 2));
  PartialShape shape = context.input(0);
  if (band) {
    const PartialShape diagonals = context.input(1);
    SHOAL_RETURN_IF_ERROR(band->CheckFit(shape, diagonals));
    SHOAL_ASSIGN_OR_RETURN(PartialShape implied, band->MatricesOf(diagonals, -1, -1));
    implied.set_dim(implied.rank() - 2, kUnknownDim);
    implied.set_dim(implied.rank() - 1, kUnknownDim);
    shape = shape.Merge(implied).value_or(shape);
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status MatrixSetDiag(KernelContext& context) {
  Tensor out = context.TakeInput(0);
  if (!out.IsExclusive()) out = out.Copy();
  SHOAL_RETURN_IF_ERROR(CopyBand(context, 2, context.input(1), out, true));
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

int64_t DiagCost(const KernelContext& context) {
  const Tensor& diagonals = context.input(0);
  if (context.num_inputs() > 1 || diagonals.size() > (1 << 15)) return int64_t{1} << 30;
  return diagonals.size() * diagonals.size();
}

Status DiagShape(ShapeContext& context) {
  const PartialShape shape = context.input(0);
  context.set_output(0, shape.Concat(shape));
  return AxesFrom(shape, 1, "diagonal").status();
}

Status Diag(KernelContext& context) {
  const int64_t size = context.input(0).size();
  Tensor out = Tensor::Zeros(OutputType(context), {size, size});
  Band().Copy(context.input(0).Reshaped({size}), out, true);
  context.SetOutput(0, out.Reshaped(context.output_shape()));
  return OkStatus();
}

Status DiagPartShape(ShapeContext& context) {
  const PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  const int half = shape.rank() / 2;
  const std::optional<PartialShape> merged =
      shape.Slice(0, half).Merge(shape.Slice(half, shape.rank()));
  if (half == 0 || !merged) {
    return InvalidArgument("the shape of the input must be two equal halves, but is ", shape);
  }
  context.set_output(0, *merged);
  return OkStatus();
}

Status DiagPart(KernelContext& context) {
  const int64_t size = context.output_shape().num_elements();
  Tensor out(OutputType(context), {size});
  Band().Copy(context.input(0).Reshaped({size, size}), out, false);
  context.SetOutput(0, out.Reshaped(context.output_shape()));
  return OkStatus();
}

// Version 2 adds bands, and version 3 the choice of their alignment.
void DefineMatrixDiagonals(OpRegistry& ops, const std::string& version) {
  OpBuilder make = ops.Define("MatrixDiag" + version, "Matrices with the given diagonals.")
                       .In("diagonal", "T")
                       .Out("output", "T")
                       .Shape(MatrixDiagShape)
                       .Cost(DiagCost)
                       .Cpu(MoveBand<true>);
  OpBuilder read = ops.Define("MatrixDiagPart" + version, "Diagonals of each matrix.")
                       .In("input", "T")
                       .Out("diagonal", "T")
                       .Shape(MatrixDiagPartShape)
                       .Cpu(MoveBand<false>);
  OpBuilder set = ops.Define("MatrixSetDiag" + version, "The matrices, with other diagonals.")
                      .In("input", "T")
                      .In("diagonal", "T")
                      .Out("output", "T")
                      .Shape(MatrixSetDiagShape)
                      .Cpu(MatrixSetDiag);
  for (OpBuilder* op : {&make, &read, &set}) {
    op->TypeAttr("T", kPlainTypes);
    if (!version.empty()) op->In("k", DType::kInt32);
    if (version == "V3") op->Attr("align", "RIGHT_LEFT");
  }
  if (version.empty()) return;
  make.In("num_rows", DType::kInt32).In("num_cols", DType::kInt32).In("padding_value", "T");
  read.In("padding_value", "T");
}

}  // namespace

void DefineDiagonalOps(OpRegistry& ops) {
  for (const char* version : {"", "V2", "V3"}) DefineMatrixDiagonals(ops, version);
  ops.Define("Diag", "A tensor of twice the rank, with `diagonal` where both halves agree.")
      .In("diagonal", "T")
      .Out("output", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(DiagShape)
      .Cost(DiagCost)
      .Cpu(Diag);
  ops.Define("DiagPart", "The elements whose coordinates are two equal halves.")
      .In("input", "T")
      .Out("diagonal", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(DiagPartShape)
      .Cpu(DiagPart);
}

}  // namespace shoal
