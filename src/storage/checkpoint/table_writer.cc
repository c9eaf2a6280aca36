#include "storage/checkpoint/table_writer.h"

#include <functional>
#include <numeric>

#include "base/errors.h"
#include "io/checksum.h"

namespace shoal {
namespace {

std::string_view BytesOfNumbers(const std::vector<int64_t>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)};
}

// A tensor with a row for each key of one kind.
struct OutgoingField {
  std::string name;
  // The column whose checksums cover it.
  size_t column;
  std::function<std::string_view(const RowBatch&)> bytes_of;
  DType dtype = DType::kInt64;
  // Its first size is an upper bound.
  Shape shape;
  int tensor = 0;
  std::vector<uint32_t> group_crcs = std::vector<uint32_t>(kNumKeyGroups);
};

// The tensors about one kind of key.
class OutgoingSection {
 public:
  using KeysOf = const std::vector<int64_t>& (*)(const RowBatch&);

  OutgoingSection(KeysOf keys_of, int64_t most) : keys_of_(keys_of), most_(most) {}

  void AddKeys(const std::string& name, size_t column, const KeySuffixes& suffixes) {
    AddField({StrCat(name, suffixes.keys), column,
              [keys_of = keys_of_](const RowBatch& b) { return BytesOfNumbers(keys_of(b)); }});
    offset_names_.push_back(StrCat(name, suffixes.offsets));
  }
  void AddUsage(const std::string& name, const KeySuffixes& suffixes, KeyUsage RowBatch::*usage) {
    AddField({StrCat(name, suffixes.versions), 0,
              [=](const RowBatch& b) { return BytesOfNumbers((b.*usage).versions); }});
    AddField({StrCat(name, suffixes.counts), 0,
              [=](const RowBatch& b) { return BytesOfNumbers((b.*usage).counts); }});
  }
  // The field's shape is that of one row.
  void AddField(OutgoingField field) {
    field.shape = field.shape.rank() == 0 ? Shape{most_} : Shape{most_, field.shape.dim(0)};
    fields_.push_back(std::move(field));
  }

  Status Begin(DataWriter& data) {
    for (OutgoingField& field : fields_) {
      SHOAL_ASSIGN_OR_RETURN(field.tensor, data.Declare(field.name, std::nullopt));
      SHOAL_RETURN_IF_ERROR(data.Write(field.tensor, field.dtype, field.shape, 0, {}));
    }
    return OkStatus();
  }

  Status Append(const RowBatch& batch, DataWriter& data) {
    const std::vector<int64_t>& keys = keys_of_(batch);
    if (keys.empty()) return OkStatus();
    // Each group in the batch, and how many keys it has there.
    std::vector<std::pair<int, size_t>> runs;
    for (const int64_t key : keys) {
      const int group = GroupOfKey(key);
      if (runs.empty() || runs.back().first != group) runs.emplace_back(group, 0);
      ++runs.back().second;
      ++offsets_[group + 1];
    }
    for (OutgoingField& field : fields_) {
      std::string_view bytes = field.bytes_of(batch);
      const int64_t width = field.shape.Product(1, field.shape.rank());
      SHOAL_RETURN_IF_ERROR(
          data.Write(field.tensor, field.dtype, field.shape, written_ * width, bytes));
      for (const auto& [group, count] : runs) {
        const size_t size = count * width * SizeOf(field.dtype);
        field.group_crcs[group] = Crc32c(bytes.substr(0, size), field.group_crcs[group]);
        bytes.remove_prefix(size);
      }
    }
    written_ += std::ssize(keys);
    return OkStatus();
  }

  // Adds its part to each column's checksums.
  Status End(std::vector<std::vector<uint32_t>>& checksums, DataWriter& data) {
    for (const OutgoingField& field : fields_) {
      data.Shorten(field.tensor, written_);
      for (int group = 0; group < kNumKeyGroups; ++group) {
        checksums[field.column][group] += field.group_crcs[group];
      }
    }
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    for (const std::string& name : offset_names_) {
      SHOAL_RETURN_IF_ERROR(data.WriteWhole(name, Tensor::Vector<int32_t>(offsets_)));
    }
    return OkStatus();
  }

 private:
  KeysOf keys_of_;
  int64_t most_;
  int64_t written_ = 0;
  std::vector<OutgoingField> fields_;
  std::vector<std::string> offset_names_;
  // Until End, the size of the group before.
  std::vector<int32_t> offsets_ = std::vector<int32_t>(kNumKeyGroups + 1);
};

// A delta leaves out the kinds of key of which it has none.
std::vector<OutgoingSection> SectionsOf(const ShardToWrite& shard) {
  const std::string& name = shard.columns.front();
  std::vector<OutgoingSection> sections;
  if (shard.info.is_whole || shard.most.rows > 0) {
    OutgoingSection& rows = sections.emplace_back(
        [](const RowBatch& b) -> auto& { return b.rows.keys; }, shard.most.rows);
    rows.AddUsage(name, kRowSuffixes, &RowBatch::rows);
    for (size_t i = 0; i < shard.columns.size(); ++i) {
      rows.AddKeys(shard.columns[i], i, kRowSuffixes);
      rows.AddField({StrCat(shard.columns[i], kValuesSuffix), i,
                     [i](const RowBatch& b) -> std::string_view { return b.columns[i]; },
                     shard.initial_rows.dtype(), Shape{shard.initial_rows.dim(1)}});
    }
  }
  if (shard.info.is_whole || shard.most.waiting > 0) {
    OutgoingSection& waiting = sections.emplace_back(
        [](const RowBatch& b) -> auto& { return b.waiting.keys; }, shard.most.waiting);
    waiting.AddKeys(name, 0, kWaitingSuffixes);
    waiting.AddUsage(name, kWaitingSuffixes, &RowBatch::waiting);
  }
  if (shard.most.removed > 0) {
    sections
        .emplace_back(
            [](const RowBatch& b) -> auto& { return b.removed; }, shard.most.removed)
        .AddKeys(name, 0, kRemovedSuffixes);
  }
  return sections;
}

// DeepRec gives a slot all the tensors of a table. Those that are of no use to it are empty here.
Status CompleteSlot(const std::string& slot, DataWriter& data) {
  for (const std::string_view suffix :
       {kRowSuffixes.versions, kRowSuffixes.counts, kWaitingSuffixes.keys,
        kWaitingSuffixes.versions, kWaitingSuffixes.counts}) {
    SHOAL_RETURN_IF_ERROR(data.WriteWhole(StrCat(slot, suffix), Tensor(DType::kInt64, {0})));
  }
  return data.WriteWhole(StrCat(slot, kWaitingSuffixes.offsets),
                         Tensor::Zeros(DType::kInt32, {kNumKeyGroups + 1}));
}

Status WriteDescription(const ShardToWrite& shard, DataWriter& data) {
  const std::string& name = shard.columns.front();
  const auto slots = std::span(shard.columns).subspan(1);
  SHOAL_RETURN_IF_ERROR(data.WriteWhole(StrCat(name, kInfoSuffix), shard.info.Encode()));
  SHOAL_RETURN_IF_ERROR(
      data.WriteWhole(StrCat(name, kSlotNamesSuffix), Tensor::Vector<std::string>(slots)));
  if (!shard.info.is_whole) return OkStatus();
  for (const std::string& slot : slots) SHOAL_RETURN_IF_ERROR(CompleteSlot(slot, data));
  return data.WriteWhole(StrCat(name, kInitialRowsSuffix), shard.initial_rows);
}

}  // namespace

Status WriteShard(const ShardToWrite& shard, FunctionRef<bool(RowBatch&)> next, DataWriter& data) {
  std::vector<OutgoingSection> sections = SectionsOf(shard);
  for (OutgoingSection& section : sections) SHOAL_RETURN_IF_ERROR(section.Begin(data));
  for (RowBatch batch; next(batch);) {
    for (OutgoingSection& section : sections) SHOAL_RETURN_IF_ERROR(section.Append(batch, data));
  }
  std::vector checksums(shard.columns.size(), std::vector<uint32_t>(kNumKeyGroups));
  for (OutgoingSection& section : sections) SHOAL_RETURN_IF_ERROR(section.End(checksums, data));
  for (size_t i = 0; i < shard.columns.size() && !sections.empty(); ++i) {
    // Not every release of TensorFlow can read an unsigned tensor.
    const auto* bits = reinterpret_cast<const int32_t*>(checksums[i].data());
    SHOAL_RETURN_IF_ERROR(data.WriteWhole(StrCat(shard.columns[i], kChecksumsSuffix),
                                          Tensor::Vector(std::span(bits, kNumKeyGroups))));
  }
  return WriteDescription(shard, data);
}

}  // namespace shoal
