#pragma once

#include <map>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>
#include <paddle_dp/tensor.h>

// What the kernels on oneDNN share. Only this file knows the difference between versions 2 and 3 of its API.
namespace paddle_dp::onednn {

using Layout = dnnl::memory::desc;

inline const dnnl::engine& engine() {
  static const auto& cpu_engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return cpu_engine;
}

/// Of float32 or bfloat16.
inline dnnl::memory::data_type type_of(DType dtype) {
  return dtype == bfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

inline dnnl::memory::dims dims(const auto& values) { return {values.begin(), values.end()}; }

inline dnnl::memory memory(const Layout& layout, const Tensor& tensor) { return {layout, engine(), tensor.address()}; }

inline Tensor room_for(const Layout& layout) { return Tensor::empty({static_cast<int64_t>(layout.get_size())}, uint8); }

/// Builds the description of a `Primitive`; `hint` is the forward description that a backward one needs.
template <class Primitive, class... Hint>
auto describe(const dnnl::primitive_attr& attributes, const auto& arguments, const Hint&... hint) {
  using Description = typename Primitive::primitive_desc;
  const auto build = [&](const auto&... argument) {
#if DNNL_VERSION_MAJOR >= 3
    return Description(engine(), argument..., hint..., attributes);
#else
    return Description(typename Primitive::desc(argument...), attributes, engine(), hint...);
#endif
  };
  return std::apply(build, arguments);
}

/// ReLU is never a post-op: oneDNN's turns a NaN into 0, which would give a broken model a finite loss.
inline dnnl::primitive_attr common_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // So that it comes from the caching allocator.
  return attributes;
}

/// The plan that `make` gave for this `key` and number of threads. It lasts until the thread's next call.
template <class Make>
const auto& cached_plan(std::vector<int64_t> key, const Make& make) {
  constexpr size_t most_plans = 1024;  // Inputs of ever new sizes must not fill the memory.
  thread_local std::map<std::vector<int64_t>, decltype(make())> plans;
  key.push_back(cpu_threads());
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == most_plans) plans.clear();
  return plans.emplace(std::move(key), make()).first->second;
}

}  // namespace paddle_dp::onednn
