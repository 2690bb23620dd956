#include "collectives/shm/segment.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <map>
#include <mutex>

#include "collectives/core/message.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

struct MappedSegments {
  std::recursive_mutex mutex;  // `open` holds it while it constructs.
  std::map<const std::byte*, const Segment*> by_end;
  std::map<uint64_t, std::weak_ptr<Segment>> by_id;
};

// Never destroyed: a static tensor may hold a segment.
MappedSegments& mapped_segments() {
  static auto& segments = *new MappedSegments;
  return segments;
}

}  // namespace

std::shared_ptr<Segment> Segment::create(int64_t bytes) {
  const int64_t capacity = memory_capacity();
  require<DeviceError>(bytes <= capacity, "out of memory on cpu: {} bytes were asked for, and the host {} {}", bytes,
                       cgroup_limits().memory_bytes ? "and this job's cgroup allow" : "has", capacity);
  FileDescriptor file(memfd_create("paddle_dp", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), bytes) != 0) fail_with_errno("cannot create {} bytes of shared memory", bytes);
  return open(std::move(file), random_id());
}

std::shared_ptr<Segment> Segment::open(FileDescriptor file, uint64_t id) {
  MappedSegments& segments = mapped_segments();
  const std::scoped_lock lock(segments.mutex);
  std::shared_ptr<Segment> segment = segments.by_id[id].lock();
  if (!segment) segments.by_id[id] = segment = std::make_shared<Segment>(std::move(file), id);
  return segment;
}

const Segment* Segment::holding(const void* address) {
  MappedSegments& segments = mapped_segments();
  const auto* byte = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(segments.mutex);
  const auto found = segments.by_end.upper_bound(byte);
  return found != segments.by_end.end() && found->second->data_ <= byte ? found->second : nullptr;
}

Segment::Segment(FileDescriptor file, uint64_t id)
    : file_(std::move(file)), id_(id), bytes_(lseek(file_.get(), 0, SEEK_END)) {
  void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) fail_with_errno("cannot map {} bytes of shared memory", bytes_);
  data_ = static_cast<std::byte*>(memory);
  mapped_segments().by_end[data_ + bytes_] = this;
}

Segment::~Segment() {
  MappedSegments& segments = mapped_segments();
  const std::scoped_lock lock(segments.mutex);
  segments.by_end.erase(data_ + bytes_);
  if (segments.by_id[id_].expired()) segments.by_id.erase(id_);
  munmap(data_, bytes_);
}

void Segment::commit(int64_t offset, int64_t bytes) const {
  while (fallocate(file_.get(), 0, offset, bytes) != 0) {
    if (errno != EINTR) fail_with_errno<DeviceError>("cannot take {} bytes of shared memory", bytes);
  }
}

}  // namespace paddle_dp
