#include "wire/graph_text.h"

#include <google/protobuf/text_format.h>

#include "wire/messages.h"

namespace shoal {

std::string GraphDefAsText(const GraphDef& graph) {
  wire::GraphDef message;
  ToMessage(graph, message);
  std::string text;
  google::protobuf::TextFormat::PrintToString(message, &text);
  return text;
}

}  // namespace shoal
