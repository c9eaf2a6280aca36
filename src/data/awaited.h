#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "base/guarded.h"
#include "base/threads.h"
#include "data/iterator.h"
#include "io/file_policy.h"

namespace shoal::data {

// The result of work that an iterator has started elsewhere. The work may outlive this object, so
// it must own all that it uses.
template <typename T>
class Awaited {
 public:
  bool is_started() const { return slot_ != nullptr; }

  // Returns the function to call with the result, once and from any thread.
  std::function<void(Result<T>)> Start(const IteratorContext& context) {
    slot_ = std::make_shared<Guarded<Slot>>();
    context_ = &context;
    return [slot = slot_](Result<T> result) {
      Waker waker;
      {
        auto locked = slot->Lock();
        locked->result = std::move(result);
        waker = std::move(locked->waker);
      }
      if (waker) waker();
    };
  }

  // Runs `work`, which returns a Result<T> and may wait for files, outside the compute pool.
  template <typename Work>
  void StartBlocking(const IteratorContext& context, std::shared_ptr<const FilePolicy> files,
                     Work work) {
    const auto attempt = [](Work& each) -> Result<T> {
      try {
        return each();
      } catch (const std::exception&) {
        return CurrentExceptionStatus();
      }
    };
    const auto finish = Start(context);
    try {
      ScheduleBlocking([=, files = std::move(files), work = std::move(work)]() mutable {
        const ScopedFilePolicy policy(files.get());
        finish(attempt(work));
      });
    } catch (const std::exception&) {
      finish(CurrentExceptionStatus());
    }
  }

  // Empty while the work goes on, whose end will then call the waker. Once it has given the
  // result, other work may be started.
  std::optional<Result<T>> Take() {
    std::optional<Result<T>> result;
    if (auto locked = slot_->Lock(); locked->result) {
      result = std::move(locked->result);
    } else {
      locked->waker = context_->waker();
    }
    if (result) slot_ = nullptr;
    return result;
  }

 private:
  struct Slot {
    std::optional<Result<T>> result;
    Waker waker;
  };

  std::shared_ptr<Guarded<Slot>> slot_;
  const IteratorContext* context_ = nullptr;
};

}  // namespace shoal::data
