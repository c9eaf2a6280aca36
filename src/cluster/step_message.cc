#include "cluster/step_message.h"

#include "tensor/elements.h"

namespace shoal {
namespace {

// Each piece starts with one of these, or with a Parcel::Kind.
constexpr uint8_t kOrderTag = 16;
constexpr uint8_t kReportTag = 17;

}  // namespace

void StepMessageWriter::Begin(StepId id) {
  frame_.header.reserve(120);
  Encoder{frame_}(MessageType::kStep, id);
}

void StepMessageWriter::Add(const StepOrder& order) { Encoder{frame_}(kOrderTag, order); }
void StepMessageWriter::Add(const StepReport& report) { Encoder{frame_}(kReportTag, report); }

void StepMessageWriter::Add(Parcel parcel) {
  Encoder{frame_}(parcel.kind, parcel.port, parcel.iteration, parcel.sent_nanos);
  if (!parcel.has_tensor()) return;
  if (frame_.tensors.empty()) frame_.tensors.reserve(12);
  Encoder{frame_}.Move(std::move(parcel.tensor));
}

StepMessage StepMessage::Read(Decoder& message, Connection& from) {
  StepMessage step;
  message(step.id);
  step.parcels.reserve(message.num_tensors());
  while (!message.AtEnd()) {
    const auto tag = message.Read<uint8_t>();
    if (tag == kOrderTag) {
      message(step.order.emplace());
    } else if (tag == kReportTag) {
      message(step.report.emplace());
    } else if (tag <= static_cast<uint8_t>(Parcel::Kind::kRequest)) {
      Parcel& parcel = step.parcels.emplace_back();
      parcel.kind = static_cast<Parcel::Kind>(tag);
      message(parcel.port, parcel.iteration, parcel.sent_nanos);
      if (parcel.has_tensor()) message(parcel.tensor);
      if (parcel.kind == Parcel::Kind::kPushed)
        parcel.credit = from.CreditFor(parcel.tensor.has_value() ? ContentBytes(parcel.tensor)
                                                                 : message.last_dropped_bytes());
    } else {
      message.Fail();
    }
  }
  return step;
}

}  // namespace shoal
