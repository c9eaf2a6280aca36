#include "shoal/timeline.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/str_cat.h"
#include "graph/device_name.h"

namespace shoal {
namespace {

using Json = nlohmann::json;

constexpr int64_t kNanosPerDay = int64_t{86'400} * 1'000'000'000;

// A node's run or a transfer, with its place in the picture.
struct Slice {
  bool is_transfer() const { return !stats->source_device.empty(); }

  const NodeStats* stats;
  // From the origin.
  int64_t start;
  int64_t end;
  int row = 0;
};

// One task.
struct Lane {
  // The slice that had last begun to provide `tensor` by `time`, if any.
  const Slice* Provider(std::string_view tensor, int64_t time) const;

  int id = 0;
  // In order of their start.
  std::vector<Slice> slices;
  // By the name of the node that ran, or of the tensor that arrived.
  std::map<std::string, std::vector<const Slice*>, std::less<>> providers;
};

// "node:1" is output 1 of the node; "node" is output 0; "^node" is a control edge.
struct TensorName {
  explicit TensorName(std::string_view text) : node(text.substr(0, text.find(':'))) {
    if (node.size() < text.size()) std::from_chars(&text[node.size()] + 1, text.end(), slot);
    if (node.starts_with('^')) {
      node.remove_prefix(1);
      slot = -1;
    }
  }
  std::string Canonical() const { return StrCat(node, ":", slot); }

  std::string_view node;
  int slot = 0;
};

std::string_view MovedTensor(const NodeStats& transfer) {
  return transfer.inputs.empty() ? std::string_view() : transfer.inputs.front();
}

const Slice* Lane::Provider(std::string_view tensor, int64_t time) const {
  const TensorName name(tensor);
  auto found = providers.find(name.node);
  if (found == providers.end()) found = providers.find(name.Canonical());
  if (found == providers.end()) return nullptr;
  const auto later = std::partition_point(found->second.begin(), found->second.end(),
                                          [&](const Slice* slice) { return slice->start <= time; });
  return later == found->second.begin() ? nullptr : *std::prev(later);
}

// "job:ps/task:0". Perfetto takes a title that starts with a slash for a path, and shows its end.
std::string LaneTitle(const std::string& device) {
  const Result<DeviceName> name = DeviceName::Parse(device);
  return name.ok() && name->job && name->task ? TaskName(*name->job, *name->task).substr(1)
                                              : device;
}

class TraceWriter {
 public:
  explicit TraceWriter(const RunMetadata& metadata) {
    for (const DeviceStats& device : metadata.step_stats) {
      for (const NodeStats& node : device.nodes) {
        origin_ = std::min(origin_, std::max<int64_t>(node.start_nanos, 0));
      }
    }
    origin_ -= origin_ % kNanosPerDay;
    for (const DeviceStats& device : metadata.step_stats) {
      Lane& lane = lanes_[device.device];
      for (const NodeStats& node : device.nodes) {
        // Two hosts' clocks may make a transfer end before it starts.
        const int64_t start = std::max(node.start_nanos, origin_) - origin_;
        const int64_t end = std::max(node.end_nanos, start + origin_) - origin_;
        lane.slices.push_back({&node, start, end});
        if (!node.source_device.empty()) lanes_.try_emplace(node.source_device);
      }
    }
  }

  std::string Write(const TimelineOptions& options) {
    for (auto& [device, lane] : lanes_) {
      lane.id = next_id_++;
      Describe("process_name", lane, 0, {{"name", LaneTitle(device)}});
      Describe("process_sort_index", lane, 0, {{"sort_index", lane.id}});
      Arrange(lane);
    }
    for (const auto& [device, lane] : lanes_) {
      for (const Slice& slice : lane.slices) {
        DrawSlice(lane, slice);
        if (options.show_dataflow && slice.is_transfer()) DrawArrow(lane, slice);
      }
      if (options.show_memory) PlotMemory(lane);
    }
    return StrCat("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n", events_, "\n]}\n");
  }

 private:
  static double Micros(int64_t nanos) { return static_cast<double>(nanos) / 1000; }

  void Emit(const char* phase, std::string_view name, const Lane& lane, int row, Json event) {
    event["ph"] = phase;
    event["name"] = name;
    event["pid"] = lane.id;
    event["tid"] = row;
    if (!events_.empty()) events_ += ",\n";
    events_ += event.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  }

  void Describe(const char* what, const Lane& lane, int row, Json value) {
    Emit("M", what, lane, row, {{"args", std::move(value)}});
  }

  void Arrange(Lane& lane) {
    std::stable_sort(lane.slices.begin(), lane.slices.end(),
                     [](const Slice& a, const Slice& b) { return a.start < b.start; });
    FillRows(lane, /*transfers=*/false);
    FillRows(lane, /*transfers=*/true);
    for (const Slice& slice : lane.slices) {
      const std::string provides = slice.is_transfer()
                                       ? TensorName(MovedTensor(*slice.stats)).Canonical()
                                       : slice.stats->name;
      lane.providers[provides].push_back(&slice);
    }
  }

  // Viewers cannot draw slices that overlap, so each takes the first row that is free.
  void FillRows(Lane& lane, bool transfers) {
    const int first_row = next_id_;
    std::vector<int64_t> ends;
    for (Slice& slice : lane.slices) {
      if (slice.is_transfer() != transfers) continue;
      auto free =
          std::find_if(ends.begin(), ends.end(), [&](int64_t end) { return end < slice.start; });
      if (free == ends.end()) {
        free = ends.emplace(ends.end());
        const int row = next_id_++;
        Describe("thread_name", lane, row, {{"name", transfers ? "transfers in" : "nodes"}});
        Describe("thread_sort_index", lane, row, {{"sort_index", row}});
      }
      *free = slice.end;
      slice.row = first_row + static_cast<int>(free - ends.begin());
    }
  }

  void DrawSlice(const Lane& lane, const Slice& slice) {
    const NodeStats& stats = *slice.stats;
    Json details = {{"name", stats.name}, {"op", stats.op}};
    for (size_t i = 0; i < stats.inputs.size(); ++i) details[StrCat("input", i)] = stats.inputs[i];
    for (const OutputStats& output : stats.outputs) {
      details[StrCat("output", output.slot)] =
          StrCat(output.dtype, output.shape, ", ", output.bytes, " bytes");
    }
    if (slice.is_transfer()) details["from"] = stats.source_device;
    Emit("X", slice.is_transfer() ? MovedTensor(stats) : stats.op, lane, slice.row,
         {{"cat", slice.is_transfer() ? "Transfer" : "Op"},
          {"ts", Micros(slice.start)},
          {"dur", Micros(slice.end - slice.start)},
          {"args", std::move(details)}});
  }

  // A viewer ties each end of an arrow to the slice around it. A fed tensor has no such slice.
  void DrawArrow(const Lane& lane, const Slice& transfer) {
    const std::string_view tensor = MovedTensor(*transfer.stats);
    const Lane& source = lanes_.at(transfer.stats->source_device);
    const Slice* maker = source.Provider(tensor, transfer.start);
    if (maker == nullptr) return;
    const auto just_inside = [](const Slice& slice) {
      return std::max(slice.start, slice.end - 1);
    };
    const int64_t arrival = just_inside(transfer);
    Json end = {{"cat", "DataFlow"}, {"id", ++arrow_count_}};
    end["ts"] = Micros(std::min(just_inside(*maker), arrival));
    Emit("s", tensor, source, maker->row, end);
    end["ts"] = Micros(arrival);
    end["bp"] = "e";
    Emit("f", tensor, lane, transfer.row, std::move(end));
  }

  void PlotMemory(const Lane& lane) {
    // By the slice that provided a tensor, and the tensor's slot there.
    std::map<std::pair<const Slice*, int>, int64_t> last_use;
    for (const Slice& slice : lane.slices) {
      if (slice.is_transfer()) continue;
      for (const std::string& input : slice.stats->inputs) {
        const Slice* provider = lane.Provider(input, slice.start);
        if (provider == nullptr) continue;
        int64_t& until = last_use[{provider, provider->is_transfer() ? 0 : TensorName(input).slot}];
        until = std::max(until, slice.end);
      }
    }
    std::map<int64_t, double> changes;
    for (const Slice& slice : lane.slices) {
      for (const OutputStats& output : slice.stats->outputs) {
        const int64_t used_until = last_use[{&slice, slice.is_transfer() ? 0 : output.slot}];
        changes[slice.start] += static_cast<double>(output.bytes);
        changes[std::max(slice.end, used_until)] -= static_cast<double>(output.bytes);
      }
    }
    double bytes = 0;
    for (const auto& [time, change] : changes) {
      bytes += change;
      Emit("C", "tensors", lane, 0,
           {{"cat", "Memory"}, {"ts", Micros(time)}, {"args", {{"bytes", bytes}}}});
    }
  }

  // Unix time has too many digits for the doubles in which viewers hold microseconds.
  int64_t origin_ = std::numeric_limits<int64_t>::max();
  std::map<std::string, Lane> lanes_;
  std::string events_;
  // Viewers take lanes for processes and rows for threads, which share one range of numbers.
  int next_id_ = 1;
  int arrow_count_ = 0;
};

}  // namespace

std::string ChromeTrace(const RunMetadata& metadata, const TimelineOptions& options) {
  return TraceWriter(metadata).Write(options);
}

}  // namespace shoal
