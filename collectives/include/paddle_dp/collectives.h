#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include <paddle_dp/communicator.h>
#include <paddle_dp/selected_rows.h>

/// @file
/// Every rank of `world` calls the same collective with the same type, number of elements, op and root. If they do not,
/// or a peer is lost, all throw `CommunicationError`. Tensors may be strided, empty, and on any device.
/// A blocking call and its `start_` form are the same collective, and calls take effect in the order made.

namespace paddle_dp {

/// Reductions give the same bits on every rank. 16-bit types are accumulated in float32, integers wrap, `min` and `max`
/// keep a NaN, `mean` needs a floating type, and the bitwise ops any other. Of bools, `sum` and `max` are "or", and
/// `product` and `min` are "and".
enum class ReduceOp : uint8_t { sum, mean, min, max, product, bitwise_and, bitwise_or, bitwise_xor };

/// How axis 0 of a tensor is cut into consecutive parts, one for each rank. Empty stands for `even_lengths`.
using Lengths = std::vector<int64_t>;

/// `parts` lengths that add up to `total` and differ by at most one, the longer ones first.
Lengths even_lengths(int64_t total, int parts);

/// A view of this rank's part of `whole`. Given as `part` below, it makes the collective work in place.
Tensor own_part(const Communicator& world, const Tensor& whole, const Lengths& lengths = {});

/// A started collective. It holds its tensors; leave them alone until it is done. Default-constructed, it is done.
class Work {
 public:
  Work() = default;

  /// Throws what the collective threw. On a card, later work on the compute stream sees the result.
  void wait() const;
  /// Whether it has ended within `timeout`. If so, `wait` returns or throws at once.
  bool wait_for(std::chrono::duration<double> timeout) const;
  bool done() const;
  /// Calls `callback` when it is done, with null or with what `wait` throws: on a thread of the communicator's, or at
  /// once on this one. The callback must not make a call or wait for one. On a card, `wait` must still follow.
  void then(std::function<void(std::exception_ptr)> callback) const;
  /// For a receive that is done: the rank that has sent.
  int source() const;

  /// For the library's own use.
  class Pending;
  explicit Work(std::shared_ptr<Pending> pending) : pending_(std::move(pending)) {}

 private:
  std::shared_ptr<Pending> pending_;
};

/// Returns when every rank has called it.
void barrier(const Communicator& world);
[[nodiscard]] Work start_barrier(const Communicator& world);

/// Overwrites `tensor` with that of `root`.
void broadcast(const Communicator& world, const Tensor& tensor, int root = 0);
[[nodiscard]] Work start_broadcast(const Communicator& world, const Tensor& tensor, int root = 0);

/// Overwrites `tensor` with the element-wise reduction of all ranks' tensors.
void all_reduce(const Communicator& world, const Tensor& tensor, ReduceOp op = ReduceOp::sum);
[[nodiscard]] Work start_all_reduce(const Communicator& world, const Tensor& tensor, ReduceOp op = ReduceOp::sum);

/// Overwrites the `tensor` of `root` with the reduction. The other ranks' stay as they are.
void reduce(const Communicator& world, const Tensor& tensor, int root = 0, ReduceOp op = ReduceOp::sum);
[[nodiscard]] Work start_reduce(const Communicator& world, const Tensor& tensor, int root = 0,
                                ReduceOp op = ReduceOp::sum);

/// Fills the `whole` of `root` with every rank's `part`. Only the root's `whole` and `lengths` are used.
void gather(const Communicator& world, const Tensor& part, const Tensor& whole, int root = 0,
            const Lengths& lengths = {});
[[nodiscard]] Work start_gather(const Communicator& world, const Tensor& part, const Tensor& whole, int root = 0,
                                const Lengths& lengths = {});

/// Fills every rank's `part` from the `whole` of `root`. Only the root's `whole` and `lengths` are used.
void scatter(const Communicator& world, const Tensor& whole, const Tensor& part, int root = 0,
             const Lengths& lengths = {});
[[nodiscard]] Work start_scatter(const Communicator& world, const Tensor& whole, const Tensor& part, int root = 0,
                                 const Lengths& lengths = {});

/// Writes this rank's part of the reduction of `whole` to `part`, and nothing else.
void reduce_scatter(const Communicator& world, const Tensor& whole, const Tensor& part, ReduceOp op = ReduceOp::sum,
                    const Lengths& lengths = {});
[[nodiscard]] Work start_reduce_scatter(const Communicator& world, const Tensor& whole, const Tensor& part,
                                        ReduceOp op = ReduceOp::sum, const Lengths& lengths = {});

/// Fills `whole` with every rank's `part`.
void all_gather(const Communicator& world, const Tensor& part, const Tensor& whole, const Lengths& lengths = {});
[[nodiscard]] Work start_all_gather(const Communicator& world, const Tensor& part, const Tensor& whole,
                                    const Lengths& lengths = {});
/// The ranks' tensors joined along axis 0, whose lengths may differ. A scalar counts as a tensor of length 1.
Tensor all_gather(const Communicator& world, const Tensor& part);

/// Sends part `r` of `input` to rank `r`, and fills part `r` of `output` from rank `r`. The two must not overlap.
void all_to_all(const Communicator& world, const Tensor& input, const Tensor& output, const Lengths& send_lengths = {},
                const Lengths& receive_lengths = {});
[[nodiscard]] Work start_all_to_all(const Communicator& world, const Tensor& input, const Tensor& output,
                                    const Lengths& send_lengths = {}, const Lengths& receive_lengths = {});
/// The `receive_lengths` that match the ranks' `send_lengths`.
Lengths exchange_lengths(const Communicator& world, const Lengths& send_lengths);

inline constexpr int any_source = -1;

/// Point-to-point messages, in which only two ranks take part. They are independent of the order of the collectives,
/// and any thread may call. A receive takes the oldest message with its `tag` from its `source`, and both must have the
/// same type and number of elements. A send ends when the message has been received, so two ranks that exchange
/// messages use the `start_` forms. A rank may send to itself.
void send(const Communicator& world, const Tensor& tensor, int destination, int tag = 0);
[[nodiscard]] Work start_send(const Communicator& world, const Tensor& tensor, int destination, int tag = 0);
/// Returns the rank that has sent.
int receive(const Communicator& world, const Tensor& tensor, int source = any_source, int tag = 0);
[[nodiscard]] Work start_receive(const Communicator& world, const Tensor& tensor, int source = any_source, int tag = 0);

/// The sum or mean of the ranks' tables: every row that any rank has touched, once, in ascending order, with the same
/// bits on every rank. The ranks agree on height, width and type. 16-bit values are added in float32 and rounded once.
[[nodiscard]] SelectedRows all_reduce(const Communicator& world, const SelectedRows& sparse,
                                      ReduceOp op = ReduceOp::sum);
/// The merged rows of `root`. On other ranks `sparse` gives only the height, width, type and device.
[[nodiscard]] SelectedRows broadcast(const Communicator& world, const SelectedRows& sparse, int root = 0);

}  // namespace paddle_dp
