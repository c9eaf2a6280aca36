#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <atomic>
#include <cstring>
#include <limits>

#include "base/str_cat.h"
#include "errors.h"
#include "tensor/resource_handle.h"
#include "tensor/string_arena.h"
#include "tensor/variant.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;

struct NumpyType {
  DType dtype;
  int number;
};

constexpr NumpyType kNumpyTypes[] = {
    {DType::kFloat32, NPY_FLOAT32}, {DType::kInt32, NPY_INT32},
    {DType::kInt64, NPY_INT64},     {DType::kFloat64, NPY_FLOAT64},
    {DType::kBool, NPY_BOOL},       {DType::kString, NPY_OBJECT},
    {DType::kInt8, NPY_INT8},       {DType::kInt16, NPY_INT16},
    {DType::kUInt8, NPY_UINT8},     {DType::kUInt16, NPY_UINT16},
    {DType::kUInt32, NPY_UINT32},   {DType::kUInt64, NPY_UINT64},
    {DType::kFloat16, NPY_FLOAT16}, {DType::kComplex64, NPY_COMPLEX64},
    {DType::kResource, NPY_OBJECT},
};

nb::object Checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Kept for ever. ml_dtypes is imported only if bfloat16 is used.
PyArray_Descr* Descriptor(DType dtype) {
  static std::array<PyArray_Descr*, std::numeric_limits<uint8_t>::max() + 1> descriptors = {};
  PyArray_Descr*& descriptor = descriptors[static_cast<size_t>(dtype)];
  if (descriptor != nullptr) return descriptor;
  for (const NumpyType& type : kNumpyTypes) {
    if (type.dtype == dtype) return descriptor = PyArray_DescrFromType(type.number);
  }
  const nb::object bfloat16 = nb::module_::import_("ml_dtypes").attr("bfloat16");
  if (PyArray_DescrConverter(bfloat16.ptr(), &descriptor) == 0) throw nb::python_error();
  return descriptor;
}

// For NumPy's functions that take over a reference.
PyArray_Descr* NewDescriptor(DType dtype) {
  PyArray_Descr* descriptor = Descriptor(dtype);
  Py_INCREF(descriptor);
  return descriptor;
}

DType ElementType(PyArrayObject* array) {
  if (PyArray_ISSTRING(array)) return DType::kString;
  for (const NumpyType& type : kNumpyTypes) {
    if (PyArray_EquivTypenums(PyArray_TYPE(array), type.number) != 0) return type.dtype;
  }
  if (PyArray_ISUSERDEF(array) && PyArray_TYPE(array) == Descriptor(DType::kBFloat16)->type_num) {
    return DType::kBFloat16;
  }
  Raise(PyExc_TypeError, StrCat("Shoal has no element type like ",
                                Describe(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))));
}

Shape ShapeOf(PyArrayObject* array) {
  static_assert(std::is_same_v<npy_intp, int64_t>);
  return Shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)));
}

[[noreturn]] void RaiseDoesNotFit(nb::handle value, DType dtype) {
  Raise(PyExc_TypeError, StrCat(Describe(value), " does not fit in ", dtype));
}

// NumPy 1 wraps a Python integer that is out of range, where NumPy 2 raises OverflowError. This
// converts and checks such integers for NumPy 1, and holds nothing for any other value.
nb::object IntegersUnderNumpy1(nb::handle value, DType dtype) {
  if (PyArray_RUNTIME_VERSION >= NPY_2_0_API_VERSION || !PyDataType_ISINTEGER(Descriptor(dtype)) ||
      !(PyLong_Check(value.ptr()) || PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()))) {
    return {};
  }
  const nb::object whole = Checked(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
  if (!PyArray_ISINTEGER(AsArray(whole))) return {};
  nb::object cast = Checked(PyArray_FromAny(whole.ptr(), NewDescriptor(dtype), 0, 0,
                                            NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST, nullptr));
  if (!cast.is(whole) && nb::bool_(whole.attr("__ne__")(cast).attr("any")())) {
    RaiseDoesNotFit(value, dtype);
  }
  return cast;
}

// `value` itself if it is an aligned, row-major array of `dtype`.
nb::object PackedArray(nb::handle value, DType dtype) {
  if (dtype == DType::kResource) Raise(PyExc_TypeError, "a resource handle cannot be made by hand");
  if (dtype == kVariantType) Raise(PyExc_TypeError, "a list or an optional cannot be made by hand");
  if (PyArray_CheckExact(value.ptr()) && PyArray_DESCR(AsArray(value)) == Descriptor(dtype) &&
      PyArray_ISCARRAY_RO(AsArray(value))) {
    return nb::borrow(value);
  }
  if (value.is_none()) Raise(PyExc_TypeError, "None is not a value");
  if (nb::object integers = IntegersUnderNumpy1(value, dtype)) return integers;
  PyObject* array = PyArray_FromAny(value.ptr(), NewDescriptor(dtype), 0, 0,
                                    NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST, nullptr);
  if (array == nullptr && PyErr_ExceptionMatches(PyExc_OverflowError) != 0) {
    PyErr_Clear();
    RaiseDoesNotFit(value, dtype);
  }
  return Checked(array);
}

// The view is good while `element` lives.
std::string_view StringElement(PyObject* element) {
  if (element != nullptr && PyBytes_Check(element)) {
    return {PyBytes_AS_STRING(element), static_cast<size_t>(PyBytes_GET_SIZE(element))};
  }
  if (element == nullptr || !PyUnicode_Check(element)) {
    Raise(PyExc_TypeError,
          StrCat(Describe(element == nullptr ? Py_None : element), " is neither bytes nor str"));
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(element, &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

Tensor CopyPacked(PyArrayObject* array, DType dtype) {
  // Python's objects lie anywhere, so each is asked for some time before it is read.
  constexpr int64_t kObjectsAhead = 32;
  Tensor tensor(dtype, ShapeOf(array));
  if (dtype == DType::kString) {
    const auto* elements = static_cast<PyObject* const*>(PyArray_DATA(array));
    StringWriter out(tensor);
    for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
      if (i + kObjectsAhead < count) __builtin_prefetch(elements[i + kObjectsAhead]);
      out.Set(i, StringElement(elements[i]));
    }
  } else if (tensor.size() > 0) {
    std::memcpy(tensor.mutable_raw(), PyArray_DATA(array), tensor.byte_size());
  }
  return tensor;
}

// The commonest scalars, without NumPy. Holds nothing for any other value.
Tensor FromPlainNumber(nb::handle value, DType dtype) {
  if (PyFloat_CheckExact(value.ptr()) && dtype == DType::kFloat32) {
    return Tensor::Scalar(static_cast<float>(PyFloat_AS_DOUBLE(value.ptr())));
  }
  if (!PyLong_CheckExact(value.ptr())) return {};
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) return {};
  if (dtype == DType::kInt64) return Tensor::Scalar(number);
  const auto narrow = static_cast<int32_t>(number);
  return dtype == DType::kInt32 && narrow == number ? Tensor::Scalar(narrow) : Tensor();
}

// A lock-free stack, so that neither fork nor exit can find it locked.
struct Loan {
  PyObject* array;
  Loan* next = nullptr;
};
constinit std::atomic<Loan*> returned_loans = nullptr;

void ReturnLoan(Loan* loan) {
  loan->next = returned_loans.load(std::memory_order_relaxed);
  while (!returned_loans.compare_exchange_weak(loan->next, loan, std::memory_order_release)) {
  }
}

nb::object NewArray(const Tensor& like, void* data) {
  return Checked(PyArray_NewFromDescr(&PyArray_Type, NewDescriptor(like.dtype()), like.rank(),
                                      like.shape().dims().data(), nullptr, data,
                                      data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
}

nb::object ToObjectArray(const Tensor& tensor) {
  if (tensor.dtype() == kVariantType) {
    throw Error(
        {Code::kUnimplemented, "a list or an optional has no value in Python; fetch its items"});
  }
  nb::object array = NewArray(tensor, nullptr);
  auto* elements = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  const auto append = [&](std::string_view text) {
    PyObject* bytes = PyBytes_FromStringAndSize(text.data(), std::ssize(text));
    if (bytes == nullptr) throw nb::python_error();
    Py_XDECREF(std::exchange(*elements++, bytes));
  };
  if (tensor.dtype() == DType::kString) {
    for (const TensorString& text : tensor.strings()) append(text);
  } else {
    for (const ResourceHandle& handle : tensor.values<ResourceHandle>()) {
      const auto& [device, container, kind, name] = handle.names();
      append(StrCat(kind, " ", container, "/", name, " on ", device));
    }
  }
  return array;
}

}  // namespace

void ImportNumpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool IsNumpy(nb::handle value) {
  return PyArray_Check(value.ptr()) || PyArray_IsScalar(value.ptr(), Generic);
}

Tensor CopyToTensor(nb::handle value, DType dtype) {
  if (Tensor number = FromPlainNumber(value, dtype); number.has_value()) return number;
  return CopyPacked(AsArray(PackedArray(value, dtype)), dtype);
}

Tensor CopyToTensor(nb::handle array) {
  return CopyToTensor(array, ElementType(AsArray(Checked(PyArray_FROM_O(array.ptr())))));
}

Tensor LendToTensor(nb::handle value, DType dtype) {
  if (Tensor number = FromPlainNumber(value, dtype); number.has_value()) return number;
  nb::object owner = PackedArray(value, dtype);
  PyArrayObject* array = AsArray(owner);
  if (!IsPlain(dtype) || PyArray_NBYTES(array) < kShareFromBytes) return CopyPacked(array, dtype);
  return Tensor::Borrow(dtype, ShapeOf(array), PyArray_DATA(array),
                        std::shared_ptr<Loan>(new Loan{owner.release().ptr()}, ReturnLoan));
}

void DropReturnedArrays() {
  if (returned_loans.load(std::memory_order_relaxed) == nullptr) return;
  Loan* loan = returned_loans.exchange(nullptr, std::memory_order_acquire);
  while (loan != nullptr) {
    const std::unique_ptr<Loan> done(std::exchange(loan, loan->next));
    Py_DECREF(done->array);
  }
}

nb::object ToArray(Tensor tensor) {
  if (!IsPlain(tensor.dtype())) return ToObjectArray(tensor);
  if (tensor.byte_size() < kShareFromBytes || !tensor.IsExclusive()) {
    nb::object array = NewArray(tensor, nullptr);
    if (tensor.size() > 0)
      std::memcpy(PyArray_DATA(AsArray(array)), tensor.raw(), tensor.byte_size());
    return array;
  }
  auto* kept = new Tensor(std::move(tensor));
  nb::capsule owner(kept, [](void* tensor) noexcept { delete static_cast<Tensor*>(tensor); });
  nb::object array = NewArray(*kept, kept->mutable_raw());
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object ToArrayOrScalar(Tensor tensor) {
  if (tensor.rank() > 0) return ToArray(std::move(tensor));
  if (IsPlain(tensor.dtype()) && tensor.dtype() != DType::kBFloat16) {
    return Checked(PyArray_Scalar(tensor.mutable_raw(), Descriptor(tensor.dtype()), nullptr));
  }
  return Checked(PyArray_Return(AsArray(ToArray(std::move(tensor)).release())));
}

}  // namespace shoal::python
