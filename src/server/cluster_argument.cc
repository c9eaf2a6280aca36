#include "server/cluster_argument.h"

#include "base/errors.h"
#include "io/file.h"
#include "io/file_policy.h"

namespace shoal {

ClusterSpec ClusterFromArgument(const std::string& json_or_path) {
  const size_t first = json_or_path.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && json_or_path[first] == '{') {
    return ClusterSpec::FromJson(json_or_path);
  }
  // The file root is for graphs, and this file is the operator's own choice.
  const FilePolicy anywhere;
  const ScopedFilePolicy policy(&anywhere);
  try {
    File file = File::OpenForReading(json_or_path).ValueOrThrow();
    return ClusterSpec::FromJson(file.ReadToEnd().ValueOrThrow());
  } catch (const Error& error) {
    throw Error(
        InvalidArgument("bad cluster file '", json_or_path, "': ", error.status().message()));
  }
}

}  // namespace shoal
