#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <string_view>

#include "base/exit_guard.h"

// oneDNN is loaded on first use: linking it would add 3.5 ms to the start of every process, most of
// which, parameter servers above all, never multiply matrices.
namespace shoal::simd {

// While it lives, this thread may call oneDNN, which then starts no threads of its own.
class OneDnnScope {
 public:
  OneDnnScope();
  OneDnnScope(const OneDnnScope&) = delete;
  OneDnnScope& operator=(const OneDnnScope&) = delete;
  ~OneDnnScope();

  // False if the library is missing, or the process has begun to exit. Call nothing then.
  bool is_open() const { return is_open_; }
  // Null if the library lacks it.
  static void* Find(const char* name);

 private:
  ExitGuard guard_;
  bool is_open_ = false;
  // The setting belongs to the thread, which may be the program's own, so it is put back.
  int threads_before_ = 1;
};

// Throws Error for anything but success. `what` is the work that failed.
void CheckOneDnn(dnnl_status_t status, std::string_view what);

// The library's function of that name, for use within an open OneDnnScope.
#define SHOAL_ONEDNN(name)                                                                      \
  ([] {                                                                                         \
    static const auto function = reinterpret_cast<decltype(&(name))>(OneDnnScope::Find(#name)); \
    return function;                                                                            \
  }())

}  // namespace shoal::simd
