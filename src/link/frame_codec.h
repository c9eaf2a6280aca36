#pragma once

#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "link/channel.h"
#include "tensor/packed_strings.h"

// A frame travels as a head and its bulk. The head holds a list of the tensors' types and shapes,
// the header, and the tensors' elements, unless they are plain and many. The list then gives a
// ticket instead, and the elements' offset in that loan. Those with a ticket of 0 are the bulk,
// which follows the head, end to end. The list comes first so that a receiver without memory for
// the rest can still follow the stream, and tell what the frame was for.
//
// Variants, and strings that are many or long, are packed: their bytes travel as those of one or
// two uint8 vectors would. A sender that has no memory for packing a tensor says so in its place.

namespace shoal {

// Appends the head to `head`, and returns the tensors whose bytes must follow it.
std::vector<Tensor> EncodeFrame(const Frame& frame, Channel& channel, std::string& head);

struct DecodedFrame {
  // A tensor of `frame` that is still to be unpacked. A variant has only `parts.elements`.
  struct Packed {
    size_t index;
    DType dtype;
    Shape shape;
    // Its ContentBytes.
    size_t bytes;
    PackedStrings parts;
  };

  Frame frame;
  std::list<Packed> packed;
  // The tensors of `frame`, and parts of `packed`, that wait for their bytes, in order.
  std::vector<Tensor*> unfilled;
  // The bytes that follow the head. If `unfilled` is empty, they are to be dropped.
  size_t bulk_bytes = 0;
};

// `head` may be hostile, but must not lie in shared memory. If it `is_cut`, its end was dropped for
// want of memory, and so are the frame's tensors. Fails with kUnavailable.
Result<DecodedFrame> DecodeFrame(std::string_view head, bool is_cut, Channel& channel);

// Completes `decoded.frame` once nothing is unfilled. Fails with kUnavailable.
Status UnpackFrame(DecodedFrame& decoded);

// To be called on a plain tensor once a peer's bytes are in it.
void SanitizeElements(Tensor& tensor);

// The size of this host's memory, which no tensor can exceed.
size_t PhysicalMemoryBytes();

}  // namespace shoal
