#include "state/callbacks.h"

#include <atomic>
#include <condition_variable>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/per_process.h"

namespace shoal {
namespace {

// A forked child keeps the handler, but none of the calls.
constinit std::atomic<const CallbackHandler*> callback_handler = nullptr;
constinit std::atomic<bool> callbacks_stopped = false;

struct RunningCallbacks {
  Guarded<int> count;
  std::condition_variable ended;
};

Result<std::vector<Tensor>> CallHandler(CallbackRequest request) try {
  if (callbacks_stopped) return Cancelled("the program is exiting");
  const CallbackHandler* handler = callback_handler;
  if (handler == nullptr) return UnknownCallback();
  return (*handler)(std::move(request));
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace

void SetCallbackHandler(CallbackHandler handler) {
  callback_handler = new CallbackHandler(std::move(handler));
}

void StopCallbacks(std::chrono::milliseconds timeout) {
  callbacks_stopped = true;
  auto& running = PerProcess<RunningCallbacks>();
  auto count = running.count.Lock();
  running.ended.wait_for(count.lock(), timeout, [&] { return *count == 0; });
}

Result<std::vector<Tensor>> InvokeCallback(CallbackRequest request) {
  auto& running = PerProcess<RunningCallbacks>();
  ++*running.count.Lock();
  Result<std::vector<Tensor>> results = CallHandler(std::move(request));
  --*running.count.Lock();
  running.ended.notify_all();
  return results;
}

Status UnknownCallback() {
  return InvalidArgument(
      "its Python function is not in this task's process. A function stays in the process that "
      "built the node, for as long as that has the graph; place the node on a task there");
}

}  // namespace shoal
