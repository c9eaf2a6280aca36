#include "wire/encoding.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <climits>

#include "base/errors.h"
#include "wire/messages.h"

namespace shoal {
namespace {

template <typename Message, typename Value>
Result<std::string> Encode(const Value& value) {
  Message message;
  ToMessage(value, message);
  return Serialize(message);
}

template <typename Message, typename Value>
Result<Value> Decode(std::string_view bytes) {
  Message message;
  SHOAL_RETURN_IF_ERROR(Parse(bytes, message));
  return FromMessage(message);
}

}  // namespace

Result<std::string> Serialize(const google::protobuf::Message& message) {
  const size_t size = message.ByteSizeLong();
  if (size > INT_MAX) {
    return InvalidArgument("a ", message.GetDescriptor()->name(), " of ", size,
                           " bytes is past protobuf's limit of 2 GiB");
  }
  std::string bytes(size, '\0');
  {
    google::protobuf::io::ArrayOutputStream array(bytes.data(), static_cast<int>(size));
    google::protobuf::io::CodedOutputStream stream(&array);
    stream.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&stream);
  }
  return bytes;
}

Status Parse(std::string_view bytes, google::protobuf::Message& message) {
  if (bytes.size() <= INT_MAX &&
      message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return OkStatus();
  }
  return InvalidArgument("these ", bytes.size(), " bytes are not a ",
                         message.GetDescriptor()->name());
}

Result<std::string> EncodeTensorProto(const Tensor& tensor) {
  return Encode<wire::TensorProto>(tensor);
}
Result<Tensor> DecodeTensorProto(std::string_view bytes) {
  return Decode<wire::TensorProto, Tensor>(bytes);
}

Result<std::string> EncodeAttrValue(const AttrValue& value) {
  return Encode<wire::AttrValue>(value);
}
Result<AttrValue> DecodeAttrValue(std::string_view bytes) {
  return Decode<wire::AttrValue, AttrValue>(bytes);
}

Result<std::string> EncodeGraphDef(const GraphDef& graph) { return Encode<wire::GraphDef>(graph); }

Result<std::string> EncodeRunMetadata(const RunMetadata& metadata) {
  return Encode<wire::RunMetadata>(metadata);
}
Result<RunMetadata> DecodeRunMetadata(std::string_view bytes) {
  return Decode<wire::RunMetadata, RunMetadata>(bytes);
}

}  // namespace shoal
