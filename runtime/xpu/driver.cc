// Kunlun XPU cards, over the C interface of libxpurt. It is found at run time, so building needs no SDK.
// There are no kernels here: a plug-in registers its own, and the rest run on the host.
#include <dlfcn.h>

#include <map>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

// The values of the vendor's xpu/defs.h.
enum XpuCopyKind : int { xpu_device_to_host = 0, xpu_host_to_device = 1, xpu_device_to_device = 2 };
enum XpuAttribute : int { xpu_model = 4, xpu_main_capacity = 5 };
constexpr int xpu_main_memory = 0;
constexpr int xpu_no_device = 703;
constexpr int xpu_out_of_memory = 705;

std::string xpu_error_text(int code) {
  static const std::map<int, std::string> texts{{701, "invalid device"},
                                                {702, "not initialised"},
                                                {xpu_no_device, "no device"},
                                                {xpu_out_of_memory, "out of memory"},
                                                {707, "invalid parameter"},
                                                {712, "not supported"},
                                                {715, "timed out"}};
  const auto text = texts.find(code);
  return fmt::format("error {}{}", code, text != texts.end() ? ", " + text->second : "");
}

class XpuDriver final : public DeviceDriver {
 public:
  int visible_cards() override {
    int count = 0;
    return call_allowing(xpu_no_device, "xpu_device_count", &count) ? count : 0;
  }

  void open(int index) override {
    claim_card({DeviceKind::xpu, index});
    call("xpu_set_device", index);
  }

  std::string describe(int index) override {
    uint64_t model = 0;
    uint64_t bytes = 0;
    uint32_t driver[2] = {};
    uint32_t runtime[2] = {};
    call("xpu_device_get_attr", &model, xpu_model, index);
    call("xpu_device_get_attr", &bytes, xpu_main_capacity, index);
    call("xpu_get_driver_version", &driver[0], &driver[1]);
    call("xpu_get_runtime_version", &runtime[0], &runtime[1]);
    return fmt::format("Kunlun XPU model {}, {} MiB; driver {}.{}, runtime {}.{}", model, bytes >> 20U, driver[0],
                       driver[1], runtime[0], runtime[1]);
  }

  void* allocate(int index, size_t bytes) override {
    open(index);
    void* memory = nullptr;
    return call_allowing(xpu_out_of_memory, "xpu_malloc", &memory, uint64_t{bytes}, xpu_main_memory) ? memory : nullptr;
  }

  void release(int index, void* memory) override {
    open(index);
    call("xpu_free", memory);
  }

  // xpu_memcpy belongs to no stream of ours, so it has a wait on either side.
  void copy(void* destination, const void* source, size_t bytes, CopyDirection direction,
            const Stream& stream) override {
    open(stream.device().index);
    XpuCopyKind kind = direction == CopyDirection::to_host ? xpu_device_to_host : xpu_host_to_device;
    if (direction == CopyDirection::within_device) kind = xpu_device_to_device;
    call("xpu_wait", stream.native());
    call("xpu_memcpy", destination, source, uint64_t{bytes}, kind);
    call("xpu_wait", static_cast<void*>(nullptr));
  }

  std::shared_ptr<void> create_stream(int index) override {
    open(index);
    return create("xpu_stream_create", "xpu_stream_destroy");
  }

  std::shared_ptr<void> record_event(const Stream& stream) override {
    open(stream.device().index);
    std::shared_ptr<void> event = create("xpu_event_create", "xpu_event_destroy");
    call("xpu_event_record", event.get(), stream.native());
    return event;
  }

  void wait_for_event(const Stream& stream, void* event) override {
    open(stream.device().index);
    call("xpu_stream_wait_event", stream.native(), event);
  }

  // The interface has no query.
  bool has_happened(void* event) override {
    synchronize(event);
    return true;
  }

  void synchronize(void* event) override {
    open(own_card().index);
    call("xpu_event_wait", event);
  }

 private:
  static Device own_card() { return claimed_card(DeviceKind::xpu); }

  template <class... Args>
  auto function(const char* name) const {
    void* address = dlsym(library_, name);
    require<DeviceError>(address != nullptr, "this libxpurt has no function {}", name);
    return reinterpret_cast<int (*)(Args...)>(address);
  }

  // Returns whether the call worked, and throws unless it did or gave the `allowed` error. Errors come with either
  // sign.
  template <class... Args>
  bool call_allowing(int allowed, const char* name, Args... args) const {
    const int code = std::abs(function<Args...>(name)(args...));
    if (code == 0 || code == allowed) return code == 0;
    fail<DeviceError>("{}: {} failed: {}", rank_and_card(own_card()), name, xpu_error_text(code));
  }

  template <class... Args>
  void call(const char* name, Args... args) const {
    call_allowing(0, name, args...);
  }

  std::shared_ptr<void> create(const char* creator, const char* destroyer) const {
    void* handle = nullptr;
    call(creator, &handle);
    return {handle, [set_device = function<int>("xpu_set_device"), destroy = function<void*>(destroyer),
                     card = own_card().index](void* created) { set_device(card), destroy(created); }};
  }

  void* library_ = vendor_library(DeviceKind::xpu);
};

}  // namespace
}  // namespace paddle_dp

paddle_dp::DeviceDriver* paddle_dp_device_driver() {
  static auto* driver = new paddle_dp::XpuDriver;
  return driver;
}
