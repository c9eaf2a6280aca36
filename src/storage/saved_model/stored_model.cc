#include "storage/saved_model/stored_model.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "io/file_system.h"
#include "storage/saved_model/layout.h"
#include "storage/saved_model/model_file.h"
#include "wire/messages.h"

namespace shoal::saved_model {
namespace {

using TensorInfos = google::protobuf::Map<std::string, wire::TensorInfo>;

Result<wire::MetaGraphDef*> FindByTags(wire::SavedModel& model, const std::string& path,
                                       const std::set<std::string>& wanted) {
  std::vector<std::string> present;
  for (wire::MetaGraphDef& meta_graph : *model.mutable_meta_graphs()) {
    const auto& listed = meta_graph.meta_info_def().tags();
    const std::set<std::string> tags(listed.begin(), listed.end());
    if (tags == wanted) return &meta_graph;
    present.push_back(StrCat("[", StrJoin(tags), "]"));
  }
  return FailedPrecondition("'", path, "' has no graph with the tags [", StrJoin(wanted),
                            "]; those of its graphs are ", StrJoin(present));
}

Result<std::string> FindInitOp(const wire::MetaGraphDef& meta_graph) {
  const std::string key(kInitOpSignature);
  if (const auto found = meta_graph.signature_def().find(key);
      found != meta_graph.signature_def().end()) {
    const TensorInfos& outputs = found->second.outputs();
    if (!outputs.contains(key)) return DataLoss("its signature ", key, " names no op");
    return outputs.at(key).name();
  }
  for (const char* collection : {"saved_model_main_op", "legacy_init_op"}) {
    const auto found = meta_graph.collection_def().find(collection);
    if (found == meta_graph.collection_def().end()) continue;
    const auto& names = found->second.node_list().value();
    if (names.size() != 1) {
      return DataLoss("its collection ", collection, " has ", names.size(), " ops instead of one");
    }
    return names[0];
  }
  return std::string();
}

Result<std::vector<wire::AssetFileDef>> ListAssets(const wire::MetaGraphDef& meta_graph) {
  std::vector<wire::AssetFileDef> assets(meta_graph.asset_file_def().begin(),
                                         meta_graph.asset_file_def().end());
  const auto packed = meta_graph.collection_def().find("saved_model_assets");
  if (!assets.empty() || packed == meta_graph.collection_def().end()) return assets;
  for (const google::protobuf::Any& any : packed->second.any_list().value()) {
    SHOAL_RETURN_IF_ERROR(Parse(any.value(), assets.emplace_back()));
  }
  return assets;
}

bool AddTensors(const TensorInfos& infos, std::map<std::string, std::string>& names) {
  for (const auto& [key, info] : infos) {
    if (info.has_coo_sparse()) {
      names[key + "/indices"] = info.coo_sparse().indices_tensor_name();
      names[key + "/values"] = info.coo_sparse().values_tensor_name();
      names[key + "/dense_shape"] = info.coo_sparse().dense_shape_tensor_name();
    } else if (info.has_name()) {
      names[key] = info.name();
    } else {
      return false;
    }
  }
  return true;
}

std::map<std::string, StoredModel::Signature> ListSignatures(const wire::MetaGraphDef& meta_graph) {
  std::map<std::string, StoredModel::Signature> signatures;
  for (const auto& [key, message] : meta_graph.signature_def()) {
    // These name the init op and the train op.
    if (key.starts_with("__saved_model_")) continue;
    StoredModel::Signature signature{message.method_name()};
    if (AddTensors(message.inputs(), signature.inputs) &&
        AddTensors(message.outputs(), signature.outputs)) {
      signatures[key] = std::move(signature);
    }
  }
  return signatures;
}

Status RequireNode(const wire::GraphDef& graph, std::string_view role, std::string_view element) {
  const std::string_view name = element.substr(0, element.find(':'));
  const auto is_named = [&](const wire::NodeDef& node) { return node.name() == name; };
  if (std::any_of(graph.node().begin(), graph.node().end(), is_named)) return OkStatus();
  return DataLoss("its ", role, " '", element, "' is not in its graph");
}

// Fills in all that the message alone decides. A failure is a fault of the message.
Status Describe(const wire::MetaGraphDef& meta_graph, const std::string& directory,
                StoredModel& model) {
  const wire::GraphDef& graph = meta_graph.graph_def();
  model.signatures = ListSignatures(meta_graph);
  if (const wire::SaverDef& saver = meta_graph.saver_def(); !saver.restore_op_name().empty()) {
    model.checkpoint = JoinPath(directory, kVariablesPrefix);
    model.checkpoint_tensor = saver.filename_tensor_name();
    model.restore_op = saver.restore_op_name();
    SHOAL_RETURN_IF_ERROR(RequireNode(graph, "Saver's path tensor", model.checkpoint_tensor));
    SHOAL_RETURN_IF_ERROR(RequireNode(graph, "restore op", model.restore_op));
  }
  SHOAL_ASSIGN_OR_RETURN(model.init_op, FindInitOp(meta_graph));
  if (!model.init_op.empty()) SHOAL_RETURN_IF_ERROR(RequireNode(graph, "init op", model.init_op));
  SHOAL_ASSIGN_OR_RETURN(const auto assets, ListAssets(meta_graph));
  // One tensor may be listed twice, but can be fed only once.
  std::set<std::string> fed;
  for (const wire::AssetFileDef& asset : assets) {
    if (!StaysInFolder(asset.filename())) {
      return DataLoss("its asset '", asset.filename(), "' is not in the folder ", kAssetsFolder);
    }
    const std::string& tensor = asset.tensor_info().name();
    if (!fed.insert(tensor).second) continue;
    SHOAL_RETURN_IF_ERROR(RequireNode(graph, "asset tensor", tensor));
    model.assets.emplace_back(tensor,
                              JoinPath(JoinPath(directory, kAssetsFolder), asset.filename()));
  }
  return OkStatus();
}

Status CheckFilesExist(const StoredModel& model) {
  if (const std::string index = model.checkpoint + ".index";
      !model.checkpoint.empty() && !PathExists(index)) {
    return NotFound("'", model.path, "' has variables, but their file '", index, "' is missing");
  }
  for (const auto& [tensor, path] : model.assets) {
    if (PathExists(path)) continue;
    return NotFound("'", model.path, "' needs the asset '", path, "', which is missing");
  }
  return OkStatus();
}

}  // namespace

Result<StoredModel> ReadStoredModel(const std::string& directory,
                                    const std::vector<std::string>& tags) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(directory));
  StoredModel model;
  SHOAL_ASSIGN_OR_RETURN(model.path, FindModelFile(local));
  SHOAL_ASSIGN_OR_RETURN(wire::SavedModel message, ReadModelFile(model.path));
  SHOAL_ASSIGN_OR_RETURN(wire::MetaGraphDef* const meta_graph,
                         FindByTags(message, model.path, {tags.begin(), tags.end()}));
  if (const Status fault = Describe(*meta_graph, local, model); !fault.ok()) {
    return DataLoss("'", model.path, "' is damaged: ", fault.message());
  }
  SHOAL_RETURN_IF_ERROR(CheckFilesExist(model));
  SHOAL_ASSIGN_OR_RETURN(model.graph, Serialize(meta_graph->graph_def()));
  meta_graph->clear_graph_def();
  SHOAL_ASSIGN_OR_RETURN(model.meta_graph, Serialize(*meta_graph));
  return model;
}

Result<std::string> ReadAllGraphs(const std::string& directory) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(directory));
  SHOAL_ASSIGN_OR_RETURN(const std::string path, FindModelFile(local));
  SHOAL_ASSIGN_OR_RETURN(const wire::SavedModel message, ReadModelFile(path));
  return Serialize(message);
}

}  // namespace shoal::saved_model
