// Stands in for libcuda.so.1 and libxpurt.so as far as finding cards goes: a host with four of them.
// With CARD_FINDER_START_ERROR, the first call of either library returns that number.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <vector>

namespace {

constexpr int not_initialised = 3;
constexpr int no_device = 100;
constexpr int invalid_device = 101;

std::vector<int> visible_gpus;

// As in CUDA, the first entry that names no card ends the list.
std::vector<int> cards_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream list(value != nullptr ? value : "0,1,2,3");
  std::vector<int> cards;
  for (int card = 0; list >> card && card >= 0 && card < 4; list.ignore()) cards.push_back(card);
  return cards;
}

int start_error() {
  const char* error = std::getenv("CARD_FINDER_START_ERROR");
  return error != nullptr ? std::atoi(error) : 0;
}

int check(int device) { return device >= 0 && device < std::ssize(visible_gpus) ? 0 : invalid_device; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) {
  if (start_error() != 0) return start_error();
  visible_gpus = cards_in("CUDA_VISIBLE_DEVICES");
  return visible_gpus.empty() ? no_device : 0;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(visible_gpus.size());
  return visible_gpus.empty() ? not_initialised : 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return check(ordinal);
}

int cuDeviceGetUuid(char* uuid, int device) {
  if (check(device) == 0) std::fill_n(uuid, 16, static_cast<char>(0xa0 + visible_gpus[device]));
  return check(device);
}

int cuDeviceGetPCIBusId(char* text, int length, int device) {
  if (check(device) == 0) std::snprintf(text, length, "0000:F%d:00.0", visible_gpus[device]);
  return check(device);
}

int xpu_device_count(int* count) {
  *count = static_cast<int>(cards_in("XPU_VISIBLE_DEVICES").size());
  return start_error();
}
}
// NOLINTEND(readability-identifier-naming)
