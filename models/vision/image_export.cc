#include <nlohmann/json.hpp>
#include <paddle_dp/onnx.h>
#include <paddle_dp/programs/vision/image_export.h>

namespace paddle_dp::models {

void export_classifier(const Job& job, const nn::Sequential& model, const ImageFormat& format,
                       const std::vector<std::string>& classes) {
  job.export_model(model, [&](const std::filesystem::path& path) {
    const Device device = job.world().device();
    const auto by_channel = [&](const std::array<float, 3>& values) {
      return Tensor::from(std::vector(values.begin(), values.end()), {3, 1, 1}).to(device);
    };
    const auto logits = [&](const Variable& pixels) {
      return model(format.standardised ? (pixels - by_channel(imagenet_mean)) / by_channel(imagenet_deviation)
                                       : pixels);
    };
    onnx::export_model(path, logits,
                       {"pixels", Tensor::zeros({1, format.channels, format.height, format.width}, float32, device)},
                       {.outputs = {"logits"},
                        .metadata = {{"classes", nlohmann::json(classes).dump()},
                                     {"centre_crop", nlohmann::json(format.centre_crop).dump()}}});
  });
}

}  // namespace paddle_dp::models
