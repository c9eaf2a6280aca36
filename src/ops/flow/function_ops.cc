// Ops whose kernels call a function. Calls, branches and loops are inlined instead.

#include <atomic>

#include "base/threads.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

int NumMapped(const Attrs& attrs) { return static_cast<int>(attrs["Targuments"].list_size()); }

PartialShape WithRows(int64_t rows, const PartialShape& row) {
  if (row.rank() < 0) return row;
  PartialShape shape = PartialShape::OfRank(row.rank() + 1);
  shape.set_dim(0, rows);
  for (int axis = 0; axis < row.rank(); ++axis) shape.set_dim(axis + 1, row.dim(axis));
  return shape;
}

Status MapShape(ShapeContext& context) {
  int64_t rows = -1;
  for (int i = 0; i < NumMapped(context.attrs()); ++i) {
    const PartialShape argument = context.input(i);
    if (argument.rank() == 0)
      return InvalidArgument("argument ", i, " is a scalar, and has no rows");
    if (argument.rank() < 0 || argument.dim(0) < 0) continue;
    if (rows >= 0 && rows != argument.dim(0))
      return InvalidArgument("its arguments have ", rows, " and ", argument.dim(0), " rows");
    rows = argument.dim(0);
  }
  const std::vector<PartialShape>& shapes = context.attrs()["output_shapes"].AsShapes();
  if (std::ssize(shapes) != context.num_outputs())
    return InvalidArgument("it has ", shapes.size(), " shapes for ", context.num_outputs(),
                           " outputs");
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, WithRows(rows, shapes[i]));
  return OkStatus();
}

// One run of MapDefun. It calls the function for one row after another, in the compute pool.
class RowMapping : public std::enable_shared_from_this<RowMapping> {
 public:
  RowMapping(std::shared_ptr<const FunctionRunner> function, KernelContext& context)
      : function_(std::move(function)),
        attrs_(context.attrs()),
        results_(static_cast<size_t>(context.num_outputs())) {
    for (int i = 0; i < context.num_inputs(); ++i)
      inputs_.push_back(KeepInput(context.TakeInput(i)));
  }

  void Start(KernelContext& context) {
    resumption_ = context.Suspend(
        [cancellation = cancellation_] { cancellation->Cancel(Cancelled("the step has ended")); });
    Schedule([self = shared_from_this()] { self->Continue(); });
  }

 private:
  int64_t num_rows() const { return inputs_[0].dim(0); }

  void Continue() {
    Result<std::vector<Tensor>> outputs = std::vector<Tensor>();
    try {
      while (status_.ok() && next_row_ < num_rows()) {
        if (!CallForNextRow()) return;
      }
      outputs = status_.ok() ? Stack() : status_;
    } catch (const std::exception&) {
      outputs = CurrentExceptionStatus();
    }
    inputs_.clear();
    resumption_->Finish(std::move(outputs));
  }

  // False if the call is still running. Whichever of the two ends last goes on with the next row.
  bool CallForNextRow() {
    std::vector<Tensor> arguments = inputs_;
    for (Tensor& mapped : std::span(arguments).first(NumMapped(attrs_))) {
      const Shape row(mapped.shape().dims().subspan(1));
      mapped = mapped.Rows(next_row_, next_row_ + 1).Reshaped(row);
    }
    is_half_over_ = false;
    function_->Call(std::move(arguments), cancellation_, Runner::kDedicated,
                    [self = shared_from_this()](Result<std::vector<Tensor>> results) {
                      self->status_ = results.ok() ? self->Keep(*results) : results.status();
                      if (self->is_half_over_.exchange(true))
                        Schedule([self] { self->Continue(); });
                    });
    return is_half_over_.exchange(true);
  }

  Status Keep(std::vector<Tensor>& results) {
    if (results.size() != results_.size())
      return InvalidArgument("its function gives ", results.size(), " results, not ",
                             results_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const DType dtype = attrs_["output_types"].AsTypes()[i];
      const PartialShape shape = next_row_ == 0 ? attrs_["output_shapes"].AsShapes()[i]
                                                : PartialShape(results_[i][0].shape());
      if (results[i].dtype() != dtype || !shape.CouldBe(results[i].shape())) {
        return InvalidArgument("result ", i, " for row ", next_row_, " is ", results[i].dtype(),
                               results[i].shape(), ", but must be ", dtype, shape);
      }
      results_[i].push_back(std::move(results[i]));
    }
    ++next_row_;
    return OkStatus();
  }

  Result<std::vector<Tensor>> Stack() const {
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < results_.size(); ++i) {
      const std::vector<Tensor>& rows = results_[i];
      const PartialShape row =
          rows.empty() ? attrs_["output_shapes"].AsShapes()[i] : PartialShape(rows[0].shape());
      if (!row.IsFullyKnown())
        return InvalidArgument("there are no rows, so the shape ", row, " of result ", i,
                               " is open");
      Tensor& output = outputs.emplace_back(attrs_["output_types"].AsTypes()[i],
                                            WithRows(num_rows(), row).ToShape());
      JoinPieces(
          num_rows(), [&](int64_t at) -> const Tensor& { return rows[at]; }, 1, output);
    }
    return outputs;
  }

  const std::shared_ptr<const FunctionRunner> function_;
  const Attrs attrs_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  std::shared_ptr<Resumption> resumption_;
  std::vector<Tensor> inputs_;
  // By output, and then by row.
  std::vector<std::vector<Tensor>> results_;
  int64_t next_row_ = 0;
  Status status_;
  std::atomic<bool> is_half_over_ = false;
};

class MapKernel final : public Kernel {
 public:
  explicit MapKernel(const KernelNode& node)
      : function_(node.CompileFunction("f").ValueOrThrow()) {}

  Status Compute(KernelContext& context) override {
    std::make_shared<RowMapping>(function_, context)->Start(context);
    return OkStatus();
  }

 private:
  const std::shared_ptr<const FunctionRunner> function_;
};

}  // namespace

void DefineFunctionOps(OpRegistry& ops) {
  ops.Define("MapDefun",
             "Calls `f` on each row of `arguments`, and on the whole `captured_inputs`.")
      .In("arguments", TypeList("Targuments"))
      .In("captured_inputs", TypeList("Tcaptured"))
      .Out("output", TypeList("output_types"))
      .TypeListAttr("Targuments")
      .Attr("Tcaptured", std::vector<DType>())
      .TypeListAttr("output_types")
      .Attr("output_shapes", AttrKind::kShapes)
      .FunctionAttr("f")
      .Attr("max_intra_op_parallelism", 1)
      .Shape(MapShape)
      .ConstantCost()
      .Cpu<MapKernel>();
}

}  // namespace shoal
