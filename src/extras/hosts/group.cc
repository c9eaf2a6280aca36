// The collectives.

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "extras/hosts/meeting.h"
#include "tensor/storage.h"

namespace shoal::hosts {
namespace {

using detail::Meeting;
using detail::Message;
using detail::Round;

void Hold(Meeting& meeting, const std::string& call, const WaitOptions& options,
          FunctionRef<void(Round&)> play) {
  meeting.Hold(call, meeting.site().DeadlineOf(options), options.interrupted, play);
}

void CheckCanTravel(const Tensor& value) {
  if (IsPlain(value.dtype()) || value.dtype() == DType::kString) return;
  throw Error(InvalidArgument("hosts exchange tensors of numbers or strings, not ",
                              value.has_value() ? ToString(value.dtype()) : "empty ones"));
}

// Each step doubles the number of hosts that have the value. A place is a rank counted from `root`.
Tensor SpreadDownTree(Round& round, const Meeting& meeting, int root, Tensor value) {
  const int size = meeting.size();
  const int place = (meeting.rank() - root + size) % size;
  int64_t step = Round::kFirstFreeStep;
  for (int holders = 1; holders < size; holders *= 2, ++step) {
    if (place < holders && place + holders < size) {
      round.Send({(root + place + holders) % size}, step, value);
    } else if (place >= holders && place < 2 * holders) {
      value = round.Receive({(root + place - holders) % size}, step)[0].value;
    }
  }
  return value;
}

// The tensor is cut into a slice for each host. On its first trip round the ring a slice takes in
// every host's elements, and on its second every host copies the result.
Tensor ReduceRoundRing(Round& round, const Meeting& meeting, const Tensor& value,
                       const Callable& combine) {
  const int size = meeting.size();
  const int rank = meeting.rank();
  const Tensor flat = value.Reshaped({value.size()});
  const auto start_of = [&](int slice) {
    return flat.size() / size * slice + std::min<int64_t>(flat.size() % size, slice);
  };
  const auto own = [&](int slice) { return flat.Rows(start_of(slice), start_of(slice + 1)); };

  const int previous = (rank + size - 1) % size;
  if (previous != rank && flat.size() > 0) round.Reach(previous);

  int slice = rank;
  Tensor held = own(slice);
  int64_t step = Round::kFirstFreeStep;
  const auto pass_on = [&] {
    if (held.size() > 0) round.Send({(rank + 1) % size}, step, held);
    slice = (slice + size - 1) % size;
    held = own(slice);
    if (held.size() > 0) {
      const Message message = round.Receive({previous}, step)[0];
      if (message.value.dtype() != held.dtype() || message.value.shape() != held.shape())
        throw Error(InvalidArgument(message.sender, " sent a slice of the wrong type or size"));
      held = message.value;
    }
    ++step;
  };

  for (int hop = 1; hop < size; ++hop) {
    pass_on();
    held = combine.Run({held, own(slice)})[0];
  }
  Tensor result(value.dtype(), value.shape());
  for (int hop = 0; hop < size; ++hop) {
    if (hop > 0) pass_on();
    if (held.size() == 0) continue;
    const size_t offset = static_cast<size_t>(start_of(slice)) * SizeOf(value.dtype());
    std::memcpy(result.mutable_data<char>() + offset, held.raw(), held.byte_size());
  }
  return result;
}

struct ReductionNames {
  std::string_view word;
  std::string_view op;
};

ReductionNames NamesOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
      return {"sum", "AddV2"};
    case Reduction::kProduct:
      return {"product", "Mul"};
    case Reduction::kMin:
      return {"min", "Minimum"};
    case Reduction::kMax:
      return {"max", "Maximum"};
  }
  throw Error(InvalidArgument("there is no reduction ", static_cast<int>(reduction)));
}

}  // namespace

const std::string& Group::name() const { return meeting_->name(); }
const std::vector<Host>& Group::hosts() const { return meeting_->hosts(); }
std::vector<Host> Group::missing() const { return meeting_->missing(); }

void Group::Barrier(const WaitOptions& options) const {
  Hold(*meeting_, "barrier", options, [](Round& round) { round.CallTheRoll(); });
}

void Group::Join(const Host& waiter, const WaitOptions& options) const {
  const int rank = meeting_->RankOf(waiter);
  Hold(*meeting_, StrCat("join at ", waiter), options, [&](Round& round) { round.Join(rank); });
}

Tensor Group::Broadcast(const Tensor& value, const Host& root, const WaitOptions& options) const {
  const int root_rank = meeting_->RankOf(root);
  if (root_rank == meeting_->rank()) CheckCanTravel(value);
  Tensor result;
  Hold(*meeting_, StrCat("broadcast from ", root), options, [&](Round& round) {
    round.CallTheRoll();
    result = SpreadDownTree(round, *meeting_, root_rank, value);
  });
  return KeepInput(std::move(result));
}

std::vector<Tensor> Group::Gather(const Tensor& value, const Host& root,
                                  const WaitOptions& options) const {
  const int root_rank = meeting_->RankOf(root);
  CheckCanTravel(value);
  std::vector<Tensor> values;
  Hold(*meeting_, StrCat("gather to ", root), options, [&](Round& round) {
    round.CallTheRoll();
    if (root_rank != meeting_->rank()) return round.Send({root_rank}, Round::kFirstFreeStep, value);
    for (Message& message : round.Receive(round.others(), Round::kFirstFreeStep))
      values.push_back(KeepInput(std::move(message.value)));
    values.insert(values.begin() + root_rank, KeepInput(value));
  });
  return values;
}

Tensor Group::AllReduce(const Tensor& value, Reduction reduction,
                        const WaitOptions& options) const {
  const auto [word, op] = NamesOf(reduction);
  if (!IsPlain(value.dtype()) || value.dtype() == DType::kBool)
    throw Error(InvalidArgument("an all-reduce takes numbers, not ", value.dtype()));
  const Callable combine = meeting_->site().Elementwise(op, value.dtype());
  const std::string call = StrCat("all-reduce (", word, ") of ", value.dtype(), value.shape());
  Tensor result;
  Hold(*meeting_, call, options, [&](Round& round) {
    round.CallTheRoll();
    result = ReduceRoundRing(round, *meeting_, value, combine);
  });
  return result;
}

}  // namespace shoal::hosts
