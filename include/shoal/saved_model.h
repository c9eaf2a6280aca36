#pragma once

#include <map>
#include <string>
#include <vector>

#include "shoal/graph.h"
#include "shoal/session.h"

namespace shoal {

// A way to call a SavedModel: its tensors, by key. A sparse tensor is three, under "<key>/indices",
// "<key>/values" and "<key>/dense_shape".
struct ModelSignature {
  // Such as "tensorflow/serving/predict".
  std::string method;
  std::map<std::string, Output> inputs;
  std::map<std::string, Output> outputs;
};

struct SavedModelOptions {
  // All the tags of the graph to load.
  std::vector<std::string> tags = {"serve"};
  // Drops the devices that the nodes had, such as those of the cluster that trained the model.
  bool clear_devices = true;
  // As for Session. That task must see the model's folder under the same path.
  std::string target;
  SessionOptions session;
};

// A SavedModel of Shoal's or TensorFlow's, with its variables restored and its tables filled.
// Thread-safe.
//
//   SavedModel model("export/1700000000");
//   const Tensor scores = model.Run({{"inputs", examples}}).at("scores");
class SavedModel {
 public:
  // Throws an Error that names the file: kNotFound if one is missing or Shoal lacks an op,
  // kDataLoss if one is damaged, and kFailedPrecondition if no graph has the tags.
  explicit SavedModel(const std::string& directory, const SavedModelOptions& options = {});

  // Those with a ragged tensor are left out.
  const std::map<std::string, ModelSignature>& signatures() const { return signatures_; }

  // Gives all of a signature's outputs. Throws Error(kInvalidArgument) if there is no such
  // signature, or if `inputs` has other keys than it.
  std::map<std::string, Tensor> Run(const std::map<std::string, Tensor>& inputs,
                                    const std::string& signature = "serving_default");

  // For any other step, such as a Callable of only some outputs.
  const Graph& graph() const { return graph_; }
  Session& session() { return session_; }

 private:
  Graph graph_;
  Session session_;
  std::map<std::string, ModelSignature> signatures_;
};

}  // namespace shoal
