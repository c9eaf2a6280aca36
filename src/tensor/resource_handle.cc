#include "tensor/resource_handle.h"

#include <array>
#include <utility>

#include "base/memory_limit.h"

namespace shoal {
namespace {

using Names = ResourceHandle::Names;
constexpr std::array<std::string Names::*, ResourceHandle::kNumNames> kFields = {
    &Names::device, &Names::container, &Names::kind, &Names::name};

struct ChargedNames : Names {
  MemoryCharge charge;
};

}  // namespace

ResourceHandle::ResourceHandle(Names names, std::shared_ptr<Resource> resolved)
    : resolved(std::move(resolved)) {
  size_t bytes = sizeof(ChargedNames);
  for (const auto field : kFields) bytes += (names.*field).size();
  MemoryCharge charge;
  charge.AddWithReserve(bytes, "a resource's handle").ThrowIfError();
  names_ = std::make_shared<const ChargedNames>(ChargedNames{std::move(names), std::move(charge)});
}

const ResourceHandle::Names& ResourceHandle::names() const {
  static const Names& none = *new Names;
  return names_ != nullptr ? *names_ : none;
}

void PutHandle(std::string& out, const ResourceHandle& handle) {
  for (const auto field : kFields) PutString(out, handle.names().*field);
}

ResourceHandle ReadHandle(ByteReader& in) {
  Names names;
  for (const auto field : kFields) names.*field = in.String();
  return ResourceHandle(std::move(names));
}

}  // namespace shoal
