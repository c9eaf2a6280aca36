#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <filesystem>

#include "base/errors.h"
#include "base/log.h"
#include "io/file.h"
#include "io/file_system.h"
#include "io/object_store.h"
#include "shoal/_wire/checkpoint.pb.h"
#include "shoal/checkpoint.h"

namespace shoal {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

class FirstParseError final : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = StrCat("line ", line + 1, ": ", message);
  }

  std::string text;
};

std::string StatePath(const std::string& directory, const std::string& state_file) {
  return ResolvePath(JoinPath(directory, state_file)).ValueOrThrow();
}

bool IsAbsolute(const std::string& path) {
  return path.starts_with('/') || path.starts_with("file://") || IsObjectPath(path);
}

std::filesystem::path Normalized(const std::string& path) {
  const std::string local = ResolvePath(path).ValueOrThrow();
  return std::filesystem::absolute(local.empty() ? "." : local).lexically_normal();
}

// All up to the last separator, which may be Windows's.
std::string_view FolderOf(std::string_view prefix) {
  return prefix.substr(0, prefix.find_last_of("/\\") + 1);
}

// Turns the prefixes that a state file holds into those to use.
class PrefixResolver {
 public:
  // A Saver writes the state file beside its newest checkpoint. So if that one is said to lie
  // elsewhere, the directory was copied or moved from there, or the file was written by hand.
  PrefixResolver(std::string directory, const std::string& latest)
      : directory_(std::move(directory)) {
    const std::string folder(FolderOf(latest));
    // A directory that was downloaded does not depend on the store that it came from.
    const Result<std::string> local = ResolvePath(AsStored(folder));
    if (!local.ok() || !IsSameDirectory(*local, ResolvePath(directory_).ValueOrThrow())) {
      const bool is_link = !IsAbsolute(latest) && local.ok() && IsDirectory(*local);
      if (!is_link) origin_ = folder;
    }
  }

  std::string operator()(const std::string& prefix) const {
    if (origin_ && FolderOf(prefix) == *origin_) {
      std::string own = JoinPath(directory_, prefix.substr(origin_->size()));
      if (CheckpointExists(own)) return own;
    }
    return AsStored(prefix);
  }

 private:
  std::string AsStored(const std::string& prefix) const {
    return IsAbsolute(prefix) ? prefix : JoinPath(directory_, prefix);
  }

  std::string directory_;
  std::optional<std::string> origin_;
};

}  // namespace

std::optional<CheckpointState> ReadCheckpointState(const std::string& directory,
                                                   const std::string& state_file) {
  const std::string path = StatePath(directory, state_file);
  if (!PathExists(path)) return std::nullopt;
  std::string text = ReadWholeFile(path).ValueOrThrow();
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());

  wire::CheckpointState message;
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(text, &message) || message.model_checkpoint_path().empty()) {
    throw Error(DataLoss("the state file '", path, "' is damaged or cut off: ",
                         error.text.empty() ? "it names no checkpoint" : error.text));
  }
  const PrefixResolver usable(directory, message.model_checkpoint_path());
  CheckpointState state = {.latest = usable(message.model_checkpoint_path()),
                           .last_preserved_timestamp = message.last_preserved_timestamp()};
  for (const auto& prefix : message.all_model_checkpoint_paths())
    state.all.push_back(usable(prefix));
  for (const double time : message.all_model_checkpoint_timestamps())
    state.timestamps.push_back(time);
  return state;
}

void WriteCheckpointState(const std::string& directory, const CheckpointState& state,
                          const std::string& state_file) {
  wire::CheckpointState message;
  message.set_model_checkpoint_path(state.latest);
  for (const std::string& prefix : state.all) message.add_all_model_checkpoint_paths(prefix);
  for (const double time : state.timestamps) message.add_all_model_checkpoint_timestamps(time);
  message.set_last_preserved_timestamp(state.last_preserved_timestamp);
  std::string text;
  google::protobuf::TextFormat::PrintToString(message, &text);
  ReplaceFile(StatePath(directory, state_file), text).ThrowIfError();
}

CheckpointState CheckpointStateToStore(const std::string& directory, CheckpointState state,
                                       bool relative_paths) {
  if (state.all.empty() || state.all.back() != state.latest) state.all.push_back(state.latest);
  if (!state.timestamps.empty() && state.timestamps.size() != state.all.size()) {
    throw Error(InvalidArgument("there are ", state.timestamps.size(), " timestamps for ",
                                state.all.size(), " checkpoints"));
  }
  for (std::string& prefix : state.all) {
    // Beside an absolute directory, a relative prefix is taken to be relative to it already.
    if (IsAbsolute(prefix) ? relative_paths : !IsAbsolute(directory)) {
      // A prefix may end in '/', so only its directory is a path to be normalised.
      const std::string way = Normalized(DirName(prefix)).lexically_relative(Normalized(directory));
      prefix = JoinPath(way == "." && !BaseName(prefix).empty() ? "" : way, BaseName(prefix));
    }
  }
  state.latest = state.all.back();
  return state;
}

std::optional<std::string> LatestCheckpoint(const std::string& directory,
                                            const std::string& state_file) {
  const std::optional<CheckpointState> state = ReadCheckpointState(directory, state_file);
  if (!state) return std::nullopt;
  if (CheckpointExists(state->latest)) return state->latest;
  Log(LogLevel::kWarning, "'", JoinPath(directory, state_file), "' names the checkpoint '",
      state->latest, "', which does not exist on host ", HostName());
  return std::nullopt;
}

}  // namespace shoal
