#include "kernel/cancellation.h"

namespace shoal {

void Cancellation::Cancel(const Status& cause) {
  std::map<uint64_t, Callback> callbacks;
  if (auto state = state_.Lock(); state->cause.ok()) {
    state->cause = cause;
    callbacks.swap(state->callbacks);
  }
  for (const auto& [registration, callback] : callbacks) callback(cause);
}

uint64_t Cancellation::Register(Callback callback) {
  if (auto state = state_.Lock(); state->cause.ok()) {
    state->callbacks.emplace(state->next, std::move(callback));
    return state->next++;
  }
  callback(cause());
  return 0;
}

void Cancellation::Unregister(uint64_t registration) {
  // Named, so that the callback goes after the lock.
  const auto dropped = state_.Lock()->callbacks.extract(registration);
}

}  // namespace shoal
