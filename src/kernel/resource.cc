#include "kernel/resource.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "kernel/saveable.h"

namespace shoal {
namespace {

// About what an empty resource takes, with its entry in the store and a handle.
constexpr size_t kResourceOverheadBytes = 1024;

}  // namespace

Result<std::unique_ptr<Saveable>> Resource::Save() {
  return InvalidArgument("the ", key_.kind, " '", key_.name, "' cannot be saved");
}

Tensor Resource::MakeHandle() {
  return Tensor::Scalar(
      ResourceHandle({device_, key_.container, key_.kind, key_.name}, shared_from_this()));
}

std::shared_ptr<Resource> ResourceStore::FindOrCreate(const ResourceKey& key, Factory make) {
  auto resources = resources_.Lock();
  if (const auto found = resources->find(key); found != resources->end()) return found->second;
  MemoryCharge overhead;
  // The store and the resource each have a copy of the key.
  overhead.Add(kResourceOverheadBytes + 2 * (key.container.size() + key.name.size()), "a resource")
      .ThrowIfError();
  std::shared_ptr<Resource> resource = make();
  resource->overhead_ = std::move(overhead);
  resource->key_ = key;
  resource->device_ = device_;
  resource->store_ = this;
  resources->emplace(key, resource);
  return resource;
}

std::shared_ptr<Resource> ResourceStore::Find(const ResourceKey& key) const {
  const auto resources = resources_.Lock();
  const auto found = resources->find(key);
  return found == resources->end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Resource>> ResourceStore::List() const {
  std::vector<std::shared_ptr<Resource>> all;
  const auto resources = resources_.Lock();
  for (const auto& [key, resource] : *resources) all.push_back(resource);
  return all;
}

void ResourceStore::Erase(const ResourceKey& key) {
  std::shared_ptr<Resource> erased;
  {
    auto resources = resources_.Lock();
    const auto found = resources->find(key);
    if (found == resources->end()) return;
    erased = found->second;
    if (!erased->SurvivesClear()) {
      erased->dropped_.store(true, std::memory_order_release);
      resources->erase(found);
    }
  }
  erased->Clear();
}

void ResourceStore::ClearContainer(const std::string& container) {
  ClearIf([&](const ResourceKey& key) { return key.container == container; });
}

void ResourceStore::ClearAll() {
  ClearIf([](const ResourceKey&) { return true; });
}

void ResourceStore::ClearIf(FunctionRef<bool(const ResourceKey&)> matches) {
  std::vector<std::shared_ptr<Resource>> cleared;
  std::erase_if(*resources_.Lock(), [&](const auto& entry) {
    const auto& [key, resource] = entry;
    if (!matches(key)) return false;
    const bool stays = resource->SurvivesClear() && resource.use_count() > 1;
    resource->dropped_.store(!stays, std::memory_order_release);
    cleared.push_back(resource);
    return !stays;
  });
  for (const auto& resource : cleared) resource->Clear();
}

Status CheckContainerName(std::string_view container) {
  const auto may_start = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  const auto may_follow = [&](unsigned char c) {
    return may_start(c) || c == '_' || c == '-' || c == '/';
  };
  if (container.empty() ||
      (may_start(container[0]) && std::all_of(container.begin(), container.end(), may_follow))) {
    return OkStatus();
  }
  return InvalidArgument("container name '", container,
                         "' must start with a letter, a digit or '.', "
                         "and hold only those and '_', '-' and '/'");
}

}  // namespace shoal
