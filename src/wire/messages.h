#pragma once

#include <string>
#include <string_view>

#include "shoal/_wire/graph.pb.h"
#include "shoal/_wire/tensor.pb.h"
#include "shoal/_wire/trace.pb.h"
#include "shoal/graph_def.h"
#include "shoal/run_options.h"
#include "shoal/status.h"

// The conversions behind wire/encoding.h, under the same rules, for code whose own messages hold
// these. All other code includes that header, and so compiles without protobuf.
namespace shoal {

Result<std::string> Serialize(const google::protobuf::Message& message);
Status Parse(std::string_view bytes, google::protobuf::Message& message);

inline wire::DataType ToMessage(DType dtype) { return static_cast<wire::DataType>(dtype); }
Result<DType> FromMessage(wire::DataType dtype);

void ToMessage(const PartialShape& shape, wire::TensorShapeProto& message);
Result<PartialShape> FromMessage(const wire::TensorShapeProto& message);
// Also fails if the shape is not fully known.
Result<Shape> KnownShapeFromMessage(const wire::TensorShapeProto& message);

void ToMessage(const Tensor& tensor, wire::TensorProto& message);
Result<Tensor> FromMessage(const wire::TensorProto& message);

void ToMessage(const AttrValue& value, wire::AttrValue& message);
Result<AttrValue> FromMessage(const wire::AttrValue& message);

// `producer` is the version of the graph that the node is from.
Result<NodeDef> FromMessage(const wire::NodeDef& message, int producer);

void ToMessage(const GraphDef& graph, wire::GraphDef& message);
Result<GraphDef> FromMessage(const wire::GraphDef& message);

void ToMessage(const RunMetadata& metadata, wire::RunMetadata& message);
Result<RunMetadata> FromMessage(const wire::RunMetadata& message);

}  // namespace shoal
