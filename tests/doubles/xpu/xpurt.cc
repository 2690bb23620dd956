// libxpurt's C interface on the simulated card. Errors are negated, as the vendor's are.
#include <cstring>

#include "tests/doubles/simulated_card.h"

using namespace paddle_dp::doubles;

extern "C" {

int xpu_device_count(int* count) { return *count = count_cards("XPU_VISIBLE_DEVICES"), *count == 0 ? -703 : 0; }

int xpu_set_device(int index) {
  if (index < 0 || index >= count_cards("XPU_VISIBLE_DEVICES")) return -701;
  return select_card(index), 0;
}

int xpu_device_get_attr(uint64_t* value, int attribute, int /*index*/) {
  *value = attribute == 4 ? 2 : card_bytes();
  return attribute == 4 || attribute == 5 ? 0 : -707;
}

int xpu_get_driver_version(uint32_t* major, uint32_t* minor) { return *major = 4, *minor = 32, 0; }
int xpu_get_runtime_version(uint32_t* major, uint32_t* minor) { return xpu_get_driver_version(major, minor); }

int xpu_malloc(void** address, uint64_t bytes, int kind) {
  demand(kind == 0, "memory is not asked of the main memory");
  *address = allocate_on_card(bytes);
  return *address == nullptr ? -705 : 0;
}

int xpu_free(void* address) { return free_on_card(address), 0; }
int xpu_stream_create(void** stream) { return *stream = create_stream(), 0; }
int xpu_stream_destroy(void* stream) { return destroy_stream(stream), 0; }
int xpu_event_create(void** event) { return *event = create_event(), 0; }
int xpu_event_destroy(void* event) { return destroy_event(event), 0; }
int xpu_event_record(void* event, void* stream) { return record_event(event, stream), 0; }
int xpu_event_wait(void* event) { return synchronize_event(event), 0; }
int xpu_stream_wait_event(void* stream, void* event) { return wait_for_event(stream, event), 0; }

int xpu_wait(void* stream) {
  if (stream == nullptr) return 0;
  void* event = create_event();
  record_event(event, stream);
  synchronize_event(event);
  return xpu_event_destroy(event);
}

int xpu_memcpy(void* to, const void* from, uint64_t bytes, int kind) {
  if (const int error = injected_error("xpu_memcpy")) return -error;
  demand(kind >= 0 && kind <= 2, "a copy is of no known kind");
  if (kind != 0) to = reach_at_once(to, bytes);
  if (kind != 1) from = reach_at_once(from, bytes);
  std::memmove(to, from, bytes);
  return 0;
}
}
