// Communicators and started calls.
#include "bindings/c/handles.h"

#include <cstring>

#include "bindings/c/dlpack.h"
#include "bindings/c/status.h"
#include "collectives/core/group.h"

namespace paddle_dp::c_api {
namespace {

thread_local void* callers_stream = nullptr;

CommunicatorOptions options_of(const PaddleDpOptions* pointer) {
  if (pointer == nullptr) return {};
  require(pointer->struct_size >= sizeof pointer->struct_size, "PaddleDpOptions.struct_size is not set");
  PaddleDpOptions known{};
  std::memcpy(&known, pointer, std::min(sizeof known, pointer->struct_size));
  CommunicatorOptions options;
  if (known.device.device_type != DLDeviceType{}) options.device = device_of(known.device);
  if (known.timeout != 0) options.timeout = Seconds(known.timeout);
  if (known.stall_warning != 0) options.stall_warning = Seconds(known.stall_warning);
  if (known.is_interrupted != nullptr)
    options.is_interrupted = [known] { return known.is_interrupted(known.context) != 0; };
  return options;
}

KeyValueStore store_of(const PaddleDpStore& store) {
  require(store.set != nullptr && store.get != nullptr, "the store lacks a function");
  return {.set =
              [store](const std::string& key, const std::string& value) {
                require<Error>(store.set(store.context, key.c_str(), value.c_str()) == 0, "the store cannot set '{}'",
                               key);
              },
          .get =
              [store](const std::string& key, Seconds timeout) {
                const char* value = store.get(store.context, key.c_str(), timeout.count());
                return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
              }};
}

template <class Make>
int make_handle(PaddleDpCommunicator** result, const Make& make) {
  return guarded([&] {
    given(result, "the place for the communicator") = nullptr;
    *result = new PaddleDpCommunicator{make()};
  });
}

}  // namespace

Turn::Turn(PaddleDpCommunicator* handle) : handle_(given(handle, "the communicator")) {
  world().group().require_caller();  // Before the lock, which a forked process or a callback would never get.
  lock_ = std::unique_lock(handle_.mutex);
  require(!handle_.is_in_call, "a collective was called while this thread waits in another, as from a signal handler");
  handle_.is_in_call = true;
}

std::optional<OnStream> on_callers_stream(Device device) {
  if (device.is_cpu()) return std::nullopt;
  return std::optional<OnStream>(std::in_place, Stream::wrap(device, callers_stream));
}

}  // namespace paddle_dp::c_api

using paddle_dp::Communicator;
using namespace paddle_dp::c_api;

int paddle_dp_from_environment(const PaddleDpOptions* options, PaddleDpCommunicator** world) {
  return make_handle(world, [&] { return Communicator::from_environment(options_of(options)); });
}

int paddle_dp_from_mpi(int mpi_communicator, const PaddleDpOptions* options, PaddleDpCommunicator** world) {
  return make_handle(world, [&] { return Communicator::from_mpi(mpi_communicator, options_of(options)); });
}

int paddle_dp_from_store(const PaddleDpStore* store, int rank, int size, const int* job_ranks,
                         const PaddleDpOptions* options, PaddleDpCommunicator** world) {
  return make_handle(world, [&] {
    const std::vector<int> ranks(job_ranks, job_ranks + (job_ranks != nullptr ? std::max(size, 0) : 0));
    return Communicator::from_store(store_of(given(store, "the store")), rank, size, options_of(options), ranks);
  });
}

int paddle_dp_split(PaddleDpCommunicator* world, int color, int key, PaddleDpCommunicator** part) {
  return make_handle(part, [&] { return Turn(world).world().split(color, key); });
}

int paddle_dp_on_device(PaddleDpCommunicator* world, DLDevice device, PaddleDpCommunicator** same_ranks) {
  return make_handle(same_ranks, [&] { return Turn(world).world().on_device(device_of(device)); });
}

int paddle_dp_abort(PaddleDpCommunicator* world, const char* reason) {
  return guarded([&] { given(world, "the communicator").world.abort(&given(reason, "the reason")); });
}

void paddle_dp_free(PaddleDpCommunicator* world) { delete world; }

int paddle_dp_info(const PaddleDpCommunicator* world, PaddleDpInfo* info) {
  return guarded([&] {
    const Communicator& group = given(world, "the communicator").world;
    given(info, "info") = {group.rank(), group.size(), group.local_rank(), group.local_size(), world->backend.c_str()};
  });
}

void paddle_dp_set_stream(void* stream) { callers_stream = stream; }

int paddle_dp_wait(PaddleDpWork* work) {
  return guarded([&] {
    const auto ordered = on_callers_stream(given(work, "the work").device);
    work->work.wait();
  });
}

int paddle_dp_wait_for(PaddleDpWork* work, double timeout, int* done) {
  return guarded(
      [&] { given(done, "done") = given(work, "the work").work.wait_for(paddle_dp::Seconds(timeout)) ? 1 : 0; });
}

int paddle_dp_then(PaddleDpWork* work, void (*callback)(void* context, int status), void* context) {
  return guarded([&] {
    given(callback, "the callback");
    given(work, "the work").work.then([=](const std::exception_ptr& error) { callback(context, status_of(error)); });
  });
}

int paddle_dp_work_source(PaddleDpWork* work, int* source) {
  return guarded([&] { given(source, "source") = given(work, "the work").work.source(); });
}

void paddle_dp_work_free(PaddleDpWork* work) { delete work; }
