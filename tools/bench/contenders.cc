#include "tools/bench/contenders.h"

#include <cstdlib>
#include <cstring>
#include <future>
#include <map>

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/reduce_scatter.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <mpi.h>

#include "collectives/core/group.h"
#include "runtime/base/check.h"

namespace paddle_dp::bench {
namespace {

// Gloo's ranks all set their keys at the same points, so each `set` can be a collective.
class GatheringStore : public gloo::rendezvous::Store {
 public:
  explicit GatheringStore(const Communicator& world) : world_(world) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    for (int rank = 0; rank < world_.size(); ++rank) {
      const std::vector<char> name = from_rank(rank, {key.begin(), key.end()});
      values_[{name.begin(), name.end()}] = from_rank(rank, data);
    }
  }
  std::vector<char> get(const std::string& key) override { return values_.at(key); }
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  std::vector<char> from_rank(int rank, std::vector<char> bytes) const {
    const Tensor all =
        all_gather(world_, Tensor::wrap(bytes.data(), {rank == world_.rank() ? std::ssize(bytes) : 0}, uint8));
    return {all.data<char>(), all.data<char>() + all.numel()};
  }

  const Communicator& world_;
  std::map<std::string, std::vector<char>> values_;
};

// mpirun binds a rank to one core. Gloo is many times slower if its own thread is bound there too, or pre-empts it.
std::shared_ptr<gloo::transport::Device> make_gloo_device(const std::string& address) {
  return std::async(std::launch::async,
                    [&] {
                      cpu_set_t every_core;
                      std::memset(&every_core, 0xff, sizeof every_core);
                      sched_setaffinity(0, sizeof every_core, &every_core);
                      const sched_param no_priority{};
                      sched_setscheduler(0, SCHED_BATCH, &no_priority);
                      return gloo::transport::tcp::CreateDevice(address.c_str());
                    })
      .get();
}

}  // namespace

Contender our_contender(std::string name, const Communicator& world, Collective collective, const Tensor& buffer) {
  return {std::move(name), buffer, [=, part = own_part(world, buffer)](int root) {
            if (collective == Collective::allreduce) all_reduce(world, buffer);
            if (collective == Collective::broadcast) broadcast(world, buffer, root);
            if (collective == Collective::allgather) all_gather(world, part, buffer);
            if (collective == Collective::reduce_scatter) reduce_scatter(world, buffer, part);
          }};
}

MpiSession::MpiSession() {
  require(std::getenv("PMIX_RANK") != nullptr, "--compare needs mpirun, or srun --mpi=pmix, to start the ranks");
  MPI_Init(nullptr, nullptr);
}

// Finalising would wait for ranks that are still in a call.
MpiSession::~MpiSession() {
  if (std::uncaught_exceptions() == 0) MPI_Finalize();
}

struct Peers::Gloo {
  std::shared_ptr<gloo::rendezvous::Context> context;
};

Peers::Peers(const Communicator& world) : size_(world.size()), gloo_(std::make_unique<Gloo>()) {
  auto device = make_gloo_device(world.group().job().bind_address);
  GatheringStore store(world);
  gloo_->context = std::make_shared<gloo::rendezvous::Context>(world.rank(), world.size());
  gloo_->context->connectFullMesh(store, device);
}

Peers::~Peers() = default;

Contender Peers::mpi(Collective collective, const Tensor& buffer) const {
  const auto call = [collective, data = buffer.address(), count = static_cast<int>(buffer.numel()),
                     size = size_](int root) {
    if (collective == Collective::allreduce)
      MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (collective == Collective::broadcast) MPI_Bcast(data, count, MPI_FLOAT, root, MPI_COMM_WORLD);
    if (collective == Collective::allgather)
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, data, count / size, MPI_FLOAT, MPI_COMM_WORLD);
    if (collective == Collective::reduce_scatter)
      MPI_Reduce_scatter_block(MPI_IN_PLACE, data, count / size, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  };
  return {"mpi", buffer, call, true};
}

Contender Peers::gloo(Collective collective, const Tensor& buffer) const {
  const std::shared_ptr<gloo::Context> context = gloo_->context;
  auto* data = buffer.data<float>();
  const auto count = static_cast<int>(buffer.numel());
  if (collective == Collective::reduce_scatter) {
    const auto algorithm = std::make_shared<gloo::ReduceScatterHalvingDoubling<float>>(
        context, std::vector{data}, count, std::vector<int>(size_, count / size_));
    return {"gloo", buffer, [=](int /*root*/) { algorithm->run(); }, true};
  }
  return {
      "gloo", buffer, [=](int root) {
        if (collective == Collective::allreduce) {
          gloo::AllreduceOptions options(context);
          options.setOutput(data, count);
          options.setReduceFunction(static_cast<void (*)(void*, const void*, const void*, size_t)>(gloo::sum<float>));
          gloo::allreduce(options);
        } else if (collective == Collective::broadcast) {
          gloo::BroadcastOptions options(context);
          options.setOutput(data, count);
          options.setRoot(root);
          gloo::broadcast(options);
        } else {
          gloo::AllgatherOptions options(context);
          options.setOutput(data, count);
          gloo::allgather(options);
        }
      }};
}

}  // namespace paddle_dp::bench
