#include "errors.h"

#include "gil.h"
#include "shoal/graph.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;

nb::object MakeOpError(const Status& status) {
  return CallingPython([&] {
    return nb::module_::import_("shoal._v1.framework.errors")
        .attr("from_status")(static_cast<int>(status.code()), LenientText(status.message()),
                             LenientText(status.node()));
  });
}

void SetError(const Error& error) {
  PyObject* error_class = nullptr;
  if (dynamic_cast<const TypeError*>(&error) != nullptr) {
    error_class = PyExc_TypeError;
  } else if (error.code() == Code::kInvalidArgument) {
    error_class = PyExc_ValueError;
  } else if (error.code() == Code::kNotFound) {
    error_class = PyExc_LookupError;
  } else if (error.code() == Code::kFailedPrecondition) {
    error_class = PyExc_RuntimeError;
  } else {
    const nb::object op_error = MakeOpError(error.status());
    return PyErr_SetObject(op_error.type().ptr(), op_error.ptr());
  }
  PyErr_SetObject(error_class, LenientText(error.status().message()).ptr());
}

}  // namespace

void TranslateErrors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      SetError(error);
    }
  });
}

void ThrowOpError(const Status& status) {
  const nb::object error = MakeOpError(status);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

void Raise(PyObject* error_class, std::string_view message) {
  PyErr_SetObject(error_class, LenientText(message).ptr());
  throw nb::python_error();
}

nb::str LenientText(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

std::string Describe(nb::handle object) {
  constexpr size_t kLimit = 80;
  const std::string text = nb::repr(object).c_str();
  return text.size() <= kLimit ? text : text.substr(0, kLimit) + "...";
}

}  // namespace shoal::python
