#pragma once

#include <string>
#include <string_view>

#include "shoal/_wire/meta_graph.pb.h"
#include "shoal/status.h"

// The file that holds a SavedModel's graphs, in binary or as text.
namespace shoal::saved_model {

// The path of that file in a local directory. Fails with kNotFound if there is none.
Result<std::string> FindModelFile(const std::string& directory);

// Fails with kDataLoss, naming the file, if it does not parse or holds no graph.
Result<wire::SavedModel> ReadModelFile(const std::string& path);

Result<std::string> EncodeModelFile(const wire::SavedModel& model, bool as_text);

}  // namespace shoal::saved_model
