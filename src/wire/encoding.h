#pragma once

#include <string>
#include <string_view>

#include "shoal/graph_def.h"
#include "shoal/run_options.h"
#include "shoal/status.h"

// Our structs as the bytes of TensorFlow's messages, and back.
//
// Encoding gives equal bytes for equal input, and fails only past protobuf's limit of 2 GiB.
// Decoding trusts nothing: it fails with kInvalidArgument on malformed bytes, with kUnimplemented
// on an element type or a function attr that Shoal lacks, and names the node and attr at fault.
namespace shoal {

Result<std::string> EncodeTensorProto(const Tensor& tensor);
Result<Tensor> DecodeTensorProto(std::string_view bytes);

Result<std::string> EncodeAttrValue(const AttrValue& value);
Result<AttrValue> DecodeAttrValue(std::string_view bytes);

Result<std::string> EncodeGraphDef(const GraphDef& graph);

Result<std::string> EncodeRunMetadata(const RunMetadata& metadata);
Result<RunMetadata> DecodeRunMetadata(std::string_view bytes);

}  // namespace shoal
