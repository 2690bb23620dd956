#ifndef PADDLE_DP_C_API_H_
#define PADDLE_DP_C_API_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

/// @file
/// The communicator and the collectives for C99, and for languages that call C. collectives.h and communicator.h give
/// each call's contract. Later versions of this interface only add functions, constants, and fields at the end of
/// `PaddleDpOptions`.
///
/// A function that returns `int` returns a `PaddleDpStatus`. A `DLTensor` is read during the call only, but its
/// elements are used until the call's work is done. `lengths` has one entry for each rank, or is null for even parts.
/// With a null `work` a call blocks. Otherwise it is started, and `*work` must be given to `paddle_dp_work_free`.

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming): C's constants are in capitals.
enum PaddleDpStatus {
  PADDLE_DP_OK = 0,
  PADDLE_DP_INVALID_ARGUMENT = 1,     ///< Nothing was changed.
  PADDLE_DP_COMMUNICATION_ERROR = 2,  ///< A peer is dead, gone, stuck or disagrees. The communicator stays broken.
  PADDLE_DP_DEVICE_ERROR = 3,         ///< A device is missing, out of memory or has failed.
  PADDLE_DP_OTHER_ERROR = 4
};

enum PaddleDpOp {
  PADDLE_DP_SUM = 0,
  PADDLE_DP_MEAN = 1,
  PADDLE_DP_MIN = 2,
  PADDLE_DP_MAX = 3,
  PADDLE_DP_PRODUCT = 4,
  PADDLE_DP_BITWISE_AND = 5,
  PADDLE_DP_BITWISE_OR = 6,
  PADDLE_DP_BITWISE_XOR = 7
};

enum {
  PADDLE_DP_ANY_SOURCE = -1,
  PADDLE_DP_DL_BOOL = 6  ///< `kDLBool`, which DLPack has from version 0.8 on.
};
// NOLINTEND(readability-identifier-naming)

typedef struct PaddleDpCommunicator PaddleDpCommunicator;
typedef struct PaddleDpWork PaddleDpWork;

/// Zero stands for the default in every field but the first. So does a null pointer in place of the whole.
typedef struct {
  size_t struct_size;  ///< `sizeof(PaddleDpOptions)`.
  DLDevice device;     ///< The card whose tensors go by NCCL.
  double timeout;      ///< In seconds, as is the next.
  double stall_warning;
  int (*is_interrupted)(void* context);  ///< Waiting threads ask this. Anything but 0 breaks the communicator.
  void* context;
} PaddleDpOptions;

/// A key-value store of the caller's. It is used during `paddle_dp_from_store` only, on the calling thread.
typedef struct {
  int (*set)(void* context, const char* key, const char* value);  ///< Returns 0 if it has worked.
  /// Waits up to `timeout` seconds. The result is null if the key has not been set, and must last until the next call.
  const char* (*get)(void* context, const char* key, double timeout);
  void* context;
} PaddleDpStore;

/// Of this thread's last call that has failed. The text lasts until its next one does.
const char* paddle_dp_error_message(void);
/// The rank that has caused that failure, or -1 unless it was a `PADDLE_DP_COMMUNICATION_ERROR`.
int paddle_dp_error_peer(void);

int paddle_dp_from_environment(const PaddleDpOptions* options, PaddleDpCommunicator** world);
/// `mpi_communicator` is Fortran's handle, which `MPI_Comm_c2f` gives.
int paddle_dp_from_mpi(int mpi_communicator, const PaddleDpOptions* options, PaddleDpCommunicator** world);
/// `job_ranks` is null, or has `size` entries.
int paddle_dp_from_store(const PaddleDpStore* store, int rank, int size, const int* job_ranks,
                         const PaddleDpOptions* options, PaddleDpCommunicator** world);
int paddle_dp_split(PaddleDpCommunicator* world, int color, int key, PaddleDpCommunicator** part);
int paddle_dp_on_device(PaddleDpCommunicator* world, DLDevice device, PaddleDpCommunicator** same_ranks);
/// Any thread may call.
int paddle_dp_abort(PaddleDpCommunicator* world, const char* reason);
/// Leaves the group, after the calls that have been started. Null is allowed.
void paddle_dp_free(PaddleDpCommunicator* world);

typedef struct {
  int rank, size, local_rank, local_size;
  const char* backend;  ///< Such as "shm+gloo". It lasts as long as the communicator.
} PaddleDpInfo;
int paddle_dp_info(const PaddleDpCommunicator* world, PaddleDpInfo* info);

/// Sets this thread's `cudaStream_t`, which at first is null, the default stream. A call on a card's tensors comes
/// after that stream's earlier work. Its later work comes after a blocking call, and after a `paddle_dp_wait`.
void paddle_dp_set_stream(void* stream);

/// Collective: zeroed memory that the ranks of a host map, which needs no staging copy. Free it with its `deleter`.
int paddle_dp_allocate(PaddleDpCommunicator* world, int ndim, const int64_t* shape, DLDataType dtype,
                       DLManagedTensor** tensor);

int paddle_dp_barrier(PaddleDpCommunicator* world, PaddleDpWork** work);
int paddle_dp_broadcast(PaddleDpCommunicator* world, const DLTensor* tensor, int root, PaddleDpWork** work);
int paddle_dp_all_reduce(PaddleDpCommunicator* world, const DLTensor* tensor, int op, PaddleDpWork** work);
int paddle_dp_reduce(PaddleDpCommunicator* world, const DLTensor* tensor, int root, int op, PaddleDpWork** work);
int paddle_dp_reduce_scatter(PaddleDpCommunicator* world, const DLTensor* whole, const DLTensor* part, int op,
                             const int64_t* lengths, PaddleDpWork** work);
int paddle_dp_all_gather(PaddleDpCommunicator* world, const DLTensor* part, const DLTensor* whole,
                         const int64_t* lengths, PaddleDpWork** work);
/// In these two, `whole` may be null on any rank but the root.
int paddle_dp_gather(PaddleDpCommunicator* world, const DLTensor* part, const DLTensor* whole, int root,
                     const int64_t* lengths, PaddleDpWork** work);
int paddle_dp_scatter(PaddleDpCommunicator* world, const DLTensor* whole, const DLTensor* part, int root,
                      const int64_t* lengths, PaddleDpWork** work);
int paddle_dp_all_to_all(PaddleDpCommunicator* world, const DLTensor* input, const DLTensor* output,
                         const int64_t* send_lengths, const int64_t* receive_lengths, PaddleDpWork** work);
int paddle_dp_send(PaddleDpCommunicator* world, const DLTensor* tensor, int destination, int tag, PaddleDpWork** work);
/// `paddle_dp_work_source` tells who has sent to a receive from `PADDLE_DP_ANY_SOURCE`.
int paddle_dp_receive(PaddleDpCommunicator* world, const DLTensor* tensor, int source, int tag, PaddleDpWork** work);

/// `rows` is int64[n], and `values` is [n, ...]: some rows of a table of `height` rows. The results have each row once,
/// in ascending order. Free them with their `deleter`.
int paddle_dp_sparse_all_reduce(PaddleDpCommunicator* world, const DLTensor* rows, const DLTensor* values,
                                int64_t height, int op, DLManagedTensor** result_rows, DLManagedTensor** result_values);
int paddle_dp_sparse_broadcast(PaddleDpCommunicator* world, const DLTensor* rows, const DLTensor* values,
                               int64_t height, int root, DLManagedTensor** result_rows,
                               DLManagedTensor** result_values);

/// Waits for the call, and returns its status.
int paddle_dp_wait(PaddleDpWork* work);
/// Waits up to `timeout` seconds, which may be 0, and sets `*done` to whether `paddle_dp_wait` would return at once.
int paddle_dp_wait_for(PaddleDpWork* work, double timeout, int* done);
/// Calls `callback` with the call's status once it is done: on a thread of the library's, or at once on this one. There
/// it may use `paddle_dp_error_message`, but must not make a call or wait for one.
int paddle_dp_then(PaddleDpWork* work, void (*callback)(void* context, int status), void* context);
int paddle_dp_work_source(PaddleDpWork* work, int* source);
/// It does not wait: the call goes on, and so uses its tensors. Null is allowed.
void paddle_dp_work_free(PaddleDpWork* work);

#ifdef __cplusplus
}
#endif

#endif  // PADDLE_DP_C_API_H_
