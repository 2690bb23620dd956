#pragma once

#include "runtime/kernels/samples/samples.h"

namespace paddle_dp::samples {

inline constexpr std::array floating_types{float32, float16, bfloat16, float64};

/// The type of the sums that go with values of `dtype`.
inline DType wide_type(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// Gathers samples, and makes their tensors from one seed.
class Collection {
 public:
  /// Random values; whole numbers for an integer type. Outputs are made so too, so that an element left out shows.
  Tensor random(const Shape& shape, DType dtype, double low = -2, double high = 2);
  Tensor indices(int64_t count, int64_t limit) { return random({count}, int64, 0, static_cast<double>(limit)); }

  /// `trim` cuts what the primitive leaves unspecified from its outputs.
  template <class Primitive>
  void add(const Primitive& primitive, double tolerance = 1e-5, void (*trim)(std::vector<Tensor>&) = nullptr) {
    std::string label(Primitive::name);
    const auto note = [&](const Tensor& tensor) { describe_into(label, tensor); };
    Primitive::tensors(primitive, note, note);
    const auto run = [primitive, trim](Device device) {
      Primitive copy = primitive;
      const Stream& stream = Stream::compute(device);
      const detail::Relocation there(copy, device, stream);
      launch(copy, stream);
      const detail::Relocation back(copy, cpu, stream);
      std::vector<Tensor> outputs;
      const auto reads = [](const Tensor&) {};
      Primitive::tensors(copy, reads, [&](const Tensor& tensor) { outputs.push_back(tensor); });
      if (trim != nullptr) trim(outputs);
      return outputs;
    };
    samples.push_back({std::string(Primitive::name), label, tolerance, run,
                       detail::PrimitiveCopy<Primitive>(primitive).numbers().has_value()});
  }

  std::vector<Sample> samples;

 private:
  static void describe_into(std::string& label, const Tensor& tensor);

  Generator rng_{1};
};

// Each covers the header of its name in runtime/kernels; the rows' also cover select.h.
void add_map_samples(Collection& all);
void add_update_samples(Collection& all);
void add_dropout_samples(Collection& all);
void add_reduce_samples(Collection& all);
void add_softmax_samples(Collection& all);
void add_activation_gradient_samples(Collection& all);
void add_normalization_samples(Collection& all);
void add_sort_samples(Collection& all);
void add_lstm_samples(Collection& all);
void add_gru_samples(Collection& all);
void add_batch_norm_samples(Collection& all);
void add_rows_samples(Collection& all);
void add_matmul_samples(Collection& all);
void add_image_samples(Collection& all);
void add_attention_samples(Collection& all);

}  // namespace paddle_dp::samples
