#include "bindings/c/dlpack.h"
#include "bindings/c/handles.h"
#include "bindings/c/status.h"
#include "runtime/core/format.h"

namespace {

namespace dp = paddle_dp;
using namespace dp::c_api;

dp::ReduceOp op_of(int op) {
  static_assert(static_cast<int>(dp::ReduceOp::bitwise_xor) == PADDLE_DP_BITWISE_XOR);
  dp::require(op >= PADDLE_DP_SUM && op <= PADDLE_DP_BITWISE_XOR, "{} is no PaddleDpOp", op);
  return static_cast<dp::ReduceOp>(op);
}

dp::Tensor view(const DLTensor* tensor, std::optional<dp::ReduceOp> op = {}) {
  return view_of(given(tensor, "a tensor"), op);
}

dp::Lengths lengths_of(const dp::Communicator& world, const int64_t* lengths) {
  return {lengths, lengths + (lengths != nullptr ? world.size() : 0)};
}

// Makes a call on the tensors of `device`: `blocking`, or `starting` if the caller wants its work.
template <class Blocking, class Starting, class... Arguments>
void run_or_start(PaddleDpWork** work, dp::Device device, Blocking blocking, Starting starting,
                  const Arguments&... arguments) {
  const auto ordered = on_callers_stream(device);
  if (work == nullptr) return void(blocking(arguments...));
  *work = nullptr;
  *work = new PaddleDpWork{starting(arguments...), device};
}

// Lambdas, since several of the collectives have overloads.
#define PADDLE_DP_BOTH_FORMS(name)                         \
  [](const auto&... given) { return dp::name(given...); }, \
      [](const auto&... given) { return dp::start_##name(given...); }

template <class Body>
int collective(PaddleDpCommunicator* handle, const Body& body) {
  return guarded([&] { body(Turn(handle).world()); });
}

template <class Call>
int sparse(PaddleDpCommunicator* handle, const DLTensor* rows, const DLTensor* values, int64_t height,
           DLManagedTensor** result_rows, DLManagedTensor** result_values, const Call& call) {
  return collective(handle, [&](const dp::Communicator& world) {
    given(result_rows, "the place for the rows") = given(result_values, "the place for the values") = nullptr;
    const dp::SelectedRows own{view(rows), view(values, dp::ReduceOp::sum), height};
    dp::require(own.rows.dtype() == dp::int64, "the rows of a sparse collective are {}, not int64", own.rows.dtype());
    const auto ordered = on_callers_stream(own.value.device());
    const dp::SelectedRows result = call(world, own);
    *result_rows = exported(result.rows.contiguous(), rows->dtype);
    *result_values = exported(result.value.contiguous(), values->dtype);
  });
}

}  // namespace

int paddle_dp_allocate(PaddleDpCommunicator* world, int ndim, const int64_t* shape, DLDataType dtype,
                       DLManagedTensor** tensor) {
  return collective(world, [&](const dp::Communicator& group) {
    given(tensor, "the place for the tensor") = nullptr;
    dp::require(ndim == 0 || (ndim > 0 && shape != nullptr), "a tensor of {} axes has no shape", ndim);
    const auto ordered = on_callers_stream(group.device());
    *tensor = exported(group.allocate(dp::Shape(std::span(shape, ndim)), dtype_of(dtype)), dtype);
  });
}

int paddle_dp_barrier(PaddleDpCommunicator* world, PaddleDpWork** work) {
  return collective(world,
                    [&](const auto& group) { run_or_start(work, dp::cpu, PADDLE_DP_BOTH_FORMS(barrier), group); });
}

int paddle_dp_broadcast(PaddleDpCommunicator* world, const DLTensor* tensor, int root, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor values = view(tensor);
    run_or_start(work, values.device(), PADDLE_DP_BOTH_FORMS(broadcast), group, values, root);
  });
}

int paddle_dp_all_reduce(PaddleDpCommunicator* world, const DLTensor* tensor, int op, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor values = view(tensor, op_of(op));
    run_or_start(work, values.device(), PADDLE_DP_BOTH_FORMS(all_reduce), group, values, op_of(op));
  });
}

int paddle_dp_reduce(PaddleDpCommunicator* world, const DLTensor* tensor, int root, int op, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor values = view(tensor, op_of(op));
    run_or_start(work, values.device(), PADDLE_DP_BOTH_FORMS(reduce), group, values, root, op_of(op));
  });
}

int paddle_dp_reduce_scatter(PaddleDpCommunicator* world, const DLTensor* whole, const DLTensor* part, int op,
                             const int64_t* lengths, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor own = view(part, op_of(op));
    run_or_start(work, own.device(), PADDLE_DP_BOTH_FORMS(reduce_scatter), group, view(whole, op_of(op)), own,
                 op_of(op), lengths_of(group, lengths));
  });
}

int paddle_dp_all_gather(PaddleDpCommunicator* world, const DLTensor* part, const DLTensor* whole,
                         const int64_t* lengths, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor own = view(part);
    run_or_start(work, own.device(), PADDLE_DP_BOTH_FORMS(all_gather), group, own, view(whole),
                 lengths_of(group, lengths));
  });
}

int paddle_dp_gather(PaddleDpCommunicator* world, const DLTensor* part, const DLTensor* whole, int root,
                     const int64_t* lengths, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor own = view(part);
    run_or_start(work, own.device(), PADDLE_DP_BOTH_FORMS(gather), group, own,
                 group.rank() == root ? view(whole) : dp::Tensor(), root, lengths_of(group, lengths));
  });
}

int paddle_dp_scatter(PaddleDpCommunicator* world, const DLTensor* whole, const DLTensor* part, int root,
                      const int64_t* lengths, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor own = view(part);
    run_or_start(work, own.device(), PADDLE_DP_BOTH_FORMS(scatter), group,
                 group.rank() == root ? view(whole) : dp::Tensor(), own, root, lengths_of(group, lengths));
  });
}

int paddle_dp_all_to_all(PaddleDpCommunicator* world, const DLTensor* input, const DLTensor* output,
                         const int64_t* send_lengths, const int64_t* receive_lengths, PaddleDpWork** work) {
  return collective(world, [&](const auto& group) {
    const dp::Tensor sent = view(input);
    run_or_start(work, sent.device(), PADDLE_DP_BOTH_FORMS(all_to_all), group, sent, view(output),
                 lengths_of(group, send_lengths), lengths_of(group, receive_lengths));
  });
}

int paddle_dp_send(PaddleDpCommunicator* world, const DLTensor* tensor, int destination, int tag, PaddleDpWork** work) {
  return guarded([&] {
    const dp::Tensor values = view(tensor);
    run_or_start(work, values.device(), PADDLE_DP_BOTH_FORMS(send), given(world, "the communicator").world, values,
                 destination, tag);
  });
}

int paddle_dp_receive(PaddleDpCommunicator* world, const DLTensor* tensor, int source, int tag, PaddleDpWork** work) {
  return guarded([&] {
    const dp::Tensor values = view(tensor);
    run_or_start(work, values.device(), PADDLE_DP_BOTH_FORMS(receive), given(world, "the communicator").world, values,
                 source, tag);
  });
}

int paddle_dp_sparse_all_reduce(PaddleDpCommunicator* world, const DLTensor* rows, const DLTensor* values,
                                int64_t height, int op, DLManagedTensor** result_rows,
                                DLManagedTensor** result_values) {
  return sparse(world, rows, values, height, result_rows, result_values,
                [&](const auto& group, const auto& own) { return dp::all_reduce(group, own, op_of(op)); });
}

int paddle_dp_sparse_broadcast(PaddleDpCommunicator* world, const DLTensor* rows, const DLTensor* values,
                               int64_t height, int root, DLManagedTensor** result_rows,
                               DLManagedTensor** result_values) {
  return sparse(world, rows, values, height, result_rows, result_values,
                [&](const auto& group, const auto& own) { return dp::broadcast(group, own, root); });
}
