#include "shoal/remote.h"

#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "arrays.h"
#include "casters.h"

namespace shoal::python {
namespace {

using namespace shoal::remote;  // Its many functions are all bound here.

Value ValueFromPython(nb::handle object) {
  if (!nb::isinstance<nb::tuple>(object)) return CopyToTensor(object);
  if (Py_EnterRecursiveCall(" in a nested tuple") != 0) throw nb::python_error();
  const std::shared_ptr<void> leave(nullptr, [](void*) { Py_LeaveRecursiveCall(); });
  std::vector<Value> elements;
  for (const nb::handle element : object) elements.push_back(ValueFromPython(element));
  return Value::Tuple(std::move(elements));
}

// Takes the value apart first, so that each array can take over its tensor's elements.
nb::object ValueToPython(Value value) {
  if (!value.is_tuple()) {
    Tensor array = value.array();
    value = Value::Tuple({});
    return ToArray(std::move(array));
  }
  std::vector<Value> elements = value.elements();
  value = Value::Tuple({});
  nb::list converted;
  for (Value& element : elements) converted.append(ValueToPython(std::move(element)));
  return nb::tuple(converted);
}

void BindTypes(nb::module_& module) {
  nb::class_<Type>(module, "RemoteType")
      .def_static("array", [](DType dtype, const Axes& sizes) { return Type(dtype, Shape(sizes)); })
      .def_static("of_elements", &Type::Tuple)
      .def_prop_ro("is_tuple", &Type::is_tuple)
      .def_prop_ro("dtype", &Type::dtype)
      .def_prop_ro("sizes",
                   [](const Type& self) {
                     return Axes(self.shape().dims().begin(), self.shape().dims().end());
                   })
      .def_prop_ro("elements", [](const Type& self) { return self.elements(); })
      .def("__str__", [](const Type& self) { return ToString(self); });
  nb::class_<Computation>(module, "RemoteComputation")
      .def_prop_ro("name", &Computation::name)
      .def_prop_ro("parameter_types", &Computation::parameter_types)
      .def_prop_ro("result_type", [](const Computation& self) { return self.result_type(); })
      .def("__str__", [](const Computation& self) { return ToString(self); });
}

void BindOperations(nb::class_<Operand>& operand) {
  operand.def("neg", &Neg)
      .def("abs", &Abs)
      .def("sign", &Sign)
      .def("sqrt", &Sqrt)
      .def("rsqrt", &Rsqrt)
      .def("exp", &Exp)
      .def("expm1", &Expm1)
      .def("log", &Log)
      .def("log1p", &Log1p)
      .def("sin", &Sin)
      .def("cos", &Cos)
      .def("tanh", &Tanh)
      .def("sigmoid", &Sigmoid)
      .def("erf", &Erf)
      .def("floor", &Floor)
      .def("ceil", &Ceil)
      .def("round", &Round)
      .def("is_finite", &IsFinite)
      .def("not_", &Not)
      .def("add", &Add)
      .def("sub", &Sub)
      .def("mul", &Mul)
      .def("div", &Div)
      .def("rem", &Rem)
      .def("pow", &Pow)
      .def("maximum", &Maximum)
      .def("minimum", &Minimum)
      .def("equal", &Equal)
      .def("not_equal", &NotEqual)
      .def("less", &Less)
      .def("less_equal", &LessEqual)
      .def("greater", &Greater)
      .def("greater_equal", &GreaterEqual)
      .def("and_", &And)
      .def("or_", &Or)
      .def("xor", &Xor)
      .def("select", &Select)
      .def("clamp", &Clamp)
      .def("convert", &Convert)
      .def("broadcast",
           [](const Operand& x, const Axes& sizes) { return Broadcast(x, Shape(sizes)); })
      .def("reshape", [](const Operand& x, const Axes& sizes) { return Reshape(x, Shape(sizes)); })
      .def("transpose", &Transpose)
      .def("reverse", &Reverse)
      .def("slice", &Slice)
      .def("dynamic_slice", [](const Operand& x, const std::vector<Operand>& starts,
                               const Axes& sizes) { return DynamicSlice(x, starts, Shape(sizes)); })
      .def("dynamic_update_slice", &DynamicUpdateSlice)
      .def("dot", &Dot)
      .def("dot_general",
           [](const Operand& x, const Operand& y, const Axes& x_summed, const Axes& y_summed,
              const Axes& x_batch, const Axes& y_batch) {
             return DotGeneral(x, y, {x_summed, y_summed, x_batch, y_batch});
           })
      .def("reduce_sum", &ReduceSum, nb::arg("axes").none())
      .def("reduce_prod", &ReduceProd, nb::arg("axes").none())
      .def("reduce_max", &ReduceMax, nb::arg("axes").none())
      .def("reduce_min", &ReduceMin, nb::arg("axes").none())
      .def("reduce_all", &ReduceAll, nb::arg("axes").none())
      .def("reduce_any", &ReduceAny, nb::arg("axes").none())
      .def("reduce", &Reduce, nb::arg("initial"), nb::arg("combine"), nb::arg("axes").none())
      .def("get_element", &GetElement)
      .def("conditional", &Conditional)
      .def_static("concatenate", &Concatenate)
      .def_static("map", &Map)
      .def_static("while_loop", &While);
}

void BindBuilder(nb::module_& module) {
  nb::class_<Operand> operand(module, "RemoteOperand");
  nb::class_<Builder>(module, "RemoteBuilder")
      .def(nb::init<std::string>())
      .def("parameter", &Builder::Parameter, nb::arg("type"), nb::arg("position").none())
      .def(
          "constant",
          [](const Builder& self, nb::handle value) {
            return self.Constant(ValueFromPython(value));
          },
          nb::arg("value").none())
      .def("iota", &Builder::Iota)
      .def("make_tuple", &Builder::Tuple)
      .def("call", &Builder::Call)
      .def("build", &Builder::Build, nb::arg("result").none());
  operand.def_static("of_bool", [](bool value) { return Operand(value); })
      .def_static("of_signed", [](int64_t value) { return Operand(value); })
      .def_static("of_unsigned", [](uint64_t value) { return Operand(value); })
      .def_static("of_float", [](double value) { return Operand(value); })
      .def_prop_ro("type", [](const Operand& self) { return self.type(); })
      .def_prop_ro("builder", &Operand::builder);
  BindOperations(operand);
}

void BindClient(nb::module_& module) {
  using remote::Executable;
  nb::class_<Buffer>(module, "RemoteBuffer")
      .def_prop_ro("type", [](const Buffer& self) { return self.type(); })
      .def_prop_ro("is_deleted", &Buffer::is_deleted)
      .def("download",
           [](const Buffer& self) {
             return ValueToPython(WithoutGil([&] { return self.Download(); }));
           })
      .def("wait", [](const Buffer& self) { WithoutGil([&] { self.Wait(); }); })
      .def("destructure",
           [](const Buffer& self) { return WithoutGil([&] { return self.Destructure(); }); })
      .def("delete", &Buffer::Delete);
  nb::class_<Executable>(module, "RemoteExecutable")
      .def_prop_ro("parameter_types", [](const Executable& self) { return self.parameter_types(); })
      .def_prop_ro("result_type", [](const Executable& self) { return self.result_type(); })
      .def_prop_ro("is_deleted", &Executable::is_deleted)
      .def("execute",
           [](const Executable& self, const std::vector<Buffer>& arguments) {
             return WithoutGil([&] { return self.Execute(arguments); });
           })
      .def("wait", [](const Executable& self) { WithoutGil([&] { self.Wait(); }); })
      .def("delete", &Executable::Delete);
  nb::class_<Client>(module, "RemoteClient")
      .def("__init__",
           [](Client* self, const std::string& target, int64_t timeout_ms) {
             new (self) Client(WithoutGil([&] {
               return Client(target, {std::chrono::milliseconds(timeout_ms), PythonSignals()});
             }));
           })
      .def_prop_ro("task", &Client::task)
      .def_prop_ro("link", &Client::link)
      .def(
          "upload",
          [](const Client& self, nb::handle object) {
            const Value value = ValueFromPython(object);
            return WithoutGil([&] { return self.Upload(value); });
          },
          nb::arg("value").none())
      .def("make_tuple",
           [](const Client& self, const std::vector<Buffer>& elements) {
             return WithoutGil([&] { return self.MakeTuple(elements); });
           })
      .def("compile",
           [](const Client& self, const Computation& computation) {
             return WithoutGil([&] { return self.Compile(computation); });
           })
      .def("usage",
           [](const Client& self) {
             const Usage usage = WithoutGil([&] { return self.GetUsage(); });
             return std::tuple(usage.arrays, usage.bytes, usage.executables);
           })
      .def("close", [](const Client& self) { WithoutGil([&] { self.Close(); }); });
}

}  // namespace

void BindRemote(nb::module_& module) {
  BindTypes(module);
  BindBuilder(module);
  BindClient(module);
}

}  // namespace shoal::python
