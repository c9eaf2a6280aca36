#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "base/guarded.h"
#include "base/memory_limit.h"
#include "shoal/status.h"
#include "shoal/tensor.h"
#include "tensor/resource_handle.h"

namespace shoal {

class ResourceStore;
class Saveable;

struct ResourceKey {
  auto operator<=>(const ResourceKey& other) const = default;

  std::string container;
  // Keeps apart resources of one name, such as a ref and a resource variable. A kind has one class.
  std::string kind;
  std::string name;
};

// State that outlives a node's run: a variable, a queue, an accumulator, a TensorArray.
//
// Its tensors count against the memory limit by themselves, and so does a fixed amount for the
// object. Any other memory that grows needs a MemoryCharge.
class Resource : public std::enable_shared_from_this<Resource> {
 public:
  // Named values, such as a queue's size. One that is left empty does not apply.
  using Fact = std::variant<std::monostate, bool, int64_t, std::string>;
  using Facts = std::vector<std::pair<std::string, Fact>>;

  virtual ~Resource() = default;

  const ResourceKey& key() const { return key_; }
  const ResourceStore* store() const { return store_; }
  // True once it has left its store. A kernel that caches the resource must then look it up again.
  bool dropped() const { return dropped_.load(std::memory_order_acquire); }
  // A scalar kResource tensor that names it.
  Tensor MakeHandle();

  // What `shoal status` shows of it, beside its key. These two may be called from any thread.
  virtual Facts Describe() const { return {}; }
  // The size of its contents.
  virtual size_t bytes() const { return 0; }
  // Starts to read it for a checkpoint, when SaveV2 is given its handle. The result may count on
  // this resource to outlive it. Fails with kInvalidArgument for a kind that cannot be saved.
  virtual Result<std::unique_ptr<Saveable>> Save();

 protected:
  // Its container is being cleared: free the contents and fail whoever waits. No lock is held.
  virtual void Clear() {}
  // Whether, while kernels hold it, it stays in its store after Clear(), as good as new.
  virtual bool SurvivesClear() const { return false; }

 private:
  friend class ResourceStore;
  ResourceKey key_;
  std::string device_;
  const ResourceStore* store_ = nullptr;
  std::atomic<bool> dropped_ = false;
  MemoryCharge overhead_;
};

// Resources by container, kind and name. Destroying the store clears them all. Thread-safe.
class ResourceStore {
 public:
  using Factory = FunctionRef<std::shared_ptr<Resource>()>;

  explicit ResourceStore(std::string device) : device_(std::move(device)) {}
  ~ResourceStore() { ClearAll(); }

  // `make` runs under the store's lock, and only if there is no such resource yet. Throws
  // Error(kResourceExhausted) if the memory limit has no room for another.
  std::shared_ptr<Resource> FindOrCreate(const ResourceKey& key, Factory make);
  // Null if absent.
  std::shared_ptr<Resource> Find(const ResourceKey& key) const;
  std::vector<std::shared_ptr<Resource>> List() const;
  void Erase(const ResourceKey& key);
  void ClearContainer(const std::string& container);
  void ClearAll();

 private:
  void ClearIf(FunctionRef<bool(const ResourceKey&)> matches);

  std::string device_;
  Guarded<std::map<ResourceKey, std::shared_ptr<Resource>>> resources_;
};

// Fails with kInvalidArgument unless the name is empty or fit for a container.
Status CheckContainerName(std::string_view container);

}  // namespace shoal
