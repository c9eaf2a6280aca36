#pragma once

#include <chrono>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/memory_limit.h"
#include "graph/dataflow.h"
#include "link/link.h"
#include "shoal/run_options.h"

// How values are written in a frame. Tensors go beside the header, so a graph's constants are not
// copied and have no size limit. Both ends are the same release, as the link's handshake ensures.
namespace shoal {

// A struct is written as its fields, which one overload lists for both directions.
#define SHOAL_FIELDS(Type, ...)                            \
  template <typename Self, typename Coder>                 \
  requires std::is_same_v<std::remove_const_t<Self>, Type> \
  void VisitFields(Self& self, Coder& coder) { coder(__VA_ARGS__); }

SHOAL_FIELDS(Endpoint, self.node, self.index)
SHOAL_FIELDS(NodeDef, self.name, self.op, self.inputs, self.device, self.attrs)
SHOAL_FIELDS(FunctionDef::Argument, self.name, self.dtype)
SHOAL_FIELDS(FunctionDef::Result, self.tensor, self.dtype)
SHOAL_FIELDS(FunctionDef, self.name, self.arguments, self.results, self.nodes, self.effects)
SHOAL_FIELDS(GraphDef, self.nodes)
SHOAL_FIELDS(OutputStats, self.slot, self.dtype, self.shape, self.bytes)
SHOAL_FIELDS(NodeStats, self.name, self.op, self.inputs, self.source_device, self.start_nanos,
             self.end_nanos, self.thread_id, self.outputs)
SHOAL_FIELDS(DeviceStats, self.device, self.nodes)
SHOAL_FIELDS(RunMetadata, self.step_stats, self.partition_graphs)
SHOAL_FIELDS(DeviceInfo, self.name, self.incarnation, self.link)
SHOAL_FIELDS(SessionOptions, self.allow_soft_placement, self.log_device_placement,
             self.isolate_session_state, self.operation_timeout, self.device_filters,
             self.place_pruned_graph, self.num_cpu_devices, self.cluster)

class Encoder {
 public:
  explicit Encoder(Frame& frame) : frame_(frame) {}

  template <typename... Values>
  void operator()(const Values&... values) {
    (Put(values), ...);
  }
  // Spares a tensor's reference count.
  void Move(Tensor tensor);

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      PutVarint(frame_.header, static_cast<uint64_t>(value));
    } else {
      VisitFields(value, *this);
    }
  }
  template <typename T>
  void Put(const std::vector<T>& values) {
    Put(values.size());
    for (const T& value : values) Put(value);
  }
  template <typename Key, typename Value>
  void Put(const std::map<Key, Value>& values) {
    Put(values.size());
    for (const auto& [key, value] : values) (*this)(key, value);
  }
  void Put(float value) { PutFixed(frame_.header, value); }
  void Put(double value) { PutFixed(frame_.header, value); }
  void Put(std::chrono::milliseconds time) { Put(time.count()); }
  void Put(const std::string& text) { PutString(frame_.header, text); }
  void Put(const Tensor& tensor) { Move(tensor); }
  void Put(const Shape& shape) { Put(PartialShape(shape)); }
  void Put(const PartialShape& shape);
  void Put(const Status& status);
  void Put(const Attrs& attrs);
  void Put(const AttrValue& value);
  void Put(const Function& function);

  Frame& frame_;
  // The frame's library: a function is written once, and from then on as its number.
  std::map<const FunctionDef*, size_t> functions_;
};

// Reads a frame that may be hostile, and takes its tensors. Check ok() before acting on the values.
class Decoder {
 public:
  explicit Decoder(Frame& frame)
      : bytes_(frame.header),
        tensors_(frame.tensors),
        dropped_(frame.dropped),
        is_incomplete_(!dropped_.empty() || frame.is_header_cut) {}

  bool ok() const { return bytes_.ok(); }
  bool AtEnd() const { return bytes_.remaining() == 0; }
  size_t num_tensors() const { return tensors_.size(); }
  // Whether the link had no memory for some tensors, which are then read without a value, or for
  // the end of a long header.
  bool is_incomplete() const { return is_incomplete_; }
  // What it dropped of the tensor that was read last.
  size_t last_dropped_bytes() const {
    return !dropped_.empty() && next_tensor_ > 0 ? dropped_[next_tensor_ - 1] : 0;
  }
  void Fail() { bytes_.Fail(); }

  template <typename... Values>
  void operator()(Values&... values) {
    (Get(values), ...);
  }
  template <typename T>
  T Read() {
    T value{};
    Get(value);
    return value;
  }
  // For the rest of a request, which may be as large as a graph. What it becomes counts against the
  // memory limit while it is read. Fails if that does not fit, or is incomplete.
  template <typename T>
  Result<T> ReadWithinLimit() {
    if (is_incomplete_) return Refusal();
    MemoryCharge charge;
    charge_ = &charge;
    T value = Read<T>();
    charge_ = nullptr;
    if (is_refused_) return Refusal();
    return value;
  }

 private:
  // Notes that the values which are being read take `bytes` more.
  void Hold(size_t bytes) {
    if (charge_ != nullptr && (uncharged_ += bytes) >= kChargeStepBytes) Charge();
  }
  void Charge();
  Status Refusal();

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(bytes_.Varint());
    } else {
      VisitFields(value, *this);
    }
  }
  template <typename T>
  void Get(std::vector<T>& values) {
    GetSeveral(bytes_.Count(), values);
  }
  template <typename T>
  void GetSeveral(size_t count, std::vector<T>& values) {
    for (; count > 0 && ok(); --count) {
      Hold(sizeof(T));
      values.push_back(Read<T>());
    }
  }
  template <typename Key, typename Value>
  void Get(std::map<Key, Value>& values) {
    for (size_t count = bytes_.Count(); count > 0 && ok(); --count) {
      Hold(2 * sizeof(std::pair<Key, Value>));
      Get(values[Read<Key>()]);
    }
  }
  void Get(float& value) { value = bytes_.Fixed<float>(); }
  void Get(double& value) { value = bytes_.Fixed<double>(); }
  void Get(std::chrono::milliseconds& time) { time = std::chrono::milliseconds(Read<int64_t>()); }
  void Get(std::string& text);
  void Get(Tensor& tensor);
  void Get(Shape& shape);
  void Get(PartialShape& shape);
  void Get(Status& status);
  void Get(Attrs& attrs);
  void Get(std::vector<NodeDef>& nodes);
  AttrValue ReadAttrValue();
  Function ReadFunction();

  static constexpr size_t kChargeStepBytes = size_t{256} << 10;

  ByteReader bytes_;
  std::vector<Tensor>& tensors_;
  const std::vector<size_t>& dropped_;
  const bool is_incomplete_;
  size_t next_tensor_ = 0;
  // Null except in ReadWithinLimit.
  MemoryCharge* charge_ = nullptr;
  size_t uncharged_ = 0;
  bool is_refused_ = false;
  // Each with how deep functions nest in it, itself included.
  std::vector<std::pair<Function, int>> functions_;
  // How many functions are being read, and the greatest depth among those that the innermost holds.
  int open_functions_ = 0;
  int inner_depth_ = 0;
};

template <typename... Values>
Frame Encode(const Values&... values) {
  Frame frame;
  Encoder{frame}(values...);
  return frame;
}

}  // namespace shoal
