#include "data/transforms/filter.h"

#include <algorithm>

#include "data/transforms/applier.h"

namespace shoal::data {
namespace {

class FilterIterator final : public Iterator {
 public:
  FilterIterator(IteratorContext& context, const DatasetPtr& input, CapturedFunction predicate,
                 bool ends_at_false)
      : context_(context),
        applier_(std::in_place, context, input->Open(context), std::move(predicate)),
        ends_at_false_(ends_at_false) {}

  Result<Poll> Next(int64_t most, Run& out) override {
    while (applier_) {
      Run given;
      Run results;
      if (Result<Poll> poll = applier_->Next(most, given, results); !IsReady(poll)) return poll;
      const Column verdicts =
          results.width() == 1 ? Compacted(results.column(0), given.size()) : Column();
      if (verdicts.form() != Column::Form::kStacked || verdicts.dtype() != DType::kBool ||
          verdicts.tensor().size() != given.size()) {
        return InvalidArgument("the predicate must return a scalar bool");
      }
      Collection kept = Select(given, verdicts.tensor().values<bool>());
      if (kept.size() != 0) {
        out = kept.Take();
        return Poll::kReady;
      }
      if (context_.ShouldYield()) return Poll::kPending;
    }
    return Poll::kEnd;
  }

 private:
  Collection Select(const Run& given, std::span<const bool> verdicts) {
    Collection kept;
    for (auto begin = verdicts.begin(); begin != verdicts.end();) {
      const auto end = std::find(begin, verdicts.end(), false);
      if (end != begin) kept.Add(given.Slice(begin - verdicts.begin(), end - begin));
      if (end != verdicts.end() && ends_at_false_) {
        applier_.reset();
        break;
      }
      begin = std::find(end, verdicts.end(), true);
    }
    return kept;
  }

  IteratorContext& context_;
  // Empty once a false has ended the dataset.
  std::optional<Applier> applier_;
  const bool ends_at_false_;
};

DatasetPtr Selected(const DatasetPtr& input, const CapturedFunction& predicate,
                    bool ends_at_false) {
  return DatasetOf<FilterIterator>(predicate.AddedTo(Dataset::After({input}, kUnknownCardinality)),
                                   input, predicate, ends_at_false);
}

}  // namespace

DatasetPtr Filtered(const DatasetPtr& input, const CapturedFunction& predicate) {
  return Selected(input, predicate, /*ends_at_false=*/false);
}

DatasetPtr TakenWhile(const DatasetPtr& input, const CapturedFunction& predicate) {
  return Selected(input, predicate, /*ends_at_false=*/true);
}

}  // namespace shoal::data
