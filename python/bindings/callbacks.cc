#include "state/callbacks.h"

#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "arrays.h"
#include "casters.h"

namespace shoal::python {
namespace {

// `call(token, arguments)` gives an error's code and message, and the results; or None for a token
// that it does not know.
Result<std::vector<Tensor>> CallInPython(nb::handle call, CallbackRequest request) {
  const nb::gil_scoped_acquire gil;
  nb::list arguments;
  for (Tensor& tensor : request.arguments) arguments.append(ToArrayOrScalar(std::move(tensor)));
  const nb::bytes token(request.token.data(), request.token.size());
  // Nothing that needs the GIL may lie between this call and the place where its thread rests.
  const nb::object answer = nb::steal(CallingPython([&] {
    return PyObject_CallFunctionObjArgs(call.ptr(), token.ptr(), arguments.ptr(), nullptr);
  }));
  try {
    if (!answer.is_valid()) throw nb::python_error();
    if (answer.is_none()) return UnknownCallback();
    const auto [code, message, arrays] = nb::cast<std::tuple<int, nb::bytes, nb::list>>(answer);
    if (code != 0) return Status(static_cast<Code>(code), std::string(View(message)));
    std::vector<Tensor> results;
    for (const nb::handle array : arrays) results.push_back(CopyToTensor(array));
    return results;
  } catch (const nb::python_error& error) {
    return Status(Code::kInvalidArgument, nb::str(error.value()).c_str());
  }
}

}  // namespace

void BindCallbacks(nb::module_& module) {
  module.def("set_callback_handler", [](const nb::callable& call) {
    SetCallbackHandler([kept = nb::handle(call).inc_ref()](CallbackRequest request) {
      return CallingPython([&] { return CallInPython(kept, std::move(request)); });
    });
  });
  module.def("stop_callbacks", [](int64_t timeout_ms) {
    WithoutGil([&] { StopCallbacks(std::chrono::milliseconds(timeout_ms)); });
  });
}

}  // namespace shoal::python
