#include "gil.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>

#include "errors.h"

namespace shoal::python {
namespace {

bool SignalHandlerRaised() {
  if (gettid() != getpid()) return false;  // Handlers run on the main thread only.
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

}  // namespace

void RestForever() {
  while (true) pause();
}

void RunWithoutGil(FunctionRef<void()> work) {
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  CallingPython([&] { PyEval_RestoreThread(state); });
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
  if (!failure) return;
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    ThrowOpError(error.status());
  }
}

InterruptCheck PythonSignals() { return SignalHandlerRaised; }

}  // namespace shoal::python
