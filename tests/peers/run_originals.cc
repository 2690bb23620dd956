// For check_export.py. Usage: run_originals ops FOLDER, or run_originals KIND MODEL INPUTS OUTPUTS
#include <fstream>
#include <iostream>

#include <paddle_dp/click_model.h>
#include <paddle_dp/encoder.h>
#include <paddle_dp/sequence.h>

#include "models/examples/methods/unet.h"
#include "tests/imperative/export_cases.h"

namespace {

// Each case with fixed sizes, and with each axis dynamic where that is not refused. Its inputs are not the traced ones.
void write_cases(const std::filesystem::path& folder) {
  constexpr int64_t untraced_size = 50;
  for (const dp::test::OpCase& op_case : dp::test::export_cases()) {
    if (dp::test::refused_cases().contains(op_case.name)) continue;
    for (int choice = -1; choice < op_case.shapes[0].rank(); ++choice) {
      const std::optional<int> axis = choice < 0 ? std::nullopt : std::optional(choice);
      const std::string stem = folder / (op_case.name + (axis ? "-axis" + std::to_string(choice) : ""));
      const dp::test::Inputs inputs = dp::test::inputs_of(op_case, 2, axis, untraced_size);
      dp::NamedTensors tensors;
      try {
        tensors["output"] = op_case.op(inputs).value();
        for (size_t i = 0; i < inputs.size(); ++i) tensors["x" + std::to_string(i)] = inputs[i].value();
        dp::test::export_case(stem + ".onnx", op_case, axis);
        dp::save_safetensors(stem + ".safetensors", {tensors});
      } catch (const dp::InvalidArgument& error) {
        if (!axis) throw;
        // Otherwise the case itself does not take that size.
        if (tensors["output"])
          std::cout << std::filesystem::path(stem).filename().string() << ": " << error.what() << '\n';
      }
    }
  }
}

dp::NamedTensors clicks(const std::string& model_file, const std::string& rows_file) {
  std::ifstream file(rows_file);
  std::vector<std::string> rows;
  for (std::string line; std::getline(file, line);) rows.push_back(line);
  const dp::ClickModel model(model_file);
  dp::NamedTensors tensors = model.inputs(rows);
  tensors["output"] = dp::Tensor::from(model.score(rows));
  return tensors;
}

dp::Variable output_of(const std::string& kind, const std::string& model, dp::NamedTensors inputs) {
  dp::Generator rng{0};
  const auto loaded = [&](const auto& network) {
    return network.load_state(dp::load_safetensors(model).tensors), network;
  };
  if (kind == "unet") return loaded(UNet{rng})(inputs["pictures"]);
  if (kind == "lstm") {
    return loaded(nn::Sequential{{"tokens", nn::Embedding{256, 64, rng}},
                                 {"lstm", nn::Lstm{64, 256, rng}},
                                 {"head", nn::Linear{256, 256, rng}}})(inputs["input_ids"]);
  }
  const auto stored = dp::Pretrained::load(model);
  if (kind == "language") return (*dp::LanguageModel::load(stored))(inputs["input_ids"]);
  const dp::TokenSequences packed{inputs["ids"], inputs["offsets"], inputs["types"]};
  using Kind = dp::EncoderHead::Kind;
  const dp::EncoderHead head{kind == "classify" ? Kind::classifier
                             : kind == "mlm"    ? Kind::masked_tokens
                                                : Kind::none,
                             kind == "classify" ? dp::EncoderHead::stored_classes(stored) : std::vector<std::string>{}};
  const auto encoder = dp::Encoder::load(stored, head, {.dropout = 0});
  if (kind == "classify") return encoder.class_logits(packed);
  return kind == "mlm" ? encoder.token_logits(encoder.hidden_states(packed)) : encoder.hidden_states(packed);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const dp::NoGrad unrecorded;
  const std::string kind = argv[1];
  if (kind == "ops") return write_cases(argv[2]), 0;
  if (kind == "clicks") return dp::save_safetensors(argv[4], {clicks(argv[2], argv[3])}), 0;
  dp::save_safetensors(argv[4],
                       {{{"output", output_of(kind, argv[2], dp::load_safetensors(argv[3]).tensors).value()}}});
}
