// One step of an optimizer, applied atomically to a variable and its slots. Each rule comes for
// refs and for handles, and most for dense gradients and for gradients of some rows.

#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "ops/state/families.h"
#include "ops/state/spread_rows.h"
#include "simd/elementwise.h"
#include "simd/optimizer.h"
#include "state/variable.h"

namespace shoal {
namespace {

using simd::UpdateRule;
using Settings = simd::UpdateSettings;

// An input after the variables: a scalar setting or, if it has none, the gradient. In a sparse op
// the indices follow the gradient.
struct Argument {
  const char* name;
  double Settings::*setting = nullptr;
};

struct Flag {
  const char* attr = nullptr;
  bool Settings::*setting = nullptr;
};

struct Optimizer {
  const char* name;
  const char* doc;
  UpdateRule rule;
  std::vector<const char*> variables;
  std::vector<Argument> arguments;
  Flag flag;
};

std::vector<Optimizer> ListOptimizers() {
  const Argument grad = {"grad"};
  const Argument delta = {"delta"};
  const Argument alpha = {"alpha", &Settings::rate};
  const Argument lr = {"lr", &Settings::rate};
  const Argument momentum = {"momentum", &Settings::momentum};
  const Argument rho = {"rho", &Settings::decay};
  const Argument epsilon = {"epsilon", &Settings::epsilon};
  const Argument l1 = {"l1", &Settings::l1};
  const Argument l2 = {"l2", &Settings::l2};
  const Argument lr_power = {"lr_power", &Settings::rate_power};
  const Flag nesterov = {"use_nesterov", &Settings::use_nesterov};
  const Flag update_slots = {"update_slots", &Settings::update_slots};
  const Flag multiply = {"multiply_linear_by_lr", &Settings::multiply_linear_by_rate};
  using enum UpdateRule;
  // clang-format off
  return {
      {"GradientDescent", "Takes alpha * delta from a variable.", kGradientDescent,
       {"var"}, {alpha, delta}},
      {"ProximalGradientDescent", "A step of gradient descent, shrunk by L1 and L2 penalties.",
       kProximalGradientDescent, {"var"}, {alpha, l1, l2, delta}},
      {"Momentum", "A step of gradient descent with momentum.", kMomentum,
       {"var", "accum"}, {lr, grad, momentum}, nesterov},
      {"Adagrad", "A step of Adagrad.", kAdagrad,
       {"var", "accum"}, {lr, grad}, update_slots},
      {"AdagradV2", "A step of Adagrad, with `epsilon` added to the root.", kAdagrad,
       {"var", "accum"}, {lr, epsilon, grad}, update_slots},
      {"ProximalAdagrad", "A step of Adagrad, shrunk by L1 and L2 penalties.", kProximalAdagrad,
       {"var", "accum"}, {lr, l1, l2, grad}},
      {"Adadelta", "A step of Adadelta.", kAdadelta,
       {"var", "accum", "accum_update"}, {lr, rho, epsilon, grad}},
      {"RMSProp", "A step of RMSProp.", kRmsProp,
       {"var", "ms", "mom"}, {lr, rho, momentum, epsilon, grad}},
      {"CenteredRMSProp", "A step of RMSProp that divides by the deviation.", kCenteredRmsProp,
       {"var", "mg", "ms", "mom"}, {lr, rho, momentum, epsilon, grad}},
      {"Adam", "A step of Adam.", kAdam,
       {"var", "m", "v"},
       {{"beta1_power", &Settings::momentum_power}, {"beta2_power", &Settings::decay_power}, lr,
        {"beta1", &Settings::momentum}, {"beta2", &Settings::decay}, epsilon, grad}, nesterov},
      {"Ftrl", "A step of FTRL-Proximal.", kFtrl,
       {"var", "accum", "linear"}, {grad, lr, l1, l2, lr_power}, multiply},
      {"FtrlV2", "A step of FTRL-Proximal, with shrinkage.", kFtrl,
       {"var", "accum", "linear"},
       {grad, lr, l1, l2, {"l2_shrinkage", &Settings::l2_shrinkage}, lr_power}, multiply},
  };
  // clang-format on
}

// For the rules that divide by the rate, or by a sum with the penalties.
Status CheckSettings(const Settings& settings) {
  if (!(settings.rate > 0 || (settings.rate == 0 && settings.multiply_linear_by_rate))) {
    return InvalidArgument("lr must be positive, but is ", settings.rate);
  }
  if (!(settings.l1 >= 0 && settings.l2 >= 0 && settings.l2_shrinkage >= 0)) {
    return InvalidArgument("l1, l2 and l2_shrinkage must not be negative, but are ", settings.l1,
                           ", ", settings.l2, " and ", settings.l2_shrinkage);
  }
  if (settings.rate_power <= 0) return OkStatus();
  return InvalidArgument("lr_power must not be positive, but is ", settings.rate_power);
}

Status CheckSparseShapes(const Shape& variable, const Shape& gradient, const Shape& indices) {
  if (variable.rank() == 0 || indices.rank() != 1) {
    return InvalidArgument("indices must be a vector of rows of var, but their shapes are ",
                           indices, " and ", variable);
  }
  Shape wanted = variable;
  wanted.set_dim(0, indices.dim(0));
  if (gradient == wanted) return OkStatus();
  return InvalidArgument("grad must have shape ", wanted, ", a row of var for each index, not ",
                         gradient);
}

// What an update is given.
enum class GradientForm : uint8_t {
  kDense,
  // Some rows and their indices. Only those rows are updated.
  kRows,
  // The same, and the number of rows that an UnsortedSegmentSum would spread them into.
  kRowsOfDense,
};

class ApplyKernel final : public Kernel {
 public:
  ApplyKernel(const Optimizer& optimizer, GradientForm form, const KernelNode& node)
      : optimizer_(optimizer),
        form_(form),
        dtype_(node.attrs["T"].AsType()),
        to_double_(simd::FindCast(dtype_, DType::kFloat64)),
        num_variables_(static_cast<int>(optimizer.variables.size())) {
    if (optimizer.flag.attr != nullptr) {
      flags_.*optimizer.flag.setting = node.attrs[optimizer.flag.attr].AsBool();
    }
  }

  Status Compute(KernelContext& context) override {
    Settings settings = flags_;
    SHOAL_ASSIGN_OR_RETURN(const int gradient_input, ReadSettings(context, settings));
    const Tensor& gradient = context.input(gradient_input);
    if (form_ == GradientForm::kRows) {
      SHOAL_RETURN_IF_ERROR(
          ApplyToRows(context, settings, gradient, context.input(gradient_input + 1)));
    } else if (form_ == GradientForm::kDense) {
      SHOAL_RETURN_IF_ERROR(ApplyDense(context, settings, gradient));
    } else {
      SHOAL_ASSIGN_OR_RETURN(const SpreadRows rows,
                             SpreadRows::Of(gradient, context.input(gradient_input + 1),
                                            context.input(gradient_input + 2)));
      SHOAL_RETURN_IF_ERROR(ApplyToWhole(context, settings, rows.shape(),
                                         [&](const simd::Updater& update) { rows.Apply(update); }));
    }
    if (context.num_outputs() == 1) context.SetOutput(0, context.unread_variable(0));
    return OkStatus();
  }

 private:
  static Status CheckLikeVariable(const char* what, const Shape& shape, const Shape& variable) {
    if (shape == variable) return OkStatus();
    return InvalidArgument(what, " must have the shape of var, ", variable, ", not ", shape);
  }

  // Returns which input is the gradient.
  Result<int> ReadSettings(const KernelContext& context, Settings& settings) const {
    int input = num_variables_;
    int gradient_input = 0;
    for (const Argument& argument : optimizer_.arguments) {
      const Tensor& value = context.input(input);
      if (argument.setting == nullptr) {
        gradient_input = input;
        input += 1 + static_cast<int>(form_);
        continue;
      }
      if (value.rank() != 0) {
        return InvalidArgument(argument.name, " must be a scalar, but has shape ", value.shape());
      }
      to_double_(&(settings.*argument.setting), {{value.raw()}}, 1);
      ++input;
    }
    if (optimizer_.rule == UpdateRule::kFtrl || optimizer_.rule == UpdateRule::kProximalAdagrad) {
      SHOAL_RETURN_IF_ERROR(CheckSettings(settings));
    }
    return gradient_input;
  }

  Status ApplyDense(KernelContext& context, const Settings& settings,
                    const Tensor& gradient) const {
    return ApplyToWhole(context, settings, gradient.shape(), [&](const simd::Updater& update) {
      const auto size = static_cast<int64_t>(SizeOf(dtype_));
      ParallelFor(gradient.size(), simd::kGrainBytes / size, [&](int64_t begin, int64_t end) {
        update(begin, BytesOf(gradient) + begin * size, end - begin);
      });
    });
  }

  Status ApplyToWhole(KernelContext& context, const Settings& settings, const Shape& gradient,
                      FunctionRef<void(const simd::Updater&)> apply) const {
    VariableCell* cells[simd::kMaxUpdatedArrays];
    for (int i = 0; i < simd::kMaxUpdatedArrays; ++i) {
      SHOAL_ASSIGN_OR_RETURN(cells[i], i < num_variables_ ? context.InputVariable(i) : cells[0]);
    }
    VariableCell::UpdateLock lock({cells[0], cells[1], cells[2], cells[3]});
    SHOAL_RETURN_IF_ERROR(lock.Check(dtype_));
    const Shape& shape = lock.value().shape();
    for (int i = 1; i < num_variables_; ++i) {
      SHOAL_RETURN_IF_ERROR(
          CheckLikeVariable(optimizer_.variables[i], lock.value(i).shape(), shape));
    }
    SHOAL_RETURN_IF_ERROR(CheckLikeVariable("the gradient", gradient, shape));
    if (gradient.num_elements() == 0) return OkStatus();

    void* arrays[simd::kMaxUpdatedArrays];
    for (int i = 0; i < num_variables_; ++i) arrays[i] = lock.Mutable(i).mutable_raw();
    apply(simd::Updater(optimizer_.rule, dtype_, settings, arrays, num_variables_));
    return OkStatus();
  }

  Status ApplyToRows(KernelContext& context, const Settings& settings, const Tensor& gradient,
                     const Tensor& indices) const {
    Table* tables[simd::kMaxUpdatedArrays] = {};
    for (int i = 0; i < num_variables_; ++i) {
      SHOAL_ASSIGN_OR_RETURN(tables[i], context.InputTable(i));
    }
    IndexList keys;
    const auto choose = [&](std::span<const Shape> shapes) -> Result<Table::Keys> {
      for (int i = 1; i < num_variables_; ++i) {
        SHOAL_RETURN_IF_ERROR(CheckLikeVariable(optimizer_.variables[i], shapes[i], shapes[0]));
      }
      SHOAL_RETURN_IF_ERROR(CheckSparseShapes(shapes[0], gradient.shape(), indices.shape()));
      SHOAL_ASSIGN_OR_RETURN(keys, CheckedKeys(*tables[0], shapes[0], indices));
      return gradient.size() == 0 ? Table::Keys() : Table::Keys(keys);
    };
    const auto apply = [&](const Table::Rows& some) {
      void* arrays[simd::kMaxUpdatedArrays];
      for (int i = 0; i < num_variables_; ++i) arrays[i] = some.arrays[i]->mutable_raw();
      const simd::Updater update(optimizer_.rule, dtype_, settings, arrays, num_variables_);
      const int64_t width = gradient.size() / std::ssize(keys);
      const int64_t row_bytes = width * static_cast<int64_t>(SizeOf(dtype_));
      const int64_t stride = some.Stride(row_bytes);
      const int64_t step = stride / static_cast<int64_t>(SizeOf(dtype_));
      ForEachTargetRow(
          std::span(arrays, num_variables_), row_bytes, stride, some.rows, [&](int64_t i) {
            update(some.rows[i] * step, BytesOf(gradient) + some.PositionOf(i) * row_bytes, width);
          });
    };
    return tables[0]->UpdateRows(dtype_, std::span(tables).subspan(1, num_variables_ - 1), choose,
                                 apply);
  }

  const Optimizer& optimizer_;
  const GradientForm form_;
  const DType dtype_;
  const simd::Loop to_double_;
  const int num_variables_;
  Settings flags_;
};

// The last inputs are the rows, their indices and the number of rows in the table.
int64_t WholeTableCost(const KernelContext& context) {
  const int last = context.num_inputs() - 1;
  const int64_t width =
      context.input(last - 2).size() / std::max<int64_t>(context.input(last - 1).size(), 1);
  return BoundedProduct(context.input(last)) * std::clamp<int64_t>(width, 1, INT32_MAX);
}

Status ApplyShape(ShapeContext& context) {
  return context.num_outputs() == 1 ? SameAsInput(context) : OkStatus();
}

void DefineApply(OpRegistry& ops, const Optimizer& optimizer, bool by_handle, GradientForm form) {
  const bool is_sparse = form == GradientForm::kRows;
  const bool is_planners = form == GradientForm::kRowsOfDense;
  // TensorFlow has no op that applies Adam to some rows only.
  const bool is_own = is_sparse && optimizer.rule == UpdateRule::kAdam;
  OpBuilder op = ops.Define(
      StrCat(is_planners ? "_" : "", is_own ? "Shoal" : "", by_handle ? "Resource" : "",
             is_sparse ? "Sparse" : "", "Apply", optimizer.name, is_planners ? "FromRows" : ""),
      optimizer.doc);
  if (is_own) op.Origin(OpOrigin::kShoal);
  for (const char* name : optimizer.variables) op.In(name, by_handle ? DType::kResource : Ref("T"));
  for (const Argument& argument : optimizer.arguments) {
    if (form != GradientForm::kDense && argument.setting == nullptr) {
      op.In("grad", "T").In("indices", "Tindices");
    } else {
      op.In(argument.name, "T");
    }
  }
  by_handle ? op.Stateful() : op.Out("out", Ref("T"));
  op.TypeAttr("T", kFloatTypes);
  if (form != GradientForm::kDense) op.TypeAttr("Tindices", kIndexTypes);
  if (is_planners) {
    op.Origin(OpOrigin::kPlanner)
        .In("num_segments", "Tnumsegments")
        .TypeAttr("Tnumsegments", kIndexTypes)
        .Cost(WholeTableCost);
  }
  // Every update is atomic, so this changes nothing.
  op.Attr("use_locking", false);
  if (optimizer.flag.attr != nullptr)
    op.Attr(optimizer.flag.attr, Settings().*optimizer.flag.setting);
  op.Shape(ApplyShape)
      .KernelChecksShapes()
      .CpuFactory([&optimizer, form](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
        return std::make_unique<ApplyKernel>(optimizer, form, node);
      });
}

}  // namespace

void DefineOptimizerOps(OpRegistry& ops) {
  static const auto& optimizers = *new std::vector(ListOptimizers());
  for (const Optimizer& optimizer : optimizers) {
    for (const bool by_handle : {false, true}) {
      DefineApply(ops, optimizer, by_handle, GradientForm::kDense);
      if (optimizer.rule == UpdateRule::kAdam) {
        DefineApply(ops, optimizer, by_handle, GradientForm::kRowsOfDense);
      }
      // Its sparse form is a scatter.
      if (optimizer.rule == UpdateRule::kGradientDescent) continue;
      DefineApply(ops, optimizer, by_handle, GradientForm::kRows);
    }
  }
}

}  // namespace shoal
