#include "extras/remote/holdings.h"

#include "tensor/storage.h"

namespace shoal::remote {
namespace {

// A node of the table, with its bucket.
constexpr size_t kBytesPerHandle = 192;

Status MakeLasting(std::vector<Tensor>& arrays, size_t count) try {
  if (arrays.size() != count)
    return InvalidArgument(arrays.size(), " arrays came for ", count, " handles");
  for (Tensor& array : arrays) {
    if (!IsPlain(array.dtype())) return InvalidArgument("a buffer cannot hold ", array.dtype());
    array = KeepInput(std::move(array));
  }
  return OkStatus();
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace

Holdings::~Holdings() {
  for (const auto& [handle, entry] : entries_) Count(entry, -1);
}

void Holdings::Count(const Entry& entry, int64_t sign) {
  auto usage = usage_->Lock();
  if (entry.compiled != nullptr) usage->executables += sign;
  if (!entry.array.has_value()) return;
  usage->arrays += sign;
  usage->bytes += sign * static_cast<int64_t>(entry.array.byte_size());
}

void Holdings::Put(Handle handle, Entry entry) {
  Release(handle);
  if (Status room = charge_.Add(kBytesPerHandle, "a buffer"); !room.ok()) {
    // The failure needs an entry too, until the client releases the handle.
    charge_.AddUnchecked(kBytesPerHandle);
    entry = {std::move(room)};
  }
  Count(entries_.emplace(handle, std::move(entry)).first->second, 1);
}

void Holdings::PutArrays(const std::vector<Handle>& handles, Result<std::vector<Tensor>> arrays) {
  const Status status = arrays.ok() ? MakeLasting(*arrays, handles.size()) : arrays.status();
  for (size_t i = 0; i < handles.size(); ++i)
    Put(handles[i], {status, status.ok() ? std::move((*arrays)[i]) : Tensor()});
}

void Holdings::PutCompiled(Handle handle, const Result<std::shared_ptr<const Compiled>>& compiled) {
  Put(handle, {.failure = compiled.status(), .compiled = compiled.ok() ? *compiled : nullptr});
}

void Holdings::Release(Handle handle) {
  if (const auto released = entries_.extract(handle)) {
    Count(released.mapped(), -1);
    charge_.Remove(kBytesPerHandle);
  }
}

Status Holdings::Check(std::span<const Handle> handles) const {
  for (const Handle handle : handles) {
    const auto found = entries_.find(handle);
    if (found == entries_.end()) return NotFound("the server has no handle ", handle);
    SHOAL_RETURN_IF_ERROR(found->second.failure);
  }
  return OkStatus();
}

Result<std::vector<Tensor>> Holdings::Arrays(std::span<const Handle> handles) const {
  SHOAL_RETURN_IF_ERROR(Check(handles));
  std::vector<Tensor> arrays;
  arrays.reserve(handles.size());
  for (const Handle handle : handles) {
    if (!arrays.emplace_back(entries_.at(handle).array).has_value())
      return InvalidArgument("handle ", handle, " is not an array");
  }
  return arrays;
}

Result<std::shared_ptr<const Compiled>> Holdings::FindCompiled(Handle handle) const {
  SHOAL_RETURN_IF_ERROR(Check({&handle, 1}));
  if (const auto& compiled = entries_.at(handle).compiled) return compiled;
  return InvalidArgument("handle ", handle, " is not an executable");
}

}  // namespace shoal::remote
