// Ops that call a Python function of this process.

#include <atomic>

#include "base/callback_pool.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "state/callbacks.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

// One run of a node. Python code cannot be interrupted, so a step that ends goes on without it.
class PendingCallback {
 public:
  explicit PendingCallback(KernelContext& context)
      : request_{.token = context.attrs()["token"].AsString()},
        dtypes_(context.attrs()["Tout"].AsTypes()) {
    for (int i = 0; i < context.num_inputs(); ++i) {
      request_.arguments.push_back(KeepInput(context.TakeInput(i)));
    }
  }

  static Status Start(KernelContext& context) {
    const auto call = std::make_shared<PendingCallback>(context);
    call->resumption_ = context.Suspend([call] { call->Finish(Cancelled("the step has ended")); });
    try {
      ScheduleCallback([call] {
        if (!call->is_finished_) call->Finish(call->Invoke());
      });
    } catch (const std::exception&) {
      call->Finish(CurrentExceptionStatus());
    }
    return OkStatus();
  }

 private:
  Result<std::vector<Tensor>> Invoke() {
    SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> results, InvokeCallback(std::move(request_)));
    if (results.size() != dtypes_.size()) {
      return InvalidArgument("its function returned ", results.size(), " values, but Tout has ",
                             dtypes_.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].dtype() == dtypes_[i]) continue;
      return InvalidArgument("value ", i, " that its function returned is ", results[i].dtype(),
                             ", but Tout has ", dtypes_[i]);
    }
    return results;
  }

  void Finish(Result<std::vector<Tensor>> results) {
    if (is_finished_.exchange(true)) return;
    std::exchange(resumption_, nullptr)->Finish(std::move(results));
  }

  CallbackRequest request_;
  const std::vector<DType> dtypes_;
  std::shared_ptr<Resumption> resumption_;
  std::atomic<bool> is_finished_ = false;
};

// Even PyFuncStateless is stateful here, as the planner must not call it to fold a constant.
OpBuilder CallsPython(OpBuilder op) {
  return op.In("input", TypeList("Tin"))
      .Out("output", TypeList("Tout"))
      .Attr("token", AttrKind::kString)
      .TypeListAttr("Tin", 0)
      .TypeListAttr("Tout", 0)
      .Stateful()
      .ConstantCost()
      .Cpu(PendingCallback::Start);
}

}  // namespace

void DefineCallbackOps(OpRegistry& ops) {
  CallsPython(ops.Define("PyFunc", "Calls the Python function `token` on NumPy values."));
  CallsPython(ops.Define("PyFuncStateless", "PyFunc, for a function that has no effects."));
  CallsPython(ops.Define("EagerPyFunc", "Calls the Python function `token` on eager tensors."))
      .Attr("is_async", false);
}

}  // namespace shoal
