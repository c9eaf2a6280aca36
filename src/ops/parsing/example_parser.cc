#include "ops/parsing/example_parser.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "base/printable.h"
#include "ops/parsing/records.h"
#include "ops/parsing/value_rows.h"

namespace shoal {
namespace {

using FeatureForm = FeatureSpec::Form;

// The features of a few records are found, and then read feature by feature, so that each inner
// loop has one type and one output.
constexpr int64_t kExamplesInTile = 16;

// One feature of the records [first, first + count).
struct FeatureTile {
  // Calls read(record, its Feature's bytes) for each record.
  template <typename Read>
  void ForEach(const Read& read) const {
    const std::string_view* next = found;
    const size_t step = stride;
    for (int64_t record = first, end = first + count; record < end; ++record, next += step) {
      try {
        read(record, *next);
      } catch (const protozero::exception&) {
        batch.RefuseMalformed(record);
      }
    }
  }

  // Has the spec's type, or none.
  ValueList ListIn(int64_t record, std::string_view feature) const {
    const ValueList list = ReadFeature(feature, spec.dtype);
    batch.CheckType(record, key, spec, list.dtype);
    return list;
  }

  [[noreturn, gnu::noinline]] void RefuseCount(int64_t record, int64_t values) const {
    batch.Refuse(record, StrCat("the feature '", key, "' has ", values, " values, but its shape ",
                                spec.shape, " takes ",
                                spec.form == FeatureForm::kFixed ? "" : "a multiple of ",
                                spec.shape.num_elements()));
  }

  const ExampleBatch& batch;
  const std::string& key;
  const FeatureSpec& spec;
  const std::string_view* found;
  size_t stride;
  int64_t first;
  int64_t count;
};

template <typename Sink>
[[gnu::noinline]] void ReadAnyFixed(const FeatureTile& tile, int64_t record,
                                    std::string_view feature, const Tensor& fallback, Sink& sink) {
  const int64_t width = tile.spec.shape.num_elements();
  const int64_t at = record * width;
  const ValueList list = feature.empty() ? ValueList() : tile.ListIn(record, feature);
  if (list.dtype != DType::kInvalid) {
    const int64_t count = PutValues(list, sink, at, at + width) - at;
    if (count != width) tile.RefuseCount(record, count);
  } else if (fallback.size() != 0) {
    for (int64_t i = 0; i < width; ++i) sink.Copy(fallback, i, at + i);
  } else {
    tile.batch.Refuse(record, StrCat("the feature '", tile.key, "' (", tile.spec.dtype,
                                     ") is required, but could not be found"));
  }
}

[[gnu::flatten]] void ReadFixed(const FeatureTile& tile, const Tensor& fallback, Tensor& values) {
  WithSink(values, [&](auto sink) {
    const int64_t width = tile.spec.shape.num_elements();
    const bool has_one_default = fallback.size() == 1;
    tile.ForEach([&, width, has_one_default](int64_t record, std::string_view feature) {
      const int64_t at = record * width;
      if (IsBareList(feature, sink.kType)) [[likely]] {
        feature.remove_prefix(kBareHeaderBytes);
        const int64_t count = sink.Put(feature, at, at + width) - at;
        if (count != width) tile.RefuseCount(record, count);
      } else if (feature.empty() && has_one_default) {
        sink.Copy(fallback, 0, at);
      } else {
        ReadAnyFixed(tile, record, feature, fallback, sink);
      }
    });
  });
}

void NoteRows(const FeatureTile& tile, ValueRows& rows) {
  const int64_t step = tile.spec.shape.num_elements();
  tile.ForEach([&](int64_t record, std::string_view feature) {
    const ValueList list = tile.ListIn(record, feature);
    const int64_t count = CountValues(list);
    if (step != 1 && (step == 0 ? count : count % step) != 0) tile.RefuseCount(record, count);
    rows.lists[record] = list;
    rows.counts[record] = count;
  });
}

void NoteSteps(const ExampleBatch& batch, int64_t record, const std::string& key,
               const FeatureSpec& spec, std::string_view feature_list, ValueRows& rows) try {
  ForEachStep(feature_list, [&](std::string_view feature) {
    const ValueList list = ReadFeature(feature, spec.dtype);
    batch.CheckType(record, key, spec, list.dtype);
    const int64_t count = CountValues(list);
    if (spec.form == FeatureForm::kPadded && count != spec.shape.num_elements()) {
      batch.Refuse(record, StrCat("step ", std::ssize(rows.lists) - rows.first_rows.back(),
                                  " of the feature list '", key, "' has ", count,
                                  " values, but its shape is ", spec.shape));
    }
    rows.lists.push_back(list);
    rows.counts.push_back(count);
  });
  rows.first_rows.push_back(std::ssize(rows.lists));
} catch (const protozero::exception&) {
  batch.RefuseMalformed(record);
}

}  // namespace

Shape ExampleBatch::ShapeOf(Shape each) const {
  if (!is_single()) each.Insert(0, records.size());
  return each;
}

void ExampleBatch::Refuse(int64_t record, std::string_view cause) const {
  const std::string name = names.empty() ? "" : StrCat(" ('", names[record].view(), "')");
  throw Error(InvalidArgument("record ", record, name, ": ", cause));
}

void ExampleBatch::RefuseMalformed(int64_t record) const {
  constexpr size_t kShownBytes = 40;
  const std::string_view bytes = records.strings()[record];
  Refuse(record, StrCat("could not parse its ", bytes.size(), " bytes as an Example; they begin '",
                        Printable(bytes.substr(0, kShownBytes)), "'"));
}

void ExampleBatch::RefuseType(int64_t record, std::string_view key, const FeatureSpec& spec,
                              DType found) const {
  Refuse(record, StrCat("the feature '", key, "' has values of type ", found, ", but ", spec.dtype,
                        " is expected"));
}

void ExampleBatch::Find(int64_t record, const WantedKeys& keys, MapField field,
                        std::string_view* found) const try {
  const std::string_view bytes = records.data<TensorString>()[record];
  if (bytes.size() > INT32_MAX) Refuse(record, "it is beyond the limit of 2 GiB");
  keys.Find(bytes, field, found);
} catch (const protozero::exception&) {
  RefuseMalformed(record);
}

void ParseFeatures(const ExampleBatch& batch, const WantedKeys& keys,
                   std::span<const FeatureSpec> specs, std::span<const Tensor* const> defaults,
                   std::span<ParsedFeature> results) {
  const int64_t size = batch.records.size();
  const size_t stride = specs.size();
  std::vector<ValueRows> varying;
  for (size_t i = 0; i < stride; ++i) {
    if (specs[i].form == FeatureForm::kFixed) {
      results[i].values = Tensor(specs[i].dtype, batch.ShapeOf(specs[i].shape));
    } else {
      varying.push_back({CountedVector<ValueList>(size), CountedVector<int64_t>(size)});
    }
  }
  ParallelFor(size, RecordsPerRange(batch.records), [&](int64_t begin, int64_t end) {
    absl::InlinedVector<std::string_view, 64> found(std::min(kExamplesInTile, end - begin) *
                                                    stride);
    for (int64_t first = begin; first < end; first += kExamplesInTile) {
      const int64_t count = std::min(kExamplesInTile, end - first);
      std::ranges::fill(std::span(found), std::string_view());
      for (int64_t row = 0; row < count; ++row) {
        batch.Find(first + row, keys, MapField::kFeatures, found.data() + row * stride);
      }
      auto rows = varying.begin();
      for (size_t i = 0; i < stride; ++i) {
        const FeatureTile tile{batch, keys.key(i), specs[i], &found[i], stride, first, count};
        if (specs[i].form == FeatureForm::kFixed) {
          ReadFixed(tile, *defaults[i], results[i].values);
        } else {
          NoteRows(tile, *rows++);
        }
      }
    }
  });
  auto rows = varying.begin();
  for (size_t i = 0; i < stride; ++i) {
    if (specs[i].form == FeatureForm::kFixed) {
      RetainIfViewed(results[i].values, batch.records);
    } else {
      results[i] = (rows++)->Assemble(batch, specs[i], defaults[i]);
    }
  }
}

void ParseFeatureLists(const ExampleBatch& batch, const WantedKeys& keys,
                       std::span<const FeatureSpec> specs, const std::vector<bool>& may_be_missing,
                       std::span<ParsedFeature> results) {
  const int64_t size = batch.records.size();
  const auto stride = static_cast<int64_t>(specs.size());
  if (stride == 0) return;
  const int64_t grain = RecordsPerRange(batch.records);
  CountedVector<std::string_view> found(size * stride);
  ParallelFor(size, grain, [&](int64_t begin, int64_t end) {
    for (int64_t record = begin; record < end; ++record) {
      batch.Find(record, keys, MapField::kFeatureLists, &found[record * stride]);
    }
  });
  ParallelFor(stride, size > grain ? 1 : stride, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      ValueRows rows{.first_rows = {0}};
      for (int64_t record = 0; record < size; ++record) {
        const std::string_view list = found[record * stride + i];
        if (list.data() == nullptr && specs[i].form == FeatureForm::kPadded && !may_be_missing[i]) {
          batch.Refuse(record,
                       StrCat("the feature list '", keys.key(i), "' is required, but could ",
                              "not be found; allow_missing=True would make it empty"));
        }
        NoteSteps(batch, record, keys.key(i), specs[i], list, rows);
      }
      results[i] = rows.Assemble(batch, specs[i], nullptr);
    }
  });
}

}  // namespace shoal
