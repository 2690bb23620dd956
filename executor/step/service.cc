#include "executor/step/service.h"

#include <map>
#include <mutex>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// By id and rank, as the ranks may be threads of one process.
struct LivingServices {
  std::mutex mutex;
  std::map<std::pair<uint64_t, int>, const Service*> all;
};

// Never destroyed: a static model may hold a service.
LivingServices& living_services() {
  static auto& services = *new LivingServices;
  return services;
}

}  // namespace

Service::Service(uint64_t id, int rank, int64_t urgency, StandIn stand_in)
    : id_(id), rank_(rank), urgency_(urgency), stand_in_(std::move(stand_in)) {
  const std::scoped_lock lock(living_services().mutex);
  living_services().all[{id_, rank_}] = this;
}

Service::~Service() {
  const std::scoped_lock lock(living_services().mutex);
  living_services().all.erase({id_, rank_});
}

void Service::stand_in_for(uint64_t id, int rank, DType dtype) {
  std::unique_lock lock(living_services().mutex);
  const auto found = living_services().all.find({id, rank});
  require<Error>(found != living_services().all.end(), "another rank uses a sharded model that rank {} has dropped",
                 rank);
  const Service& service = *found->second;
  lock.unlock();
  service.stand_in_(dtype);
}

uint64_t service_id(std::initializer_list<uint64_t> owners) {
  return XXH3_64bits(owners.begin(), owners.size() * sizeof(uint64_t));
}

}  // namespace paddle_dp
