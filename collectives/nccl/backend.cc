// The collectives as NCCL calls, on a stream of their own.
#include <cmath>

#include "collectives/nccl/entry.h"
#include "collectives/nccl/guarded_comm.h"
#include "runtime/base/check.h"
#include "runtime/core/allocator.h"
#include "runtime/core/device_driver.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == uint8 || dtype == int8) return dtype == uint8 ? ncclUint8 : ncclInt8;
  if (is_half(dtype)) return dtype == float16 ? ncclFloat16 : ncclBfloat16;
  if (is_floating(dtype)) return dtype == float64 ? ncclFloat64 : ncclFloat32;
  return dtype == int32 ? ncclInt32 : ncclInt64;
}

ncclRedOp_t nccl_op(ReduceOp op) {
  if (op == ReduceOp::min || op == ReduceOp::max) return op == ReduceOp::min ? ncclMin : ncclMax;
  return op == ReduceOp::product ? ncclProd : ncclSum;
}

bool must_keep_nans(Reduction reduction) {
  return is_floating(reduction.dtype) && (reduction.op == ReduceOp::min || reduction.op == ReduceOp::max);
}

// NCCL rounds 16-bit sums at every hop, and has no int16.
bool must_widen(Reduction reduction) {
  return reduction.dtype == int16 || (is_half(reduction.dtype) && !reduction.may_round_partial_sums);
}

bool are_equal(Slices slices) { return total_bytes(slices) == longest(slices) * std::ssize(slices); }

class NcclBackend final : public CardBackend {
 public:
  explicit NcclBackend(const CardSetup& setup)
      : rank_(setup.monitor.topology().rank),
        ranks_(setup.monitor.topology().size()),
        stream_(setup.device),
        comm_(setup) {
    // NCCL connects at first use. A link that does not work then fails here, and not in the first step.
    const Tensor probe = scratch({1}, int32, stream_);
    launch(Map<fn::Constant>{{1}, {}, probe}, stream_);
    reduce_in_place(probe, ncclSum);
    const Event done = end();
    watch({.kind = CallKind::all_reduce}, done);
    done.synchronize();
  }

  std::string name() const override { return "nccl"; }

  void begin(const Fingerprint& /*call*/) override { stream_.wait(Stream::compute(stream_.device()).record()); }
  Event end() override { return stream_.record(); }
  void watch(const Fingerprint& call, const Event& done) override { comm_.watch(call, done); }

  void barrier() override { fail<Error>("a barrier has no tensor, and so never goes by a card"); }

  void broadcast(std::byte* data, int64_t bytes, int root) override {
    if (bytes == 0) return;
    comm_.enqueue("ncclBroadcast",
                  [&](ncclComm_t comm) { return ncclBroadcast(data, data, bytes, ncclUint8, root, comm, native()); });
  }

  // NCCL's minimum and maximum drop a NaN, and its mean rounds the factor.
  void all_reduce(std::byte* data, int64_t bytes, Reduction reduction) override {
    if (bytes == 0) return;
    const Tensor given = on_card(data, bytes, reduction.dtype);
    const Tensor values = must_widen(reduction) ? copy_of(given, is_floating(given.dtype()) ? float32 : int32) : given;
    const Tensor is_number = must_keep_nans(reduction) ? scratch(values.shape(), uint8, stream_) : Tensor();
    if (is_number) launch(Map<fn::Equal>{{}, {values, values}, is_number}, stream_);
    reduce_in_place(values, nccl_op(reduction.op));
    if (is_number) {
      reduce_in_place(is_number, ncclMin);
      const Tensor nan = scratch({1}, float32, stream_);
      launch(Map<fn::Constant>{{NAN}, {}, nan}, stream_);
      launch(Map<fn::Where>{{}, {is_number, values, nan.broadcast_to(values.shape())}, values}, stream_);
    }
    divide(values, reduction.divisor, given);
  }

  void reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) override {
    if (total_bytes(slices) == 0) return;
    const Slice own = slices[rank_];
    if (must_widen(reduction) || must_keep_nans(reduction)) {
      const Tensor sums = copy_of(on_card(whole, total_bytes(slices), reduction.dtype), reduction.dtype);
      all_reduce(sums.data<std::byte>(), sums.bytes(), reduction);
      return copy(part, sums.data<std::byte>() + own.offset, own.bytes);
    }
    const int64_t element = size_of(reduction.dtype);
    const ncclDataType_t type = nccl_type(reduction.dtype);
    const ncclRedOp_t op = nccl_op(reduction.op);
    if (are_equal(slices)) {
      comm_.enqueue("ncclReduceScatter", [&](ncclComm_t comm) {
        return ncclReduceScatter(whole, part, own.bytes / element, type, op, comm, native());
      });
    } else {
      for_each_part("ncclReduce", slices, [&](ncclComm_t comm, int root, Slice slice) {
        // Only the root's output is written, but NCCL may look at the others' addresses.
        void* output = root == rank_ ? part : const_cast<std::byte*>(whole + slice.offset);
        return ncclReduce(whole + slice.offset, output, slice.bytes / element, type, op, root, comm, native());
      });
    }
    const Tensor result = on_card(part, own.bytes, reduction.dtype);
    divide(result, reduction.divisor, result);
  }

  void all_gather(const std::byte* part, std::byte* whole, Slices slices) override {
    if (total_bytes(slices) == 0) return;
    if (are_equal(slices)) {
      return comm_.enqueue("ncclAllGather", [&](ncclComm_t comm) {
        return ncclAllGather(part, whole, slices[0].bytes, ncclUint8, comm, native());
      });
    }
    for_each_part("ncclBroadcast", slices, [&](ncclComm_t comm, int root, Slice slice) {
      std::byte* place = whole + slice.offset;
      return ncclBroadcast(root == rank_ ? part : place, place, slice.bytes, ncclUint8, root, comm, native());
    });
  }

  void all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) override {
    copy(output + received[rank_].offset, input + sent[rank_].offset,
         std::min(sent[rank_].bytes, received[rank_].bytes));
    for_each_rank("ncclSend and ncclRecv", [&](ncclComm_t comm, int peer) {
      ncclResult_t result = ncclSuccess;
      if (peer != rank_ && sent[peer].bytes > 0) {
        result = ncclSend(input + sent[peer].offset, sent[peer].bytes, ncclUint8, peer, comm, native());
      }
      if (!is_fine(result) || peer == rank_ || received[peer].bytes == 0) return result;
      return ncclRecv(output + received[peer].offset, received[peer].bytes, ncclUint8, peer, comm, native());
    });
  }

 private:
  static bool is_fine(ncclResult_t result) { return result == ncclSuccess || result == ncclInProgress; }

  cudaStream_t native() const { return static_cast<cudaStream_t>(stream_.native()); }

  Tensor on_card(const std::byte* first, int64_t bytes, DType dtype) const {
    return Tensor::wrap(const_cast<std::byte*>(first), {bytes / size_of(dtype)}, dtype, stream_.device());
  }

  Tensor copy_of(const Tensor& tensor, DType dtype) const {
    Tensor converted = scratch(tensor.shape(), dtype, stream_);
    launch(Map<fn::Identity>{{}, {tensor}, converted}, stream_);
    return converted;
  }

  void copy(std::byte* destination, const std::byte* source, int64_t bytes) const {
    if (bytes > 0) driver_of(DeviceKind::gpu).copy(destination, source, bytes, CopyDirection::within_device, stream_);
  }

  void divide(const Tensor& sums, double divisor, const Tensor& output) const {
    if (divisor != 1) return launch(Map<fn::DivideBy>{{divisor}, {sums}, output}, stream_);
    if (sums.address() != output.address()) launch(Map<fn::Identity>{{}, {sums}, output}, stream_);
  }

  void reduce_in_place(const Tensor& values, ncclRedOp_t op) {
    comm_.enqueue("ncclAllReduce", [&](ncclComm_t comm) {
      return ncclAllReduce(values.address(), values.address(), values.numel(), nccl_type(values.dtype()), op, comm,
                           native());
    });
  }

  // One group, with `call(comm, rank)` for each rank.
  template <class Call>
  void for_each_rank(const char* function, const Call& call) {
    comm_.enqueue(function, [&](ncclComm_t comm) {
      ncclResult_t result = ncclSuccess;
      for (int rank = 0; rank < ranks_ && is_fine(result); ++rank) result = call(comm, rank);
      return result;
    });
  }

  // NCCL's own calls need parts of one length. Others take a rooted call for each part that is not empty.
  template <class Call>
  void for_each_part(const char* function, Slices slices, const Call& call) {
    for_each_rank(function, [&](ncclComm_t comm, int root) {
      return slices[root].bytes == 0 ? ncclSuccess : call(comm, root, slices[root]);
    });
  }

  const int rank_, ranks_;
  const Stream stream_;
  GuardedComm comm_;
};

}  // namespace
}  // namespace paddle_dp

paddle_dp::CardBackend* paddle_dp_nccl_backend(const paddle_dp::CardSetup& setup) {
  return new paddle_dp::NcclBackend(setup);
}

int paddle_dp_nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}
