#include "state/lookup_table.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/excerpt.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "state/deferred_values.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

std::string ElementText(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return Excerpt(tensor.strings()[index]);
  return Summarize(RowOf(tensor.Reshaped({tensor.size()}), index), 1);
}

// `rows` holds the last of the scalar `values` of each key.
Status CheckOneValueEach(const KeyedRows& rows, const Tensor& keys, const Tensor& values,
                         std::string_view file) {
  if (rows.size() == keys.size()) return OkStatus();
  const Tensor given = values.Reshaped({values.size()});
  Tensor kept(given.dtype(), given.shape());
  rows.Find(keys, given, kept);
  for (int64_t i = 0; i < given.size(); ++i) {
    if (Identical(given.Rows(i, i + 1), kept.Rows(i, i + 1))) continue;
    return FailedPrecondition(
        file.empty() ? "" : StrCat(file, ", line ", i + 1, ": "),
        "the table has a different value for the same key: ", ElementText(keys, i), " is given ",
        ElementText(given, i), " and later ", ElementText(kept, i));
  }
  return OkStatus();
}

}  // namespace

Status LookupSpec::Check() const {
  const bool has_keys =
      key_dtype == DType::kInt32 || key_dtype == DType::kInt64 || key_dtype == DType::kString;
  if (has_keys && (IsPlain(value_dtype) || value_dtype == DType::kString) &&
      key_shape.rank() <= (kind == Kind::kDense ? 1 : 0)) {
    return OkStatus();
  }
  return InvalidArgument("no look-up table can have those keys and values");
}

std::string ToString(const LookupSpec& spec) {
  constexpr std::string_view kKinds[] = {"fixed", "mutable", "dense"};
  return StrCat("a ", kKinds[static_cast<int>(spec.kind)], " table from ", spec.key_dtype,
                spec.key_shape, " to ", spec.value_dtype, spec.value_shape);
}

std::shared_lock<std::shared_mutex> LookupTable::LockToRead() const {
  const std::lock_guard turn(turnstile_);
  return std::shared_lock(mutex_);
}

std::unique_lock<std::shared_mutex> LookupTable::LockToWrite() {
  const std::lock_guard turn(turnstile_);
  return std::unique_lock(mutex_);
}

bool LookupTable::is_filled() const {
  const auto lock = LockToRead();
  return rows_ != nullptr;
}

int64_t LookupTable::size() const {
  const auto lock = LockToRead();
  return rows_ != nullptr ? rows_->size() : 0;
}

size_t LookupTable::bytes() const {
  const auto lock = LockToRead();
  return rows_ != nullptr ? rows_->bytes() : 0;
}

Resource::Facts LookupTable::Describe() const {
  const bool is_fixed = spec_.kind == LookupSpec::Kind::kFixed;
  return {{"size", size()}, {"initialized", is_fixed ? Fact(is_filled()) : Fact()}};
}

int64_t LookupTable::CostOf(const Tensor& keys, bool inserts) const {
  constexpr double kProbe = 16;
  constexpr double kBytesPerElement = 4;
  // Whoever would wait for a writer had better do so in the pool.
  const std::shared_lock lock(mutex_, std::try_to_lock);
  if (!lock) return INT32_MAX;
  const bool moves_rows = inserts && rows_ != nullptr && !rows_->HasRoomFor(keys.size());
  const auto count = static_cast<double>(keys.size() + (moves_rows ? rows_->size() : 0));
  const auto row = rows_ != nullptr ? static_cast<double>(rows_->max_row_bytes()) / kBytesPerElement
                                    : static_cast<double>(spec_.value_shape.num_elements());
  return static_cast<int64_t>(std::min<double>(count * (kProbe + row), INT32_MAX));
}

void LookupTable::Clear() {
  std::shared_ptr<KeyedRows> old;
  const auto lock = LockToWrite();
  old = std::move(rows_);
  edits_.reset();
}

std::unique_ptr<KeyedRows> LookupTable::NewRows() const {
  const bool is_number = spec_.key_dtype != DType::kString && spec_.key_shape.rank() == 0;
  return std::make_unique<KeyedRows>(is_number ? DType::kInt64 : DType::kString, spec_.value_dtype,
                                     spec_.value_shape.num_elements());
}

Result<Tensor> LookupTable::CheckAndPack(const Tensor& keys) const {
  SHOAL_RETURN_IF_ERROR(CheckKeys(keys));
  return Pack(keys);
}

Tensor LookupTable::Pack(const Tensor& keys) const {
  return keys.dtype() == DType::kInt32 ? Converted(keys, DType::kInt64) : keys;
}

Tensor LookupTable::Unpack(const Tensor& packed) const {
  return spec_.key_dtype == DType::kInt32 ? Converted(packed, DType::kInt32) : packed;
}

Result<Shape> LookupTable::ValuesShape(const Tensor& keys) const {
  const int batch_rank = keys.rank() - spec_.key_shape.rank();
  if (keys.dtype() != spec_.key_dtype || batch_rank < 0 ||
      !std::ranges::equal(keys.shape().dims().subspan(batch_rank), spec_.key_shape.dims())) {
    return InvalidArgument("the keys are ", keys.dtype(), keys.shape(), ", but '", key().name,
                           "' is ", spec_);
  }
  Shape shape(keys.shape().dims().first(batch_rank));
  for (const int64_t size : spec_.value_shape.dims()) shape.Append(size);
  return shape;
}

Status LookupTable::CheckEntries(const Tensor& keys, const Tensor& values) const {
  SHOAL_ASSIGN_OR_RETURN(const Shape shape, ValuesShape(keys));
  if (values.dtype() == spec_.value_dtype && values.shape() == shape) return OkStatus();
  return InvalidArgument("the values must be ", spec_.value_dtype, shape, ", not ", values.dtype(),
                         values.shape());
}

Status LookupTable::CheckMutable() const {
  if (spec_.kind != LookupSpec::Kind::kFixed) return OkStatus();
  return Unimplemented("'", key().name, "' is ", spec_, "; only a mutable one can be changed");
}

Status LookupTable::NotFilled() const {
  return FailedPrecondition("Table not initialized: '", key().name,
                            "'. Run tf.tables_initializer() first");
}

Result<Tensor> LookupTable::Find(const Tensor& keys, const Tensor& defaults) const {
  SHOAL_ASSIGN_OR_RETURN(Shape shape, ValuesShape(keys));
  if (defaults.dtype() != spec_.value_dtype ||
      (defaults.size() != spec_.value_shape.num_elements() && defaults.shape() != shape)) {
    return InvalidArgument("the default must be ", spec_.value_dtype, spec_.value_shape, " or ",
                           shape, ", not ", defaults.dtype(), defaults.shape());
  }
  SHOAL_ASSIGN_OR_RETURN(const Tensor packed, CheckAndPack(keys));
  Tensor result(spec_.value_dtype, std::move(shape));
  const auto lock = LockToRead();
  if (rows_ != nullptr) {
    rows_->Find(packed, defaults, result);
  } else if (spec_.kind == LookupSpec::Kind::kFixed) {
    return NotFilled();
  } else {
    NewRows()->Find(packed, defaults, result);
  }
  return result;
}

Status LookupTable::Insert(const Tensor& keys, const Tensor& values) {
  SHOAL_RETURN_IF_ERROR(CheckMutable());
  SHOAL_RETURN_IF_ERROR(CheckEntries(keys, values));
  SHOAL_ASSIGN_OR_RETURN(const Tensor packed, CheckAndPack(keys));
  const auto lock = LockToWrite();
  if (rows_ == nullptr) rows_ = NewRows();
  rows_->Insert(packed, values);
  Record(Edit::Kind::kInsert, keys, values);
  return OkStatus();
}

Status LookupTable::Remove(const Tensor& keys) {
  SHOAL_RETURN_IF_ERROR(CheckMutable());
  SHOAL_RETURN_IF_ERROR(ValuesShape(keys).status());
  SHOAL_ASSIGN_OR_RETURN(const Tensor packed, CheckAndPack(keys));
  const auto lock = LockToWrite();
  if (rows_ == nullptr) return OkStatus();
  for (const std::weak_ptr<DeferredValues>& each : deferred_) {
    if (const std::shared_ptr<DeferredValues> values = each.lock()) values->KeepLeaving(packed);
  }
  rows_->Remove(packed);
  Record(Edit::Kind::kRemove, keys, Tensor(DType::kInt64, {0}));
  if (rows_->size() == 0) rows_ = nullptr;
  return OkStatus();
}

Status LookupTable::Import(const Tensor& keys, const Tensor& values, std::string_view file) {
  SHOAL_RETURN_IF_ERROR(CheckEntries(keys, values));
  SHOAL_ASSIGN_OR_RETURN(const Tensor packed, CheckAndPack(keys));
  const bool is_fixed = spec_.kind == LookupSpec::Kind::kFixed;
  std::shared_ptr<KeyedRows> rows = NewRows();
  rows->Insert(packed, values);
  if (is_fixed) SHOAL_RETURN_IF_ERROR(CheckOneValueEach(*rows, packed, values, file));
  const auto lock = LockToWrite();
  if (!is_fixed || rows_ == nullptr) {
    rows_.swap(rows);
    edits_.reset();
  } else if (rows_->size() != rows->size()) {
    return FailedPrecondition("the table '", key().name, "' is already initialized, with ",
                              rows_->size(), " keys rather than ", rows->size());
  }
  return OkStatus();
}

void LookupTable::Record(Edit::Kind kind, const Tensor& keys, const Tensor& values) {
  constexpr size_t kShortListBytes = size_t{1} << 20;
  // The list stays away if there is no memory to add to it.
  std::optional<std::vector<Edit>> edits = std::exchange(edits_, std::nullopt);
  if (!edits) return;
  edit_bytes_ += sizeof(Edit) + ContentBytes(keys) + ContentBytes(values);
  if (edit_bytes_ > kShortListBytes + rows_->bytes()) return;
  try {
    edits->push_back({kind, KeepInput(keys), KeepInput(values)});
  } catch (const Error&) {
    return;
  }
  edits_ = std::move(edits);
}

std::optional<std::vector<LookupTable::Edit>> LookupTable::TakeEdits() {
  const auto lock = LockToWrite();
  edit_bytes_ = 0;
  return std::exchange(edits_, std::vector<Edit>());
}

LookupTable::Edit LookupTable::AsEdit() const {
  KeysAndValues all = LookupTable::Export().ValueOrThrow();
  return {Edit::Kind::kReplaceAll, std::move(all.keys), std::move(all.values)};
}

Status LookupTable::Apply(const Edit& edit) {
  if (edit.kind == Edit::Kind::kReplaceAll) return LookupTable::Import(edit.keys, edit.values);
  return edit.kind == Edit::Kind::kRemove ? Remove(edit.keys) : Insert(edit.keys, edit.values);
}

std::pair<Tensor, Shape> LookupTable::ListForExport(const Tensor& keys) const {
  Shape shape = spec_.value_shape;
  shape.Insert(0, keys.dim(0));
  return {keys, std::move(shape)};
}

Result<LookupTable::DeferredExport> LookupTable::ExportDeferred() {
  const auto self = std::static_pointer_cast<const LookupTable>(shared_from_this());
  // Writers wait for either lock, and other exports for the turnstile.
  std::unique_lock turn(turnstile_);
  std::shared_lock lock(mutex_);
  if (rows_ == nullptr && spec_.kind == LookupSpec::Kind::kFixed) return NotFilled();
  const auto values = std::make_shared<DeferredValues>(self, rows_ != nullptr ? rows_ : NewRows());
  std::erase_if(deferred_, [](const auto& each) { return each.expired(); });
  deferred_.push_back(values);
  turn.unlock();
  const Tensor packed = values->rows().ExportKeys();
  lock.unlock();
  auto [keys, shape] = ListForExport(Unpack(packed));
  values->Begin(keys, std::move(shape));
  return DeferredExport{std::move(keys), values};
}

Result<KeysAndValues> LookupTable::Export() const {
  auto lock = LockToRead();
  if (rows_ == nullptr && spec_.kind == LookupSpec::Kind::kFixed) return NotFilled();
  const KeysAndValues all = rows_ != nullptr ? rows_->Export() : NewRows()->Export();
  lock.unlock();
  auto [keys, shape] = LookupTable::ListForExport(Unpack(all.keys));
  return KeysAndValues{std::move(keys), all.values.Reshaped(std::move(shape))};
}

}  // namespace shoal
