// Ops that report tensors to a person.

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "base/log.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/object_store.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// The inputs from the second on, each in brackets.
std::string DescribeData(const KernelContext& context, std::string_view separator) {
  const int64_t limit = context.attrs()["summarize"].AsInt();
  std::vector<std::string> pieces;
  for (int i = 1; i < context.num_inputs(); ++i) {
    const Tensor& data = context.input(i);
    const std::string text = Summarize(data, limit);
    pieces.push_back(data.rank() == 0 ? StrCat('[', text, ']') : text);
  }
  return StrJoin(pieces, separator);
}

Status Assert(KernelContext& context) {
  const Tensor& condition = context.input(0);
  if (condition.size() != 1 || condition.rank() > 1) {
    return InvalidArgument("condition must be a scalar, but has shape ", condition.shape());
  }
  if (condition.scalar<bool>()) return OkStatus();
  return InvalidArgument("assertion failed: ", DescribeData(context, " "));
}

class Print final : public Kernel {
 public:
  explicit Print(const KernelNode& node) : first_n_(node.attrs["first_n"].AsInt()) {}

  Status Compute(KernelContext& context) override {
    if (first_n_ < 0 || runs_.fetch_add(1, std::memory_order_relaxed) < first_n_) {
      WriteToStandardError(
          StrCat(context.attrs()["message"].AsString(), DescribeData(context, ""), '\n'));
    }
    context.SetOutput(0, context.TakeInput(0));
    return OkStatus();
  }

 private:
  int64_t first_n_;
  std::atomic<int64_t> runs_ = 0;
};

Status PrintV2Shape(ShapeContext& context) { return CheckScalarInput(context, 0, "input"); }

Status WriteAndFlush(std::FILE* file, std::string_view name, const std::string& text) {
  if (file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
      std::fflush(file) == 0) {
    return OkStatus();
  }
  return FailedPrecondition("cannot print to ", name, ": ", std::strerror(errno));
}

Status PrintV2(KernelContext& context) {
  constexpr std::string_view kFilePrefix = "file://";
  const std::string& stream = context.attrs()["output_stream"].AsString();
  const std::string message = context.input(0).scalar<std::string>();
  const std::string text = message + context.attrs()["end"].AsString();
  if (stream == "stdout") return WriteAndFlush(stdout, stream, text);
  if (stream.starts_with(kFilePrefix)) {
    SHOAL_ASSIGN_OR_RETURN(const std::string path, ResolvePath(stream));
    if (IsObjectPath(path)) return InvalidArgument("a print cannot go to '", path, "'");
    SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kAppend, path));
    std::FILE* file = std::fopen(path.c_str(), "ae");
    Status status = WriteAndFlush(file, stream, text);
    if (file != nullptr) std::fclose(file);
    return status;
  }
  if (stream == "stderr") {
    WriteToStandardError(text);
  } else if (stream == "log(info)") {
    LogLine(LogLevel::kInfo, message);
  } else if (stream == "log(warning)") {
    LogLine(LogLevel::kWarning, message);
  } else if (stream == "log(error)") {
    LogLine(LogLevel::kError, message);
  } else {
    return InvalidArgument("output_stream must be stdout, stderr, log(info), log(warning), ",
                           "log(error) or file://PATH, not '", stream, "'");
  }
  return OkStatus();
}

void AppendElement(const Tensor& element, std::string& out) {
  if (element.dtype() != DType::kString) {
    out += Summarize(element, 1);
    return;
  }
  out += '"';
  for (const char c : element.scalar<std::string_view>()) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '\n' ? std::string_view("\\n") : std::string_view(&c, 1);
  }
  out += '"';
}

// Lays a tensor out as NumPy does, with `edge` entries at each end of an axis (all if negative).
void AppendLaidOut(const Tensor& tensor, int64_t edge, int depth, std::string& out) {
  if (tensor.rank() == 0) return AppendElement(tensor, out);
  const std::string separator =
      tensor.rank() == 1 ? " " : std::string(tensor.rank() - 1, '\n') + std::string(depth + 1, ' ');
  Shape row_shape = tensor.shape();
  row_shape.Erase(0);
  const int64_t count = tensor.size() == 0 ? 0 : tensor.dim(0);
  out += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += separator;
    if (i == edge && count - edge > edge) {
      out += "...";
      i = count - edge - 1;
    } else {
      AppendLaidOut(tensor.Rows(i, i + 1).Reshaped(row_shape), edge, depth + 1, out);
    }
  }
  out += ']';
}

// The text before, between and after the placeholders.
Result<std::vector<std::string_view>> TemplatePieces(const Attrs& attrs, int num_inputs) {
  std::string_view rest = attrs["template"].AsString();
  const std::string& placeholder = attrs["placeholder"].AsString();
  if (placeholder.empty()) return InvalidArgument("placeholder must not be empty");
  std::vector<std::string_view> pieces;
  for (size_t at = rest.find(placeholder); at != std::string::npos; at = rest.find(placeholder)) {
    pieces.push_back(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  }
  if (std::ssize(pieces) != num_inputs) {
    return InvalidArgument("the template has ", pieces.size(), " placeholders for ", num_inputs,
                           " inputs");
  }
  pieces.push_back(rest);
  return pieces;
}

Status StringFormatShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(TemplatePieces(context.attrs(), context.num_inputs()).status());
  return ScalarOutputs(context);
}

Status StringFormat(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string_view> pieces,
                         TemplatePieces(context.attrs(), context.num_inputs()));
  std::string text(pieces[0]);
  for (int i = 0; i < context.num_inputs(); ++i) {
    AppendLaidOut(context.input(i), context.attrs()["summarize"].AsInt(), 0, text);
    text += pieces[i + 1];
  }
  context.SetOutput(0, Tensor::Scalar(std::move(text)));
  return OkStatus();
}

}  // namespace

void DefineLoggingOps(OpRegistry& ops) {
  ops.Define("Assert", "Fails, showing `data`, unless `condition` holds.")
      .In("condition", DType::kBool)
      .In("data", TypeList("T"))
      .TypeListAttr("T")
      .Attr("summarize", 3)
      .Effects(OpEffects::kNone)
      .Shape(ScalarOutputs)
      .Cpu(Assert)
      .ConstantCost()
      .KernelChecksShapes();
  ops.Define("Print", "Passes `input` on, and writes `message` and `data` on standard error.")
      .In("input", "T")
      .In("data", TypeList("U"))
      .Out("output", "T")
      .TypeAttr("T")
      .TypeListAttr("U", 0)
      .Attr("message", "")
      .Attr("first_n", -1)
      .Attr("summarize", 3)
      .Stateful()
      .Shape(SameAsInput)
      .Cpu<Print>();
  ops.Define("PrintV2", "Writes a string to a standard stream, the log or a file.")
      .In("input", DType::kString)
      .Attr("output_stream", "stderr")
      .Attr("end", "\n")
      .Stateful()
      .Shape(PrintV2Shape)
      .Cpu(PrintV2)
      .WaitsForFiles();
  ops.Define("StringFormat", "`template`, with a summary of an input for each placeholder.")
      .In("inputs", TypeList("T"))
      .Out("output", DType::kString)
      .TypeListAttr("T", 0)
      .Attr("template", "%s")
      .Attr("placeholder", "%s")
      .Attr("summarize", 3)
      .Shape(StringFormatShape)
      .Cpu(StringFormat)
      .KernelChecksShapes();
}

}  // namespace shoal
