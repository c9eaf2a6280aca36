#include "ops/lookup/vocabulary_file.h"

#include <algorithm>
#include <vector>

#include "base/excerpt.h"
#include "io/text_readers.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "ops/support/parse_number.h"
#include "tensor/string_arena.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

template <typename... Pieces>
Status BadVocabularyLine(const std::string& path, int64_t index, const Pieces&... pieces) {
  return InvalidArgument(path, ", line ", index + 1, ": ", pieces...);
}

}  // namespace

Result<VocabularyFile> VocabularyFile::Read(std::string_view path, int64_t count,
                                            std::string_view what) {
  SHOAL_ASSIGN_OR_RETURN(auto input, OpenInputStream(path));
  LineReader reader(std::move(input));
  const int64_t wanted = count == kAllLines ? INT64_MAX : count;
  std::vector<Tensor> runs;
  int64_t total = 0;
  while (total < wanted) {
    SHOAL_ASSIGN_OR_RETURN(const Tensor run, reader.NextRun());
    if (run.size() == 0) break;
    runs.push_back(run.Rows(0, std::min(run.size(), wanted - total)));
    for (const TensorString& line : runs.back().strings()) {
      if (line.empty()) return BadVocabularyLine(reader.name(), total, "an empty line is no entry");
      ++total;
    }
  }
  if (total == 0 && count == kAllLines) return OutOfRange("the file ", path, " is empty");
  if (total < count)
    return InvalidArgument(what, " is ", count, ", but ", path, " has ", total, " lines");
  Tensor lines(DType::kString, {total});
  if (total > 0) {
    JoinPieces(
        std::ssize(runs), [&](int64_t i) -> const Tensor& { return runs[i]; }, 1, lines);
  }
  return VocabularyFile(reader.name(), std::move(lines));
}

Result<Tensor> VocabularyFile::Fields(int64_t column, char delimiter) const {
  if (column == kWholeLine) return lines_;
  Tensor fields(DType::kString, lines_.shape());
  {
    StringWriter out(fields);
    for (int64_t i = 0; i < lines_.size(); ++i) {
      const std::string_view line = lines_.strings()[i];
      std::string_view rest = line;
      for (int64_t passed = 0; passed < column; ++passed) {
        const size_t end = rest.find(delimiter);
        if (end == std::string_view::npos) {
          return BadVocabularyLine(path_, i, "column ", column, " is wanted, but ", Excerpt(line),
                                   " has only ", passed + 1, " with the delimiter ",
                                   Excerpt({&delimiter, 1}));
        }
        rest.remove_prefix(end + 1);
      }
      out.Set(i, rest.substr(0, rest.find(delimiter)));
    }
  }
  return fields;
}

Result<Tensor> VocabularyFile::Column(int64_t column, DType dtype, char delimiter,
                                      int64_t first_number) const {
  constexpr TypeSet kNumbers = kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64};
  if (column == kLineNumber) {
    if (dtype != DType::kInt64) return InvalidArgument("line numbers are int64, not ", dtype);
    Tensor numbers(dtype, lines_.shape());
    auto next = static_cast<uint64_t>(first_number);
    for (int64_t& number : numbers.mutable_values<int64_t>()) number = static_cast<int64_t>(next++);
    return numbers;
  }
  SHOAL_ASSIGN_OR_RETURN(const Tensor fields, Fields(column, delimiter));
  if (dtype == DType::kString) return fields;
  if (!kNumbers.Has(dtype)) return InvalidArgument("a text file cannot hold values of ", dtype);
  return VisitType<kNumbers, Result<Tensor>>(dtype, [&]<typename T>() -> Result<Tensor> {
    Tensor numbers(dtype, fields.shape());
    for (int64_t i = 0; i < fields.size(); ++i) {
      if (ParseNumber(fields.strings()[i].view(), numbers.mutable_data<T>()[i])) continue;
      return BadVocabularyLine(path_, i, Excerpt(fields.strings()[i]), " is not a valid ", dtype);
    }
    return numbers;
  });
}

}  // namespace shoal
