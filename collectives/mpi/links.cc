// Transfers as non-blocking MPI messages, which are polled so that a wait can always end.
//
// The bytes pass through buffers of our own. MPI cannot cancel a message that is under way, and after a failure those
// buffers can be left to it, which the caller's could not.
#include "collectives/mpi/links.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <sstream>
#include <thread>

namespace paddle_dp {
namespace {

// Below Open MPI's eager limit for TCP. A larger message waits for a reply, which queues behind the payload that is
// coming the other way, and a link then runs at half its speed.
constexpr int64_t message_bytes = 60 << 10;

// The messages in one direction between this host and one other, in order.
struct Flow {
  int host;
  bool is_send;
  std::deque<std::span<std::byte>> unposted;
};

// Carries one message of a flow at a time.
struct Lane {
  Flow* flow = nullptr;
  std::span<std::byte> message;
  std::vector<std::byte> buffer = std::vector<std::byte>(message_bytes);
};

// The lanes of the exchanges that were given up. They are never freed.
struct Abandoned {
  std::deque<Lane> lanes;
  const Abandoned* earlier;
};
std::atomic<const Abandoned*> abandoned = nullptr;

class MpiLinks final : public Links {
 public:
  MpiLinks(MPI_Comm communicator, int host_count) : communicator_(communicator), peers_(host_count) {
    // Groups share the communicator. Each receiver chooses its own tag, so that the ranks need not agree on one.
    constexpr int tags = 32768;
    static std::atomic<int> groups = 0;
    own_.tag = groups++ % tags;
    MPI_Comm_rank(communicator_, &own_.rank);
    for (int host = 0; host < host_count; ++host) flows_.insert(flows_.end(), {{host, false}, {host, true}});
  }

  std::string address_for(int /*host*/) const override {
    return std::to_string(own_.rank) + " " + std::to_string(own_.tag);
  }

  void connect(const std::vector<std::string>& addresses) override {
    for (size_t host = 0; host < peers_.size(); ++host) {
      std::istringstream(addresses[host]) >> peers_[host].rank >> peers_[host].tag;
    }
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, LinkObserver& observer) override
      try {
    requests_.clear();
    open_lanes(receives, false);
    open_lanes(sends, true);
    complete(observer);
  } catch (...) {
    abandoned = new Abandoned{std::move(lanes_), abandoned};
    throw;
  }

 private:
  struct Address {
    int rank = 0;
    int tag = 0;
  };

  void open_lanes(std::span<const Transfer> transfers, bool is_send) {
    const auto flow_of = [&](const Transfer& transfer) -> Flow& {
      return flows_[2 * transfer.host + (is_send ? 1 : 0)];
    };
    for (const Transfer& transfer : transfers) {
      for (int64_t start = 0; start < transfer.bytes; start += message_bytes) {
        flow_of(transfer).unposted.emplace_back(transfer.data + start, std::min(message_bytes, transfer.bytes - start));
      }
    }
    const size_t lanes_of_a_flow = std::max<size_t>(2, 64 / peers_.size());
    for (const Transfer& transfer : transfers) {
      for (size_t i = 0; i < lanes_of_a_flow && !flow_of(transfer).unposted.empty(); ++i) {
        requests_.push_back(MPI_REQUEST_NULL);
        if (lanes_.size() < requests_.size()) lanes_.emplace_back();
        lanes_[requests_.size() - 1].flow = &flow_of(transfer);
        post_next(requests_.size() - 1);
      }
    }
  }

  void post_next(size_t index) {
    Lane& lane = lanes_[index];
    Flow& flow = *lane.flow;
    if (flow.unposted.empty()) return;
    lane.message = flow.unposted.front();
    flow.unposted.pop_front();
    const auto count = static_cast<int>(lane.message.size());
    const Address& peer = peers_[flow.host];
    if (flow.is_send) std::memcpy(lane.buffer.data(), lane.message.data(), count);
    const int code =
        flow.is_send
            ? MPI_Isend(lane.buffer.data(), count, MPI_BYTE, peer.rank, peer.tag, communicator_, &requests_[index])
            : MPI_Irecv(lane.buffer.data(), count, MPI_BYTE, peer.rank, own_.tag, communicator_, &requests_[index]);
    if (code != MPI_SUCCESS) throw LinkError(flow.host, mpi_error_text(code));
  }

  void complete(LinkObserver& observer) {
    using std::chrono::microseconds;
    std::vector<int> done(requests_.size());
    std::vector<MPI_Status> statuses(requests_.size());
    for (auto progressed = std::chrono::steady_clock::now();;) {
      int count = 0;
      const int code =
          MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count, done.data(), statuses.data());
      if (count == MPI_UNDEFINED) return;
      for (int i = 0; i < count; ++i) {
        const Lane& lane = lanes_[done[i]];
        if (code != MPI_SUCCESS && statuses[i].MPI_ERROR != MPI_SUCCESS)
          throw LinkError(lane.flow->host, mpi_error_text(statuses[i].MPI_ERROR));
        if (!lane.flow->is_send) std::memcpy(lane.message.data(), lane.buffer.data(), lane.message.size());
        post_next(done[i]);
      }
      const auto now = std::chrono::steady_clock::now();
      if (count > 0) {
        progressed = now;
        observer.on_progress();
      } else if (now - progressed > microseconds(100)) {
        const auto open = std::find_if(requests_.begin(), requests_.end(),
                                       [](MPI_Request request) { return request != MPI_REQUEST_NULL; });
        observer.on_waiting_for(lanes_[open - requests_.begin()].flow->host);
        std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>((now - progressed) / 8, microseconds(2000)));
      }
    }
  }

  MPI_Comm communicator_;
  Address own_;
  std::vector<Address> peers_;
  std::vector<Flow> flows_;
  std::deque<Lane> lanes_;
  std::vector<MPI_Request> requests_;  // Of the lanes in use.
};

}  // namespace

std::string mpi_error_text(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.substr(0, length);
}

bool mpi_is_broken() { return abandoned != nullptr; }

std::unique_ptr<Links> make_mpi_links(MPI_Comm communicator, int host_count) {
  return std::make_unique<MpiLinks>(communicator, host_count);
}

}  // namespace paddle_dp
