#include "link/network_thread.h"

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/steady_timer.hpp>
#include <cstring>

#include "base/errors.h"
#include "base/log.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "link/network.h"

namespace shoal {
namespace {

using Executor = asio::io_context::executor_type;
using Clock = std::chrono::steady_clock;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Resolver = asio::ip::basic_resolver<asio::ip::tcp, Executor>;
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

// Asio's look-up thread inherits the signal mask of the thread that first calls this.
void ResolveOnNetworkThread(const Address& address, Deadline deadline,
                            std::function<void(Result<std::vector<SocketAddress>>)> done) {
  // A look-up cannot be interrupted, so it races a timer for the callback.
  struct Race {
    void Finish(Result<std::vector<SocketAddress>> result) {
      timer.cancel();
      if (done) std::exchange(done, nullptr)(std::move(result));
    }
    std::function<void(Result<std::vector<SocketAddress>>)> done;
    Resolver resolver{NetworkExecutor()};
    Timer timer{NetworkExecutor()};
  };
  const auto race = std::make_shared<Race>();
  race->done = std::move(done);
  race->timer.expires_at(deadline);
  race->timer.async_wait([race](asio::error_code /*cancelled*/) {
    race->Finish(Unavailable("looking up the host's name took too long"));
  });
  race->resolver.async_resolve(
      address.host, StrCat(address.port), Resolver::numeric_service,
      [race](asio::error_code error, const Resolver::results_type& results) {
        if (error) {
          return race->Finish(Unavailable("looking up the host's name failed: ", error.message()));
        }
        std::vector<SocketAddress> endpoints;
        for (const auto& result : results) {
          const asio::ip::tcp::endpoint found = result.endpoint();
          std::memcpy(&endpoints.emplace_back().v6, found.data(), found.size());
        }
        race->Finish(std::move(endpoints));
      });
}

}  // namespace

void RunAfter(std::chrono::nanoseconds delay, std::function<void()> task) {
  const auto timer = std::make_shared<Timer>(NetworkExecutor(), delay);
  timer->async_wait([timer, task = std::move(task)](asio::error_code /*error*/) { task(); });
}

void Resolve(const Address& address, Deadline deadline,
             std::function<void(Result<std::vector<SocketAddress>>)> done) {
  RunAfter({}, [address, deadline, done = std::move(done)] {
    std::vector<SocketAddress> known = EndpointsWithoutLookUp(address);
    if (!known.empty()) return done(std::move(known));
    ResolveOnNetworkThread(address, deadline, done);
  });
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

void WaitableSocket::Wait(Until until, Deadline deadline, std::function<void(bool)> done) {
  const bool timed = deadline != Deadline::max();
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
