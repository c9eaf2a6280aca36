#pragma once

#include <memory>

#include "base/guarded.h"
#include "kernel/kernel.h"
#include "kernel/resource.h"

namespace shoal {

// The kernel of an op that outputs the handle of a resource, which it creates if need be. The
// handle is made once, and again whenever the resource has been dropped.
class HandleKernel : public Kernel {
 public:
  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(Tensor handle, Handle(context.node()));
    context.SetOutput(0, std::move(handle));
    return OkStatus();
  }

 protected:
  virtual Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const = 0;

  Result<Tensor> Handle(const KernelNode& node) {
    auto handle = handle_.Lock();
    if (!handle->has_value() || handle->data<ResourceHandle>()->resolved->dropped()) {
      SHOAL_ASSIGN_OR_RETURN(const std::shared_ptr<Resource> resource, Open(node));
      *handle = resource->MakeHandle();
    }
    return *handle;
  }

  // Where a resource other than a variable lives: with the session, unless it has a shared_name.
  static ResourceStore& StoreOf(const KernelNode& node) {
    return node.attrs["shared_name"].AsString().empty() ? *node.scope->session
                                                        : *node.scope->shared;
  }

 private:
  Guarded<Tensor> handle_;
};

}  // namespace shoal
