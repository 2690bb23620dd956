// Gloo's TCP transport, below its collectives.
#include "collectives/hosts/engine.h"

#include <sched.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <mutex>

#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Gloo writes to its sockets without MSG_NOSIGNAL. Its own thread inherits the mask.
class WithoutSigpipe {
 public:
  WithoutSigpipe() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  ~WithoutSigpipe() {
    constexpr timespec at_once{};
    if (sigismember(&before_, SIGPIPE) == 0) sigtimedwait(&pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

class GlooLinks final : public Links {
 public:
  GlooLinks(gloo::transport::Device& device, int host, int host_count)
      : context_(device.createContext(host, host_count)) {
    context_->setTimeout(std::chrono::seconds(10));  // Gloo waits five times as long for a connection.
    for (int peer = 0; peer < host_count; ++peer) {
      if (peer != host) context_->createPair(peer);
    }
  }

  std::string address_for(int host) const override {
    const std::vector<char> bytes = context_->getPair(host)->address().bytes();
    return {bytes.begin(), bytes.end()};
  }

  void connect(const std::vector<std::string>& addresses) override {
    const WithoutSigpipe guard;
    for (int host = 0; host < context_->size; ++host) {
      if (host == context_->rank) continue;
      with_host(host, [&] { context_->getPair(host)->connect({addresses[host].begin(), addresses[host].end()}); });
    }
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, LinkObserver& observer) override {
    const WithoutSigpipe guard;
    std::vector<Piece> pieces;
    // A receive sends a notice, which must not queue behind this host's payload.
    post(receives, false, pieces);
    post(sends, true, pieces);
    for (const Piece& piece : pieces) {
      while (!wait_for(piece)) observer.on_waiting_for(piece.host);
      observer.on_progress();
    }
  }

  void wake() override {
    const std::scoped_lock lock(mutex_);
    if (awaited_ == nullptr) return;
    awaited_->is_send ? awaited_->buffer->abortWaitSend() : awaited_->buffer->abortWaitRecv();
  }

 private:
  struct Piece {
    int host;
    bool is_send;
    std::unique_ptr<gloo::transport::UnboundBuffer> buffer;  // Gloo lets go of the memory when this is destroyed.
  };

  template <class Action>
  void with_host(int host, const Action& action) try {
    action();
  } catch (const std::exception& error) {
    await(nullptr);
    throw LinkError(host, error.what());
  }

  void post(std::span<const Transfer> transfers, bool is_send, std::vector<Piece>& pieces) {
    constexpr int64_t piece_bytes = 4 << 20;  // Each one that arrives counts as progress.
    for (const Transfer& transfer : transfers) {
      for (int64_t start = 0; start < transfer.bytes; start += piece_bytes) {
        pieces.push_back(
            {transfer.host, is_send,
             context_->createUnboundBuffer(transfer.data + start, std::min(piece_bytes, transfer.bytes - start))});
        gloo::transport::UnboundBuffer& buffer = *pieces.back().buffer;
        with_host(transfer.host, [&] { is_send ? buffer.send(transfer.host, 0) : buffer.recv(transfer.host, 0); });
      }
    }
  }

  // Returns false when woken. Gloo's own timeout would close every connection, so it is never reached.
  bool wait_for(const Piece& piece) {
    constexpr std::chrono::hours never{100'000};
    bool done = false;
    await(&piece);
    with_host(piece.host,
              [&] { done = piece.is_send ? piece.buffer->waitSend(never) : piece.buffer->waitRecv(never); });
    await(nullptr);
    return done;
  }

  void await(const Piece* piece) {
    const std::scoped_lock lock(mutex_);
    awaited_ = piece;
  }

  std::shared_ptr<gloo::transport::Context> context_;
  std::mutex mutex_;
  const Piece* awaited_ = nullptr;
};

// Gloo's thread spins while a caller holds a connection's lock. If it pre-empts that caller, a message takes a whole
// time slice. It inherits this policy, under which it does not.
std::shared_ptr<gloo::transport::Device> create_device(const std::string& bind_address) {
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  return gloo::transport::tcp::CreateDevice(bind_address.c_str());
}

class GlooEngine final : public Engine {
 public:
  explicit GlooEngine(std::string bind_address) : bind_address_(std::move(bind_address)) {}

  std::string name() const override { return "gloo"; }

  std::unique_ptr<Links> make_links(int host, int host_count) override try {
    const WithoutSigpipe guard;
    std::call_once(created_, [&] { device_ = std::async(std::launch::async, create_device, bind_address_).get(); });
    return std::make_unique<GlooLinks>(*device_, host, host_count);
  } catch (const std::exception& error) {
    fail<Error>("Gloo cannot listen at {} for {} other hosts: {}", bind_address_, host_count - 1, error.what());
  }

 private:
  std::string bind_address_;
  std::once_flag created_;  // Only ranks on a rail need the device and its thread.
  std::shared_ptr<gloo::transport::Device> device_;
};

}  // namespace

Engine* paddle_dp_new_gloo_engine(const char* bind_address) { return new GlooEngine(bind_address); }

}  // namespace paddle_dp
