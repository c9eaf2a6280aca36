#include "kernel/kernel.h"

#include "kernel/resource.h"

namespace shoal {

Result<ResourceKey> KernelNode::KeyFromAttrs(std::string_view kind) const {
  const std::string& container = attrs["container"].AsString();
  const std::string& shared_name = attrs["shared_name"].AsString();
  SHOAL_RETURN_IF_ERROR(CheckContainerName(container));
  return ResourceKey{container.empty() ? scope->default_container : container, std::string(kind),
                     shared_name.empty() ? name : shared_name};
}

Result<std::shared_ptr<const FunctionRunner>> KernelNode::CompileFunction(
    std::string_view attr) const {
  if (scope == nullptr || !scope->compile_function)
    return FailedPrecondition("a function can be called only in a session's step");
  return scope->compile_function(*attrs[attr].AsFunction(), scope);
}

Result<Resource*> KernelContext::ResolveHandle(int index) {
  Tensor& tensor = inputs_[index].tensor;
  if (tensor.dtype() != DType::kResource || tensor.size() == 0) {
    return InvalidArgument("input ", index, " must be a resource handle, not ", tensor.dtype(),
                           tensor.shape());
  }
  const TaskScope& scope = *node_.scope;
  const ResourceHandle& handle = *tensor.data<ResourceHandle>();
  if (Resource* resource = handle.resolved.get(); resource != nullptr && !resource->dropped()) {
    const ResourceStore* store = resource->store();
    if (store == scope.shared.get() || store == scope.session.get() || store == &step_resources()) {
      return resource;
    }
  }
  const auto& [device, container, kind, name] = handle.names();
  if (device != scope.device) {
    return InvalidArgument(kind, " '", name, "' is on ", device, ", not on this task");
  }
  const ResourceKey key{container, kind, name};
  for (const ResourceStore* store : {&step_resources(), scope.session.get(), scope.shared.get()}) {
    if (const std::shared_ptr<Resource> resource = store->Find(key)) {
      tensor = resource->MakeHandle();
      return resource.get();
    }
  }
  return NotFound(kind, " '", name, "' does not exist in container '", container, "'");
}

Status KernelContext::WrongResourceKind(const Resource& resource) {
  return InvalidArgument("it cannot use the ", resource.key().kind, " '", resource.key().name, "'");
}

}  // namespace shoal
