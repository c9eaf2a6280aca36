#include "net/network_thread.h"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/steady_timer.hpp>

#include "base/errors.h"
#include "base/log.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "net/timer.h"

namespace shoal {
namespace {

using Executor = asio::io_context::executor_type;
using Clock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Stream = asio::posix::basic_stream_descriptor<Executor>;

struct NetworkThread {
  NetworkThread() {
    StartThread("shoal-network", [this] {
      const auto keep_running = asio::make_work_guard(context);
      while (true) {
        try {
          context.run();
        } catch (const std::exception& error) {
          Log(LogLevel::kError, "dropped a connection that was being set up: ", error.what());
        }
      }
    });
  }

  asio::io_context context;
};

Executor NetworkExecutor() { return PerProcess<NetworkThread>().context.get_executor(); }

}  // namespace

void RunAfter(std::chrono::nanoseconds delay, std::function<void()> task) {
  const auto timer = std::make_shared<Timer>(NetworkExecutor(), delay);
  timer->async_wait([timer, task = std::move(task)](asio::error_code /*error*/) { task(); });
}

struct WaitableSocket::Watch {
  Stream stream{NetworkExecutor()};
  Timer timer{NetworkExecutor()};
  // Tells a timer that fired late from the timer of the current wait.
  int waits_ended = 0;
};

WaitableSocket::WaitableSocket(Descriptor socket)
    : socket_(std::move(socket)), watch_(std::make_shared<Watch>()) {
  watch_->stream.assign(socket_.get());
}

WaitableSocket::~WaitableSocket() { watch_->stream.release(); }

void WaitableSocket::Wait(Until until, TimePoint deadline, std::function<void(bool)> done) {
  const bool timed = deadline != TimePoint::max();
  if (timed) {
    watch_->timer.expires_at(deadline);
    watch_->timer.async_wait([watch = watch_, wait = watch_->waits_ended](asio::error_code error) {
      if (!error && wait == watch->waits_ended) watch->stream.cancel(error);
    });
  }
  watch_->stream.async_wait(
      until == Until::kReadable ? Stream::wait_read : Stream::wait_write,
      [watch = watch_, timed, done = std::move(done)](asio::error_code error) {
        if (timed) {
          ++watch->waits_ended;
          watch->timer.cancel();
        }
        done(!error);
      });
}

Descriptor WaitableSocket::Release() {
  watch_->stream.release();
  return std::move(socket_);
}

}  // namespace shoal
