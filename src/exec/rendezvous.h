#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>
#include <vector>

#include "exec/parcel.h"
#include "exec/token_flow.h"

namespace shoal {

// Where one step's feeds, Sends and Recvs meet the parcels addressed to them. Either may come
// first. Not thread-safe.
class Rendezvous {
 public:
  explicit Rendezvous(const Program& program) : program_(program), root_(program.ports.size()) {}

  bool IsEmpty() const { return occupied_ == 0; }

  // The parcel for `node`, if it is here; otherwise the node waits.
  std::optional<Parcel> TakeOrWait(uint32_t port, Activation node) {
    Slot& slot = SlotFor(port, node.iteration->key);
    if (!slot.parcel) {
      slot.waiter = node;
      ++occupied_;
      return std::nullopt;
    }
    std::optional<Parcel> parcel = std::exchange(slot.parcel, std::nullopt);
    Vacate(port, node.iteration->key);
    return parcel;
  }

  // The node that waits for `parcel`, if there is one; otherwise the parcel is moved in.
  std::optional<Activation> ClaimOrStore(Parcel& parcel) {
    Slot& slot = SlotFor(parcel.port, parcel.iteration);
    if (!slot.waiter) {
      slot.parcel = std::move(parcel);
      ++occupied_;
      return std::nullopt;
    }
    const std::optional<Activation> waiter = std::exchange(slot.waiter, std::nullopt);
    Vacate(parcel.port, parcel.iteration);
    return waiter;
  }

  std::vector<Activation> Waiters() const {
    std::vector<Activation> waiters;
    for (const Slot& slot : root_) {
      if (slot.waiter) waiters.push_back(*slot.waiter);
    }
    for (const auto& [key, slot] : in_loops_) {
      if (slot.waiter) waiters.push_back(*slot.waiter);
    }
    return waiters;
  }

 private:
  struct Slot {
    std::optional<Activation> waiter;
    std::optional<Parcel> parcel;
  };

  Slot& SlotFor(uint32_t port, uint64_t iteration) {
    return program_.ports[port].in_loop ? in_loops_[{port, iteration}] : root_[port];
  }
  void Vacate(uint32_t port, uint64_t iteration) {
    if (program_.ports[port].in_loop) in_loops_.erase({port, iteration});
    --occupied_;
  }

  const Program& program_;
  std::vector<Slot> root_;
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, Slot> in_loops_;
  size_t occupied_ = 0;
};

}  // namespace shoal
