#include "storage/saved_model/model_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "base/errors.h"
#include "io/file.h"
#include "io/file_system.h"
#include "storage/saved_model/layout.h"
#include "wire/messages.h"

namespace shoal::saved_model {
namespace {

using google::protobuf::TextFormat;

class FirstTextError : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (status.ok()) status = DataLoss("line ", line + 1, ": ", message);
  }

  Status status;
};

// TensorFlow spells out an asset's message under the name of its own package.
class AssetTypeFinder : public TextFormat::Finder {
 public:
  const google::protobuf::Descriptor* FindAnyType(const google::protobuf::Message& /*message*/,
                                                  const std::string& /*prefix*/,
                                                  const std::string& name) const override {
    // Nothing is read of any other type, whose fields are then all unknown.
    return name == "tensorflow.AssetFileDef" ? wire::AssetFileDef::descriptor()
                                             : wire::CollectionDef::AnyList::descriptor();
  }
};

Status ParseText(std::string text, wire::SavedModel& model) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr int kMaxDepth = 100;
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  FirstTextError error;
  const AssetTypeFinder finder;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&finder);
  parser.SetRecursionLimit(kMaxDepth);
  parser.AllowUnknownField(true);
  if (parser.ParseFromString(text, &model)) return OkStatus();
  return error.status.ok() ? DataLoss("it does not parse") : error.status;
}

}  // namespace

Result<std::string> FindModelFile(const std::string& directory) {
  for (const std::string_view name : {kBinaryFile, kTextFile}) {
    if (std::string path = JoinPath(directory, name); PathExists(path)) return path;
  }
  if (!IsDirectory(directory)) {
    return NotFound("there is no SavedModel at '", directory, "', which is not a folder");
  }
  return NotFound("there is no SavedModel at '", directory, "': it has neither ", kBinaryFile,
                  " nor ", kTextFile,
                  ". An Estimator's export is one of the numbered folders in its base folder");
}

Result<wire::SavedModel> ReadModelFile(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(std::string contents, ReadWholeFile(path));
  wire::SavedModel model;
  const Status parsed =
      path.ends_with(kTextFile) ? ParseText(std::move(contents), model) : Parse(contents, model);
  if (!parsed.ok()) return DataLoss("'", path, "' is damaged or cut off: ", parsed.message());
  if (model.meta_graphs().empty()) {
    return DataLoss("'", path, "' is damaged or cut off: it holds no graph");
  }
  return model;
}

Result<std::string> EncodeModelFile(const wire::SavedModel& model, bool as_text) {
  if (!as_text) return Serialize(model);
  TextFormat::Printer printer;
  // They would be written by their numbers, which no parser takes.
  printer.SetHideUnknownFields(true);
  std::string text;
  printer.PrintToString(model, &text);
  return text;
}

}  // namespace shoal::saved_model
