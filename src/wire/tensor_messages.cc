#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <complex>
#include <cstring>
#include <vector>

#include "base/errors.h"
#include "tensor/resource_handle.h"
#include "tensor/string_arena.h"
#include "wire/messages.h"
#include "wire/variant_messages.h"

namespace shoal {
namespace {

void HandleToMessage(const ResourceHandle& handle, wire::ResourceHandleProto& message) {
  const ResourceHandle::Names& names = handle.names();
  message.set_device(names.device);
  message.set_container(names.container);
  message.set_name(names.name);
  message.set_maybe_type_name(names.kind);
}

ResourceHandle HandleFromMessage(const wire::ResourceHandleProto& message) {
  return ResourceHandle(
      {message.device(), message.container(), message.maybe_type_name(), message.name()});
}

// TensorFlow writes a lone element to its type's list, and programs look for it there.
void WriteLoneElement(const Tensor& tensor, wire::TensorProto& message) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return message.add_bool_val(*tensor.data<bool>());
    case DType::kInt8:
      return message.add_int_val(*tensor.data<int8_t>());
    case DType::kInt16:
      return message.add_int_val(*tensor.data<int16_t>());
    case DType::kInt32:
      return message.add_int_val(*tensor.data<int32_t>());
    case DType::kInt64:
      return message.add_int64_val(*tensor.data<int64_t>());
    case DType::kUInt8:
      return message.add_int_val(*tensor.data<uint8_t>());
    case DType::kUInt16:
      return message.add_int_val(*tensor.data<uint16_t>());
    case DType::kUInt32:
      return message.add_uint32_val(*tensor.data<uint32_t>());
    case DType::kUInt64:
      return message.add_uint64_val(*tensor.data<uint64_t>());
    case DType::kFloat16:
    case DType::kBFloat16:
      return message.add_half_val(*tensor.data<uint16_t>());
    case DType::kFloat32:
      return message.add_float_val(*tensor.data<float>());
    case DType::kFloat64:
      return message.add_double_val(*tensor.data<double>());
    default:
      message.add_scomplex_val(tensor.data<float>()[0]);
      message.add_scomplex_val(tensor.data<float>()[1]);
  }
}

Status TooManyValues(int64_t count, const Tensor& tensor) {
  return InvalidArgument("a tensor of shape ", tensor.shape(), " lists ", count, " values");
}

// Fills `tensor` from the `count` values that `value_at` gives, repeating the last.
template <typename T, typename ValueAt>
Status Spread(int64_t count, const ValueAt& value_at, Tensor& tensor) {
  if (count > tensor.size()) return TooManyValues(count, tensor);
  T* out = tensor.mutable_data<T>();
  for (int i = 0; i < count; ++i) out[i] = static_cast<T>(value_at(i));
  std::fill(out + count, out + tensor.size(), count == 0 ? T() : T(out[count - 1]));
  return OkStatus();
}

template <typename T, typename List>
Status Spread(const List& list, Tensor& tensor) {
  return Spread<T>(
      list.size(), [&](int i) { return list[i]; }, tensor);
}

Status SpreadStrings(const wire::TensorProto& message, Tensor& tensor) {
  const int count = message.string_val_size();
  if (count > tensor.size()) return TooManyValues(count, tensor);
  StringWriter out(tensor);
  for (int64_t i = 0; i < tensor.size() && count > 0; ++i) {
    out.Set(i, message.string_val(static_cast<int>(std::min<int64_t>(i, count - 1))));
  }
  return OkStatus();
}

Status ReadVariants(const wire::TensorProto& message, Tensor& tensor) {
  std::vector<Variant> values;
  for (const wire::VariantTensorDataProto& element : message.variant_val()) {
    SHOAL_ASSIGN_OR_RETURN(values.emplace_back(), FromMessage(element));
  }
  return Spread<Variant>(
      std::ssize(values), [&](int i) { return std::move(values[i]); }, tensor);
}

Status ReadLists(const wire::TensorProto& message, Tensor& tensor) {
  if (tensor.dtype() == kVariantType) return ReadVariants(message, tensor);
  switch (tensor.dtype()) {
    case DType::kBool:
      return Spread<bool>(message.bool_val(), tensor);
    case DType::kInt8:
    case DType::kUInt8:
      return Spread<uint8_t>(message.int_val(), tensor);
    case DType::kInt16:
    case DType::kUInt16:
      return Spread<uint16_t>(message.int_val(), tensor);
    case DType::kInt32:
      return Spread<int32_t>(message.int_val(), tensor);
    case DType::kInt64:
      return Spread<int64_t>(message.int64_val(), tensor);
    case DType::kUInt32:
      return Spread<uint32_t>(message.uint32_val(), tensor);
    case DType::kUInt64:
      return Spread<uint64_t>(message.uint64_val(), tensor);
    case DType::kFloat16:
    case DType::kBFloat16:
      return Spread<uint16_t>(message.half_val(), tensor);
    case DType::kFloat32:
      return Spread<float>(message.float_val(), tensor);
    case DType::kFloat64:
      return Spread<double>(message.double_val(), tensor);
    case DType::kString:
      return SpreadStrings(message, tensor);
    case DType::kResource:
      return Spread<ResourceHandle>(
          message.resource_handle_val_size(),
          [&](int i) { return HandleFromMessage(message.resource_handle_val(i)); }, tensor);
    default:
      const auto& parts = message.scomplex_val();
      if (parts.size() % 2 != 0) return InvalidArgument("a complex value lacks its imaginary part");
      return Spread<std::complex<float>>(
          parts.size() / 2, [&](int i) { return std::complex(parts[2 * i], parts[2 * i + 1]); },
          tensor);
  }
}

// Reads `count` varint lengths, and then that many strings.
Result<std::vector<std::string_view>> SplitContent(std::string_view content, int64_t count) {
  const auto malformed = [&] {
    return InvalidArgument("a tensor's ", content.size(), " bytes do not hold ", count, " strings");
  };
  if (count > content.size()) return malformed();
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(content.data()),
                                                static_cast<int>(content.size()));
  std::vector<uint64_t> lengths(count);
  for (uint64_t& length : lengths) {
    if (!stream.ReadVarint64(&length)) return malformed();
  }
  std::string_view rest = content.substr(stream.CurrentPosition());
  std::vector<std::string_view> pieces;
  for (const uint64_t length : lengths) {
    if (length > rest.size()) return malformed();
    pieces.push_back(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  if (!rest.empty()) return malformed();
  return pieces;
}

Result<Tensor> ReadContent(DType dtype, const Shape& shape, std::string_view content) {
  if (IsPlain(dtype)) {
    const size_t width = SizeOf(dtype);
    if (content.size() % width != 0 || content.size() / width != shape.num_elements()) {
      return InvalidArgument("a ", dtype, " tensor of shape ", shape, " cannot have ",
                             content.size(), " bytes");
    }
    Tensor tensor(dtype, shape);
    if (dtype == DType::kBool) {
      std::transform(content.begin(), content.end(), tensor.mutable_data<bool>(),
                     [](char byte) { return byte != 0; });
    } else {
      std::memcpy(tensor.mutable_raw(), content.data(), content.size());
    }
    return tensor;
  }
  SHOAL_ASSIGN_OR_RETURN(const auto pieces, SplitContent(content, shape.num_elements()));
  Tensor tensor(dtype, shape);
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (dtype == DType::kString) {
      tensor.SetString(static_cast<int64_t>(i), pieces[i]);
    } else if (dtype == kVariantType) {
      wire::VariantTensorDataProto element;
      SHOAL_RETURN_IF_ERROR(Parse(pieces[i], element));
      SHOAL_ASSIGN_OR_RETURN(tensor.mutable_data<Variant>()[i], FromMessage(element));
    } else {
      wire::ResourceHandleProto handle;
      SHOAL_RETURN_IF_ERROR(Parse(pieces[i], handle));
      tensor.mutable_data<ResourceHandle>()[i] = HandleFromMessage(handle);
    }
  }
  return tensor;
}

}  // namespace

Result<DType> FromMessage(wire::DataType dtype) {
  if (const std::optional<DType> known = DTypeFromNumber(dtype)) return *known;
  if (dtype == wire::DT_INVALID) return InvalidArgument("the element type is missing");
  return Unimplemented("Shoal has no element type ", wire::DataType_IsValid(dtype)
                                                         ? wire::DataType_Name(dtype)
                                                         : std::to_string(dtype));
}

void ToMessage(const PartialShape& shape, wire::TensorShapeProto& message) {
  message.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape.dims()) message.add_dim()->set_size(size);
}

Result<PartialShape> FromMessage(const wire::TensorShapeProto& message) try {
  if (message.unknown_rank()) return PartialShape::Unknown();
  std::vector<int64_t> dims;
  for (const auto& dim : message.dim()) dims.push_back(dim.size());
  return PartialShape(dims);
} catch (...) {
  return CurrentExceptionStatus();
}

Result<Shape> KnownShapeFromMessage(const wire::TensorShapeProto& message) try {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, FromMessage(message));
  return shape.ToShape();
} catch (...) {
  return CurrentExceptionStatus();
}

void ToMessage(const Tensor& tensor, wire::TensorProto& message) {
  message.set_dtype(ToMessage(tensor.dtype()));
  ToMessage(tensor.shape(), *message.mutable_tensor_shape());
  if (tensor.dtype() == DType::kString) {
    for (const TensorString& text : tensor.strings()) {
      message.add_string_val(text.data(), text.size());
    }
  } else if (tensor.dtype() == DType::kResource) {
    for (const ResourceHandle& handle : tensor.values<ResourceHandle>()) {
      HandleToMessage(handle, *message.add_resource_handle_val());
    }
  } else if (tensor.dtype() == kVariantType) {
    for (int64_t i = 0; i < tensor.size(); ++i)
      ToMessage(tensor.data<Variant>()[i], *message.add_variant_val());
  } else if (tensor.size() == 1) {
    WriteLoneElement(tensor, message);
  } else if (tensor.size() > 1) {
    message.set_tensor_content(tensor.raw(), tensor.byte_size());
  }
}

Result<Tensor> FromMessage(const wire::TensorProto& message) try {
  SHOAL_ASSIGN_OR_RETURN(const DType dtype, FromMessage(message.dtype()));
  SHOAL_ASSIGN_OR_RETURN(const Shape shape, KnownShapeFromMessage(message.tensor_shape()));
  if (!message.tensor_content().empty()) return ReadContent(dtype, shape, message.tensor_content());
  Tensor tensor(dtype, shape);
  SHOAL_RETURN_IF_ERROR(ReadLists(message, tensor));
  return tensor;
} catch (...) {
  return CurrentExceptionStatus();
}

}  // namespace shoal
