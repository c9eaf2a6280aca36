#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel/resource.h"
#include "state/keyed_rows.h"

namespace shoal {

struct LookupSpec {
  // A fixed table is filled once. A dense one is a mutable one that is exported as buckets.
  enum class Kind : uint8_t { kFixed, kMutable, kDense };

  bool operator==(const LookupSpec& other) const = default;
  // For a spec that no op has checked. Fails with kInvalidArgument.
  Status Check() const;

  Kind kind = Kind::kFixed;
  DType key_dtype = DType::kInvalid;
  DType value_dtype = DType::kInvalid;
  Shape key_shape;
  Shape value_shape;
};

// "a mutable table from string[] to float32[8]".
std::string ToString(const LookupSpec& spec);

// A map from keys to values of one shape. Finds run at once, and each change is atomic: one that
// fails changes nothing. Every method checks the types and shapes that it is given, and fails with
// kInvalidArgument. Thread-safe.
class LookupTable : public Resource {
 public:
  static constexpr std::string_view kKind = "table";

  // A change of a mutable table, with which a copy of it can follow.
  struct Edit {
    enum class Kind : uint8_t { kInsert, kRemove, kReplaceAll };

    Kind kind = Kind::kInsert;
    Tensor keys;
    // It is empty for a removal.
    Tensor values;
  };

  explicit LookupTable(LookupSpec spec) : spec_(std::move(spec)) {}

  const LookupSpec& spec() const { return spec_; }
  // Whether it has ever been filled. Until then, a fixed table cannot be read.
  bool is_filled() const;
  int64_t size() const;
  Facts Describe() const override;
  size_t bytes() const override;
  // Roughly how many elements it touches to find these keys, or to insert them.
  int64_t CostOf(const Tensor& keys, bool inserts) const;

  // `defaults` is one value for all the keys that are missing, or one for each key.
  Result<Tensor> Find(const Tensor& keys, const Tensor& defaults) const;
  Status Insert(const Tensor& keys, const Tensor& values);
  Status Remove(const Tensor& keys);
  // Replaces the contents. A fixed table keeps those that it has, if they are as many, and fails
  // with kFailedPrecondition if a key has two values. If they are a file's lines, that failure
  // names the `file`.
  virtual Status Import(const Tensor& keys, const Tensor& values, std::string_view file = {});
  virtual Result<KeysAndValues> Export() const;
  // The same for a checkpoint, with no copy of the values. They are read in pieces while steps go
  // on, and a key that has left the table by then has the value with which it left.
  struct DeferredExport {
    Tensor keys;
    // All that it can do is Save.
    std::shared_ptr<Resource> values;
  };
  Result<DeferredExport> ExportDeferred();

  // The edits since the last call. There is no list at first, after an import, or once it has
  // outgrown the table; AsEdit then gives all of the table. Only one caller may use this.
  std::optional<std::vector<Edit>> TakeEdits();
  Edit AsEdit() const;
  Status Apply(const Edit& edit);

 protected:
  // For keys whose type and shape have been checked: whether the table may hold them.
  virtual Status CheckKeys(const Tensor& /*keys*/) const { return OkStatus(); }
  // One int64 or string for each such key, and the inverse.
  virtual Tensor Pack(const Tensor& keys) const;
  virtual Tensor Unpack(const Tensor& packed) const;
  // All of the table's keys as an export lists them, and the shape of the values that go with them.
  virtual std::pair<Tensor, Shape> ListForExport(const Tensor& keys) const;
  // The shape of the values of `keys`.
  Result<Shape> ValuesShape(const Tensor& keys) const;
  Status CheckEntries(const Tensor& keys, const Tensor& values) const;

 private:
  class DeferredValues;

  Result<Tensor> CheckAndPack(const Tensor& keys) const;
  void Clear() override;
  std::unique_ptr<KeyedRows> NewRows() const;
  Status CheckMutable() const;
  Status NotFilled() const;
  // Call it under the lock for writing.
  void Record(Edit::Kind kind, const Tensor& keys, const Tensor& values);
  std::shared_lock<std::shared_mutex> LockToRead() const;
  std::unique_lock<std::shared_mutex> LockToWrite();

  const LookupSpec spec_;
  // A writer holds this while it waits, so that readers who keep coming cannot starve it.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex mutex_;
  // Null until it is filled.
  std::shared_ptr<KeyedRows> rows_;
  // It changes under the turnstile and the lock for reading.
  std::vector<std::weak_ptr<DeferredValues>> deferred_;
  std::optional<std::vector<Edit>> edits_;
  size_t edit_bytes_ = 0;
};

}  // namespace shoal
