#include "shoal/saved_model.h"

#include "base/errors.h"
#include "client/restore.h"
#include "ops/builtin_ops.h"
#include "storage/saved_model/stored_model.h"
#include "tensorflow/lower/lowering.h"

namespace shoal {
namespace {

using saved_model::StoredModel;

template <typename Value>
std::vector<std::string> KeysOf(const std::map<std::string, Value>& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

Output StoredTensor(const Graph& graph, const std::string& name) {
  const Output tensor = graph.FindOutput(name);
  if (!tensor) throw Error(DataLoss("it names the tensor '", name, "', which is not in its graph"));
  return tensor;
}

// An op may be named by one of its outputs.
Operation StoredOp(const Graph& graph, const std::string& name) {
  return graph.FindOperation(name.substr(0, name.find(':')));
}

ModelSignature Resolve(const Graph& graph, const StoredModel::Signature& stored) {
  ModelSignature signature{stored.method};
  for (const auto& [key, name] : stored.inputs) signature.inputs[key] = StoredTensor(graph, name);
  for (const auto& [key, name] : stored.outputs) signature.outputs[key] = StoredTensor(graph, name);
  return signature;
}

void ImportStored(const Graph& graph, const StoredModel& model, bool clear_devices) {
  GraphDef def = LowerForImport(model.graph, BuiltinOps()).ValueOrThrow();
  if (clear_devices) {
    for (NodeDef& node : def.nodes) node.device.clear();
  }
  graph.Import(def);
}

void InitializeStored(const Graph& graph, Session& session, const StoredModel& model) {
  if (!model.checkpoint.empty()) {
    RunRestore(session, StoredOp(graph, model.restore_op),
               StoredTensor(graph, model.checkpoint_tensor), model.checkpoint);
  }
  if (model.init_op.empty()) return;
  Feeds assets;
  for (const auto& [tensor, path] : model.assets) {
    assets.emplace_back(StoredTensor(graph, tensor), Tensor::Scalar(path));
  }
  session.Run(StoredOp(graph, model.init_op), assets);
}

}  // namespace

SavedModel::SavedModel(const std::string& directory, const SavedModelOptions& options)
    : session_(graph_, options.target, options.session) {
  const StoredModel model = saved_model::ReadStoredModel(directory, options.tags).ValueOrThrow();
  try {
    ImportStored(graph_, model, options.clear_devices);
    for (const auto& [key, stored] : model.signatures) signatures_[key] = Resolve(graph_, stored);
    InitializeStored(graph_, session_, model);
  } catch (const Error& error) {
    throw Error(error.status().Prefixed(StrCat("cannot load '", model.path, "': ")));
  }
}

std::map<std::string, Tensor> SavedModel::Run(const std::map<std::string, Tensor>& inputs,
                                              const std::string& signature) {
  const auto found = signatures_.find(signature);
  if (found == signatures_.end()) {
    throw Error(InvalidArgument("the model has no signature '", signature, "', only [",
                                StrJoin(KeysOf(signatures_)), "]"));
  }
  const ModelSignature& tensors = found->second;
  if (KeysOf(inputs) != KeysOf(tensors.inputs)) {
    throw Error(InvalidArgument("the signature '", signature, "' takes [",
                                StrJoin(KeysOf(tensors.inputs)), "], but was given [",
                                StrJoin(KeysOf(inputs)), "]"));
  }
  Feeds feeds;
  for (const auto& [key, value] : inputs) feeds.emplace_back(tensors.inputs.at(key), value);
  std::vector<Output> fetches;
  fetches.reserve(tensors.outputs.size());
  for (const auto& [key, tensor] : tensors.outputs) fetches.push_back(tensor);
  std::vector<Tensor> values = session_.Run(fetches, feeds);
  std::map<std::string, Tensor> outputs;
  auto value = values.begin();
  for (const auto& [key, tensor] : tensors.outputs) outputs[key] = std::move(*value++);
  return outputs;
}

}  // namespace shoal
