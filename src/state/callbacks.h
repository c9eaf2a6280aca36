#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"

// How a kernel calls a function of the program that this process runs, such as one in Python. A
// graph names the function by a token. Any client may send a graph, so tokens must be unguessable.
namespace shoal {

struct CallbackRequest {
  std::string token;
  std::vector<Tensor> arguments;
};

// It may throw. Calls overlap, on the threads of ScheduleCallback.
using CallbackHandler = std::function<Result<std::vector<Tensor>>(CallbackRequest)>;

// `handler` is kept for ever.
void SetCallbackHandler(CallbackHandler handler);
// Refuses further calls, and waits at most `timeout` for those that have begun.
void StopCallbacks(std::chrono::milliseconds timeout);

// Waits for the handler. Fails with kInvalidArgument if there is none.
Result<std::vector<Tensor>> InvokeCallback(CallbackRequest request);
// The failure for a token that this process does not know.
Status UnknownCallback();

}  // namespace shoal
