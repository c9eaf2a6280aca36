#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>
#include <optional>

#include "gil.h"
#include "shoal/graph.h"
#include "shoal/variable.h"
#include "text_casters.h"

// Lets a binding take and return the builder's own types. A Graph, Operation, Output or Variable
// is always the same Python object, and a null one is None.
namespace shoal::python {

namespace nb = nanobind;

// The bases of the Python classes Graph, Operation and Tensor, and the state of a Variable.
struct GraphBase {
  GraphBase();
  GraphBase(const GraphBase&) = delete;
  ~GraphBase();

  Graph graph;
};
struct OperationBase {
  Operation op;
};
struct TensorBase {
  Output output;
};
struct VariableState {
  Variable variable;
};

// Raises TypeError or ValueError if `object` is no such thing.
template <typename T>
T FromPython(nb::handle object);

// `value` as the attr `name` of that kind. Raises TypeError or ValueError.
AttrValue AttrFromPython(std::string_view name, AttrKind kind, nb::handle value);
// The attrs of a node of `op`; those that are None are left out.
Attrs AttrsFromPython(std::string_view op, const nb::dict& attrs);

nb::object ToPython(const Graph& graph);
nb::object ToPython(const Operation& op);
nb::object ToPython(const Output& output);
nb::object ToPython(const Variable& variable);
nb::object ToPython(DType dtype);
nb::object ToPython(const PartialShape& shape);
nb::object ToPython(const Shape& shape);
nb::object ToPython(const Tensor& tensor);
nb::object ToPython(const AttrValue& value);

// A reference that any thread may copy and drop.
std::shared_ptr<PyObject> Share(nb::handle object);

inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Sets the Python error for the exception in flight.
void SetCurrentError() noexcept;

template <typename T>
class Caster {
 public:
  using Value = T;
  template <typename U>
  using Cast = nb::detail::movable_cast_t<U>;
  template <typename U>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle object, uint32_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept try {
    value_.emplace(CallingPython([&] { return FromPython<T>(object); }));
    return true;
  } catch (...) {
    return false;
  }
  static nb::handle from_cpp(const T& value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept try {
    return CallingPython([&] { return ToPython(value); }).release();
  } catch (...) {
    SetCurrentError();
    return {};
  }

  explicit operator T*() { return &*value_; }
  explicit operator T&() { return *value_; }
  explicit operator T&&() { return *std::move(value_); }

 private:
  std::optional<T> value_;
};

}  // namespace shoal::python

#define SHOAL_DEFINE_CASTER(Type, takes, gives)                                            \
  template <>                                                                              \
  shoal::Type shoal::python::FromPython<shoal::Type>(nb::handle object);                   \
  template <>                                                                              \
  struct nanobind::detail::type_caster<shoal::Type> : shoal::python::Caster<shoal::Type> { \
    static constexpr auto Name = io_name(takes, gives);                                    \
  }
#define SHOAL_DEFINE_CLASS_CASTER(Type, name) SHOAL_DEFINE_CASTER(Type, name, name)

SHOAL_DEFINE_CLASS_CASTER(Graph, "shoal._v1.framework.graph.Graph");
SHOAL_DEFINE_CLASS_CASTER(Operation, "shoal._v1.framework.tensor.Operation");
SHOAL_DEFINE_CLASS_CASTER(Output, "shoal._v1.framework.tensor.Tensor");
SHOAL_DEFINE_CLASS_CASTER(Variable, "shoal._v1.variables.variable.Variable");
SHOAL_DEFINE_CASTER(DType, "shoal._v1.framework.dtypes.DType", "shoal._v1.framework.dtypes.DType");
// These two take whatever TensorShape() takes.
SHOAL_DEFINE_CASTER(PartialShape, "object", "shoal._v1.framework.shapes.TensorShape");
SHOAL_DEFINE_CASTER(Shape, "object", "shoal._v1.framework.shapes.TensorShape");
SHOAL_DEFINE_CLASS_CASTER(Tensor, "numpy.typing.NDArray[typing.Any]");
// Takes a tensor or a variable; an array, which keeps its type; or a string, a number or a list of
// ints, which adapt. convert.operand() makes one of any other value.
SHOAL_DEFINE_CLASS_CASTER(Input, "object");

#undef SHOAL_DEFINE_CLASS_CASTER
#undef SHOAL_DEFINE_CASTER

// Takes a Python callable. It stands in for nanobind's own, which lacks CallingPython.
template <typename R, typename... Args>
struct nanobind::detail::type_caster<std::function<R(Args...)>> {
  NB_TYPE_CASTER(std::function<R(Args...)>,
                 const_name("collections.abc.Callable[[") + concat(make_caster<Args>::Name...) +
                     const_name("], ") + make_caster<R>::Name + const_name("]"))

  bool from_python(handle object, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyCallable_Check(object.ptr()) == 0) return false;
    value = [callable = shoal::python::Share(object)](Args... args) -> R {
      const gil_scoped_acquire gil;
      return shoal::python::CallingPython([&] { return cast<R>(handle(callable.get())(args...)); });
    };
    return true;
  }
};
