#pragma once

#include <cxxabi.h>

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/function_ref.h"
#include "base/per_process.h"
#include "shoal/run_options.h"

namespace shoal::python {

[[noreturn]] void RestForever();

// Returns work(), which may run Python code or take the GIL. An exiting interpreter unwinds any
// other thread that asks for the GIL; unwinding on through the bindings would abort the process,
// so such a thread rests here instead.
template <typename Work>
decltype(auto) CallingPython(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    RestForever();
  }
}

void RunWithoutGil(FunctionRef<void()> work);

// Returns work(), run with the GIL released; `work` must not touch Python objects. An Error that
// it throws is raised as the class of tf.errors for its code.
template <typename Work>
auto WithoutGil(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    RunWithoutGil(work);
  } else {
    std::optional<decltype(work())> result;
    RunWithoutGil([&] { result.emplace(work()); });
    return *std::move(result);
  }
}

// For a wait inside WithoutGil: runs Python's signal handlers, and ends the wait if one raises.
// WithoutGil then raises that exception, such as KeyboardInterrupt.
InterruptCheck PythonSignals();

// Holds an engine object that talks to other tasks when it goes. A forked child shares its parent's
// connections but has none of its threads, so there the object is abandoned instead.
template <typename T>
class ForkSafe {
 public:
  explicit ForkSafe(T value) : value_(std::make_unique<T>(std::move(value))) {}
  ForkSafe(ForkSafe&& other) noexcept = default;
  ~ForkSafe() {
    if (!inherited()) return;
    [[maybe_unused]] const T* abandoned = value_.release();
  }

  bool inherited() const { return generation_ != ForkGeneration(); }
  T* operator->() const { return value_.get(); }
  T& operator*() const { return *value_; }

 private:
  std::unique_ptr<T> value_;
  uint32_t generation_ = ForkGeneration();
};

}  // namespace shoal::python
