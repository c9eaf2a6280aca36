#pragma once

#include <type_traits>
#include <utility>

namespace shoal {

// A callback parameter that neither owns nor copies its callable.
template <typename Signature>
class FunctionRef;

template <typename R, typename... Args>
class FunctionRef<R(Args...)> {
 public:
  template <typename F>
  requires std::is_invocable_r_v<R, const F&, Args...> FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* erased, Args... args) -> R {
          return (*static_cast<const F*>(erased))(std::forward<Args>(args)...);
        }) {}

  R operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  R (*invoke_)(const void*, Args...);
};

}  // namespace shoal
