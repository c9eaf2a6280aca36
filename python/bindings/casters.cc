#include "casters.h"

#include <unordered_map>

#include "arrays.h"
#include "base/errors.h"
#include "builder/flow/function_region.h"
#include "errors.h"
#include "ops/builtin_ops.h"

namespace shoal::python {
namespace {

// Guarded by the GIL. Never destroyed, as graphs may outlive static objects.
std::unordered_map<const detail::GraphState*, GraphBase*>& LiveGraphs() {
  static auto* graphs = new std::unordered_map<const detail::GraphState*, GraphBase*>;
  return *graphs;
}

// A name of the Python package, looked up on first use and kept for ever.
class PythonName {
 public:
  constexpr PythonName(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() {
    if (object_ == nullptr) {
      object_ = nb::object(nb::module_::import_(module_).attr(name_)).release().ptr();
    }
    return object_;
  }

 private:
  const char* module_;
  const char* name_;
  PyObject* object_ = nullptr;
};

constinit PythonName as_dtype("shoal._v1.framework.dtypes", "as_dtype");
constinit PythonName as_shape("shoal._v1.framework.shapes", "as_shape");

[[noreturn]] void RaiseNotA(std::string_view what, nb::handle object) {
  Raise(PyExc_TypeError, StrCat("expected ", what, ", not ", Describe(object)));
}

template <typename Base>
const Base& Unwrap(nb::handle object, std::string_view what) {
  if (!nb::isinstance<Base>(object) || !nb::inst_ready(object)) RaiseNotA(what, object);
  return *nb::inst_ptr<Base>(object);
}

int64_t IntFromPython(nb::handle object) {
  if (PyIndex_Check(object.ptr()) == 0) RaiseNotA("an int", object);
  const int64_t number = PyNumber_AsSsize_t(object.ptr(), PyExc_ValueError);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return number;
}

float FloatFromPython(nb::handle object) {
  if (PyNumber_Check(object.ptr()) == 0) RaiseNotA("a float", object);
  return static_cast<float>(static_cast<double>(nb::float_(object)));
}

bool BoolFromPython(nb::handle object) {
  if (!PyBool_Check(object.ptr()) && !IsNumpy(object)) RaiseNotA("a bool", object);
  return static_cast<bool>(nb::bool_(object));
}

std::string StringFromPython(nb::handle object) {
  std::string text;
  if (!nb::try_cast(object, text)) RaiseNotA("a string", object);
  return text;
}

template <typename T>
std::vector<T> ListFromPython(nb::handle list, T (*convert)(nb::handle)) {
  if (nb::isinstance<nb::str>(list) || nb::isinstance<nb::bytes>(list) ||
      PySequence_Check(list.ptr()) == 0) {
    RaiseNotA("a list", list);
  }
  std::vector<T> values;
  for (const nb::handle element : list) values.push_back(convert(element));
  return values;
}

AttrValue ConvertAttr(AttrKind kind, nb::handle value) {
  switch (kind) {
    case AttrKind::kInt:
      return IntFromPython(value);
    case AttrKind::kFloat:
      return FloatFromPython(value);
    case AttrKind::kBool:
      return BoolFromPython(value);
    case AttrKind::kType:
      return FromPython<DType>(value);
    case AttrKind::kString:
      return StringFromPython(value);
    case AttrKind::kShape:
      return FromPython<PartialShape>(value);
    case AttrKind::kTensor:
      return FromPython<Tensor>(value);
    case AttrKind::kFunction:
      return Unwrap<builder::TracedFunction>(value, "a traced function").function;
    case AttrKind::kInts:
      return ListFromPython(value, IntFromPython);
    case AttrKind::kFloats:
      return ListFromPython(value, FloatFromPython);
    case AttrKind::kBools:
      return ListFromPython(value, BoolFromPython);
    case AttrKind::kTypes:
      return ListFromPython(value, FromPython<DType>);
    case AttrKind::kStrings:
      return ListFromPython(value, StringFromPython);
    case AttrKind::kShapes:
      return ListFromPython(value, FromPython<PartialShape>);
    default:
      return ListFromPython(value, FromPython<Tensor>);
  }
}

nb::object Bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

}  // namespace

GraphBase::GraphBase() { LiveGraphs()[&graph.state()] = this; }
GraphBase::~GraphBase() { LiveGraphs().erase(&graph.state()); }

template <>
Graph FromPython<Graph>(nb::handle object) {
  return Unwrap<GraphBase>(object, "a Graph").graph;
}

template <>
Operation FromPython<Operation>(nb::handle object) {
  return object.is_none() ? Operation() : Unwrap<OperationBase>(object, "an Operation").op;
}

template <>
Output FromPython<Output>(nb::handle object) {
  return object.is_none() ? Output() : Unwrap<TensorBase>(object, "a Tensor").output;
}

template <>
Variable FromPython<Variable>(nb::handle object) {
  if (object.is_none()) return {};
  return Unwrap<VariableState>(nb::getattr(object, "_state", object), "a Variable").variable;
}

template <>
DType FromPython<DType>(nb::handle object) {
  if (object.is_none()) return DType::kInvalid;
  return static_cast<DType>(nb::cast<int>(as_dtype.get()(object).attr("_base_number")));
}

template <>
PartialShape FromPython<PartialShape>(nb::handle object) {
  const nb::object sizes = as_shape.get()(object).attr("_sizes");
  if (sizes.is_none()) return PartialShape::Unknown();
  std::vector<int64_t> dims;
  for (const nb::handle size : sizes) {
    dims.push_back(size.is_none() ? kUnknownDim : IntFromPython(size));
  }
  return PartialShape(dims);
}

template <>
Shape FromPython<Shape>(nb::handle object) {
  return FromPython<PartialShape>(object).ToShape();
}

template <>
Tensor FromPython<Tensor>(nb::handle object) {
  if (!IsNumpy(object)) RaiseNotA("a NumPy array", object);
  return CopyToTensor(object);
}

template <>
Input FromPython<Input>(nb::handle object) {
  if (nb::isinstance<TensorBase>(object)) return FromPython<Output>(object);
  if (IsNumpy(object)) return CopyToTensor(object);
  if (PyBool_Check(object.ptr())) return BoolFromPython(object);
  if (PyLong_Check(object.ptr())) return IntFromPython(object);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr())) return StringFromPython(object);
  if (nb::hasattr(object, "_to_tensor")) {
    return FromPython<Output>(object.attr("_to_tensor")(nb::none(), nb::none(), false));
  }
  return ListFromPython(object, IntFromPython);
}

AttrValue AttrFromPython(std::string_view name, AttrKind kind, nb::handle value) try {
  return CallingPython([&] { return ConvertAttr(kind, value); });
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
  Raise(error.matches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError,
        StrCat("argument '", name, "': ", nb::str(error.value()).c_str()));
}

Attrs AttrsFromPython(std::string_view op, const nb::dict& attrs) {
  Attrs converted;
  const OpSchema* schema = attrs.size() == 0 ? nullptr : BuiltinOps().FindSchema(op);
  if (schema == nullptr) return converted;  // The builder reports an unknown op.
  for (const auto [key, value] : attrs) {
    const auto name = nb::cast<std::string_view>(key);
    const AttrSchema* attr = schema->FindAttr(name);
    if (attr == nullptr) Raise(PyExc_TypeError, StrCat(op, " has no argument '", name, "'"));
    if (!value.is_none()) converted.Set(name, AttrFromPython(name, attr->kind, value));
  }
  return converted;
}

nb::object ToPython(const Graph& graph) {
  const auto found = LiveGraphs().find(&graph.state());
  if (found == LiveGraphs().end()) Raise(PyExc_RuntimeError, "this graph is no longer in use");
  return nb::find(found->second);
}

nb::object ToPython(const Operation& op) {
  return op ? ToPython(op.graph()).attr("_operation")(op.id()) : nb::none();
}

nb::object ToPython(const Output& output) {
  if (!output) return nb::none();
  return ToPython(output.graph()).attr("_tensor")(output.op().id(), output.index());
}

nb::object ToPython(const Variable& variable) {
  static constinit PythonName wrap("shoal._v1.variables.variable", "wrap");
  return variable ? wrap.get()(VariableState{variable}) : nb::none();
}

nb::object ToPython(DType dtype) {
  return dtype == DType::kInvalid ? nb::none() : as_dtype.get()(static_cast<int>(dtype));
}

nb::object ToPython(const PartialShape& shape) {
  if (!shape.has_rank()) return as_shape.get()(nb::none());
  nb::list sizes;
  for (const int64_t size : shape.dims()) {
    sizes.append(size == kUnknownDim ? nb::none() : nb::cast(size));
  }
  return as_shape.get()(sizes);
}

nb::object ToPython(const Shape& shape) { return ToPython(PartialShape(shape)); }

nb::object ToPython(const Tensor& tensor) { return ToArray(tensor); }

nb::object ToPython(const AttrValue& value) {
  switch (value.kind()) {
    case AttrKind::kInt:
      return nb::cast(value.AsInt());
    case AttrKind::kFloat:
      return nb::cast(value.AsFloat());
    case AttrKind::kBool:
      return nb::cast(value.AsBool());
    case AttrKind::kType:
      return ToPython(value.AsType());
    case AttrKind::kString:
      return Bytes(value.AsString());
    case AttrKind::kShape:
      return ToPython(value.AsShape());
    case AttrKind::kTensor:
      return ToPython(value.AsTensor());
    case AttrKind::kFunction:
      return nb::module_::import_("shoal._wire.graph_pb2")
          .attr("NameAttrList")(nb::arg("name") = value.AsFunction()->name);
    case AttrKind::kInts:
      return nb::cast(value.AsInts());
    case AttrKind::kFloats:
      return nb::cast(value.AsFloats());
    case AttrKind::kBools:
      return nb::cast(value.AsBools());
    case AttrKind::kTypes:
      return nb::cast(value.AsTypes());
    case AttrKind::kShapes:
      return nb::cast(value.AsShapes());
    case AttrKind::kTensors:
      return nb::cast(value.AsTensors());
    default:
      nb::list strings;
      for (const std::string& text : value.AsStrings()) strings.append(Bytes(text));
      return strings;
  }
}

std::shared_ptr<PyObject> Share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* shared) {
            if (const nb::gil_scoped_acquire gil; gil.is_valid()) Py_DECREF(shared);
          }};
}

void SetCurrentError() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, CurrentExceptionStatus().message().c_str());
  }
}

}  // namespace shoal::python
