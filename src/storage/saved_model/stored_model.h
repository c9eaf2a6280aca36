#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "shoal/status.h"

namespace shoal::saved_model {

// One graph of a SavedModel, checked against its folder, and what it takes to bring it to life:
// import the graph, restore `checkpoint`, and run `init_op` with `assets` fed. Names are those of
// the stored graph.
struct StoredModel {
  struct Signature {
    std::string method;
    // Tensors by key. A sparse one is three: "<key>/indices", "<key>/values", "<key>/dense_shape".
    std::map<std::string, std::string> inputs;
    std::map<std::string, std::string> outputs;
  };

  // The file that it was read from.
  std::string path;
  // A MetaGraphDef without its GraphDef, and the latter.
  std::string meta_graph;
  std::string graph;
  // Without those that have a composite tensor, such as a ragged one.
  std::map<std::string, Signature> signatures;

  // These three are empty if the graph has no Saver.
  std::string checkpoint;
  std::string checkpoint_tensor;
  std::string restore_op;
  // Empty if there is none.
  std::string init_op;
  // A tensor, and the path of its file.
  std::vector<std::pair<std::string, std::string>> assets;
};

// Reads the graph that has just these tags. Fails with kNotFound if a file is missing, kDataLoss if
// one is damaged, and kFailedPrecondition if no graph has the tags. Each message names the file.
Result<StoredModel> ReadStoredModel(const std::string& directory,
                                    const std::vector<std::string>& tags);

// The SavedModel message with all of its graphs, in binary however it was stored.
Result<std::string> ReadAllGraphs(const std::string& directory);

}  // namespace shoal::saved_model
