#include "gil.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>

#include "errors.h"

namespace shoal::python {
namespace {

// An exiting interpreter unwinds any other thread that asks for the GIL. Unwinding on through the
// bindings would drop Python objects without it and abort, so the thread rests here instead.
void TakeGilOrRest(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) pause();
  }
}

bool SignalHandlerRaised() {
  if (gettid() != getpid()) return false;  // Handlers run on the main thread only.
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

}  // namespace

void RunWithoutGil(FunctionRef<void()> work) {
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  TakeGilOrRest(state);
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
