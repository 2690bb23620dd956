// Our side of scripts/peers/compare_ops.py. For each line of JSON that it reads, it prints the processor time in
// seconds that one thread takes for the op's forward and backward.
#include <ctime>
#include <iostream>

#include <nlohmann/json.hpp>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;

namespace {

using Inputs = std::vector<dp::Variable>;

dp::Variable attend(const Inputs& x, const nlohmann::json& options) {
  dp::Generator rng{1};
  dp::AttentionOptions own{.causal = options.value("causal", false),
                           .dropout = dp::nn::Dropout{options.value("dropout", 0.0), rng}};
  if (options.contains("keys")) own.mask = dp::less(dp::arange(x[1].size(-2)), options["keys"].get<int64_t>());
  if (options.contains("offsets")) own.offsets = dp::Tensor::from(options["offsets"].get<std::vector<int64_t>>());
  return dp::attention(x[0], x[1], x[2], own);
}

dp::Variable run(const std::string& op, const Inputs& x, const nlohmann::json& options) {
  const int64_t stride = options.value("stride", 1);
  const int64_t padding = options.value("padding", 0);
  if (op == "conv1d") return dp::conv1d(x[0], x[1], x[2], {stride, padding});
  if (op == "conv3d") return dp::conv3d(x[0], x[1], x[2], {stride, padding});
  if (op == "conv_transpose1d") return dp::conv_transpose1d(x[0], x[1], x[2], {stride, padding});
  if (op == "conv_transpose2d") return dp::conv_transpose2d(x[0], x[1], x[2], {stride, padding});
  if (op == "conv_transpose3d") return dp::conv_transpose3d(x[0], x[1], x[2], {stride, padding});
  if (op == "group_norm") return dp::group_norm(x[0], options.at("groups"), x[1], x[2]);
  if (op == "instance_norm") return dp::instance_norm(x[0], x[1], x[2]);
  if (op == "rms_norm") return dp::rms_norm(x[0], x[1]);
  if (op == "topk") return dp::topk(x[0], options.at("k")).values;
  if (op == "sort") return dp::sort(x[0]).values;
  if (op == "attention") return attend(x, options);
  throw std::runtime_error("there is no op " + op);
}

Inputs inputs_of(const nlohmann::json& request) {
  dp::Generator rng{1};
  Inputs inputs;
  for (const std::vector<int64_t> sizes : request.at("shapes"))
    inputs.push_back(dp::Variable::parameter(rng.normal(dp::Shape(sizes))));
  if (request.at("options").value("channels_last", false)) {
    const dp::Tensor pixels = inputs[0].value().permute({0, 2, 3, 1});
    inputs[0] = dp::permute(dp::Variable::parameter(pixels), {0, 3, 1, 2});
  }
  return inputs;
}

}  // namespace

int main() try {
  dp::set_cpu_threads(1);
  std::string last_line;
  Inputs inputs;
  dp::Tensor seed;
  for (std::string line; std::getline(std::cin, line); last_line = line) {
    const auto request = nlohmann::json::parse(line);
    if (line != last_line) inputs = inputs_of(request);
    const std::clock_t start = std::clock();
    const dp::Variable result = run(request.at("op"), inputs, request.at("options"));
    if (line != last_line) (seed = dp::Tensor::empty_like(result.value())).fill(1);
    dp::grad(result, inputs, {.seed = seed});
    std::cout << static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC
              << std::endl;  // NOLINT(performance-avoid-endl)
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
