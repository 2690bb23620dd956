// Finding each kind of device's driver, and choosing a device.
#include "runtime/core/device_driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "runtime/base/cards.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/module.h"
#include "runtime/base/vendor_library.h"

namespace paddle_dp {
namespace {

constinit std::array<std::atomic<DeviceDriver*>, device_kind_count> drivers{};
constinit std::array<std::atomic<int>, device_kind_count> claims{};  // A card's index plus one, or 0.

const char* module_of(DeviceKind kind) { return kind == DeviceKind::gpu ? "cuda" : "xpu"; }

DeviceDriver& load_driver(DeviceKind kind) {
  vendor_library(kind);
  try {
    return *PADDLE_DP_MODULE_FUNCTION(module_of(kind), paddle_dp_device_driver)();
  } catch (const Error& error) {
    fail<DeviceError>("cannot use a {}: {}{}", to_string(kind), error.what(),
                      kind == DeviceKind::gpu ? ". It needs the CUDA Toolkit and cuDNN, to build and to run" : "");
  }
}

std::optional<Device> open_given_card(DeviceKind kind) {
  DeviceDriver& driver = driver_of(kind);
  const std::optional<int> index = given_card(kind, driver.visible_cards());
  if (!index) return std::nullopt;
  driver.open(*index);
  return Device{kind, *index};
}

Device open_wanted_card(DeviceKind kind) {
  if (const std::optional<Device> card = open_given_card(kind)) return *card;
  const std::string_view name = to_string(kind);
  require<DeviceError>(driver_of(kind).visible_cards() == 0,
                       "cannot use a {0}: paddle-launch gave this rank none; name the cards with --{0}s", name);
  const char* limit = visible_cards_variable(kind);
  const char* value = std::getenv(limit);
  fail<DeviceError>("cannot use a {}: the driver finds none{}", name,
                    value != nullptr ? fmt::format(", and {} is '{}'", limit, value) : "");
}

// A host without cards is spared the time and memory that loading the module would take. A driver that fails is an
// error, since a job that was meant for a card would run on the CPU for days.
bool has_usable_cards(DeviceKind kind, const Environment& environment) try {
  if (hides_all_cards(kind, environment)) return false;
  if (drivers[static_cast<int>(kind)] == nullptr) {
    const std::optional<VendorLibrary> library = VendorLibrary::find(kind);
    if (!library || library->count_cards() == 0) return false;
    if (!has_module(module_of(kind))) {
      log_warning("this host has a {}, but this build was made without the {} module, so it does not use it",
                  to_string(kind), module_of(kind));
      return false;
    }
  }
  return driver_of(kind).visible_cards() > 0;
} catch (const DeviceError& error) {
  fail<DeviceError>("{}. To train on the CPU, give --device cpu, or set {} to ''", error.what(),
                    visible_cards_variable(kind));
}

}  // namespace

void register_driver(DeviceKind kind, DeviceDriver& driver) { drivers[static_cast<int>(kind)] = &driver; }

DeviceDriver& driver_of(DeviceKind kind) {
  std::atomic<DeviceDriver*>& driver = drivers[static_cast<int>(kind)];
  if (driver == nullptr) driver = &load_driver(kind);
  return *driver;
}

void* vendor_library(DeviceKind kind) {
  if (void* library = dlopen(VendorLibrary::file_name(kind), RTLD_LAZY)) return library;
  fail<DeviceError>("cannot use a {}: this host has no {} ({})", to_string(kind),
                    kind == DeviceKind::gpu ? "NVIDIA driver" : "XPU runtime", dlerror());
}

Device choose_device(std::optional<DeviceKind> wanted) {
  if (wanted) return *wanted == DeviceKind::cpu ? cpu : open_wanted_card(*wanted);
  const Environment environment = current_environment();
  constexpr std::array card_kinds{DeviceKind::gpu, DeviceKind::xpu};
  for (const DeviceKind kind : card_kinds) {
    if (!variable(environment, selected_cards_variable(kind)).empty()) return open_wanted_card(kind);
  }
  for (const DeviceKind kind : card_kinds) {
    const bool may_have_one = given_card(kind, INT32_MAX, environment) && has_usable_cards(kind, environment);
    if (const std::optional<Device> card = may_have_one ? open_given_card(kind) : std::nullopt) return *card;
  }
  return cpu;
}

void claim_card(Device card) {
  std::atomic<int>& claim = claims.at(static_cast<size_t>(card.kind));
  int earlier = 0;
  if (claim == card.index + 1 || claim.compare_exchange_strong(earlier, card.index + 1)) return;
  require<DeviceError>(earlier == card.index + 1,
                       "{} cannot be used: this process has opened {}, and uses one card only", to_string(card),
                       to_string(claimed_card(card.kind)));
}

Device claimed_card(DeviceKind kind) { return {kind, std::max(claims.at(static_cast<size_t>(kind)) - 1, 0)}; }

std::string rank_and_card(Device device) {
  for (const char* name : {"PADDLE_TRAINER_ID", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const char* rank = std::getenv(name)) return fmt::format("rank {} on {}", rank, to_string(device));
  }
  return "rank 0 on " + to_string(device);
}

}  // namespace paddle_dp
