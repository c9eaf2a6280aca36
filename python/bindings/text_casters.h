#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>

// Names and paths may be given as str or as bytes, and come back as str. These casters stand in for
// nanobind's own, which take only str.
namespace shoal::python {

// The bytes of `object`, which live as long as it does; nothing if it is not text.
inline std::optional<std::string_view> TextOf(nanobind::handle object) noexcept {
  PyObject* const text = object.ptr();
  if (PyBytes_Check(text)) return std::string_view(PyBytes_AsString(text), PyBytes_Size(text));
  if (!PyUnicode_Check(text)) return std::nullopt;
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(text, &size)) return std::string_view(data, size);
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace shoal::python

#define SHOAL_DEFINE_TEXT_CASTER(Text)                                                        \
  template <>                                                                                 \
  struct nanobind::detail::type_caster<Text> {                                                \
    NB_TYPE_CASTER(Text, io_name("str | bytes", "str"))                                       \
                                                                                              \
    bool from_python(handle object, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept { \
      const std::optional<std::string_view> text = shoal::python::TextOf(object);             \
      if (text) value = *text;                                                                \
      return text.has_value();                                                                \
    }                                                                                         \
    static handle from_cpp(std::string_view text, rv_policy /*policy*/,                       \
                           cleanup_list* /*cleanup*/) noexcept {                              \
      return PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));  \
    }                                                                                         \
  }
SHOAL_DEFINE_TEXT_CASTER(std::string);
SHOAL_DEFINE_TEXT_CASTER(std::string_view);
#undef SHOAL_DEFINE_TEXT_CASTER
