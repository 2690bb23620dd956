#pragma once

#include <functional>
#include <memory>
#include <string>

#include <paddle_dp/collectives.h>

namespace paddle_dp::bench {

enum class Collective { allreduce, broadcast, allgather, reduce_scatter };

/// One library's in-place collective on one float32 buffer.
struct Contender {
  std::string name;
  Tensor buffer;
  std::function<void(int root)> call;
  /// Whether a reduce-scatter leaves this rank's part at the start of the buffer, and not in its place.
  bool moves_part_to_front = false;
};

Contender our_contender(std::string name, const Communicator& world, Collective collective, const Tensor& buffer);

/// Keeps MPI initialised, at its fastest thread level.
class MpiSession {
 public:
  MpiSession();
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
};

/// Open MPI and Gloo, called directly by the ranks of `world`. It needs an `MpiSession`.
class Peers {
 public:
  explicit Peers(const Communicator& world);
  ~Peers();

  Contender mpi(Collective collective, const Tensor& buffer) const;
  Contender gloo(Collective collective, const Tensor& buffer) const;

 private:
  struct Gloo;
  int size_;
  std::unique_ptr<Gloo> gloo_;
};

}  // namespace paddle_dp::bench
