#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <utility>

#include "shoal/status.h"

// How failures reach Python. An Error that leaves a binding is a mistake in building a graph, and
// becomes TypeError, ValueError, LookupError or RuntimeError. The failure of a step, a server or a
// file goes through ThrowOpError, and becomes the class of tf.errors for its code.
namespace shoal::python {

void TranslateErrors();

[[noreturn]] void ThrowOpError(const Status& status);

template <typename T>
T ValueOrOpError(Result<T> result) {
  if (!result.ok()) ThrowOpError(result.status());
  return *std::move(result);
}

[[noreturn]] void Raise(PyObject* error_class, std::string_view message);

// `text` as a str, whatever its bytes: a message may quote a tensor's strings or a file's name.
nanobind::str LenientText(std::string_view text);
// The object's repr, shortened for a message.
std::string Describe(nanobind::handle object);

}  // namespace shoal::python
