#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shoal/hosts.h"

namespace shoal::hosts::detail {

// What one host of a group tells another.
struct Message {
  enum class Kind : uint8_t {
    // The sender's part in one step of a round.
    kPart,
    // The round has failed with `code` and `text`. `value` lists the ranks of the missing hosts.
    kAlarm,
    // A host's note to itself that `sender` is gone, behind all that `sender` had sent.
    kLoss,
  };

  Kind kind = Kind::kPart;
  Host sender;
  int64_t round = 0;
  int64_t step = 0;
  Code code = Code::kOk;
  std::string text;
  Tensor value;
};

// A message as a queue's element. Numbers travel as bytes, so that one queue takes every type.
std::vector<DType> MessageTypes();
std::vector<Tensor> Pack(const Message& message);
// The value may be borrowed. Throws Error(kInvalidArgument) if Pack did not make `element`.
Message Unpack(const std::vector<Tensor>& element);

}  // namespace shoal::hosts::detail
