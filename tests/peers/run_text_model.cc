// For check_text_models.py. Usage: run_text_model FOLDER language|classify|mlm INPUTS OUTPUTS
// It writes the logits of packed sequences, and the gradients of their mean loss under the published names.
// With an adapter's folder in place of the task, it writes a language model's logits alone, for check_lora.py.
#include <paddle_dp/encoder.h>

namespace dp = paddle_dp;

namespace {

void write_results(const dp::PublishedModel& model, const dp::Variable& logits, const dp::Loss& loss,
                   const char* path) {
  loss.backward();
  for (const dp::Variable& parameter : model.parameters()) parameter.value().copy_from(parameter.grad());
  dp::NamedTensors results = model.published_weights();
  results["logits"] = logits.value();
  dp::save_safetensors(path, {results});
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto stored = dp::Pretrained::load(argv[1]);
  const std::string task = argv[2];
  dp::NamedTensors inputs = dp::load_safetensors(argv[3]).tensors;
  const dp::TokenSequences tokens{inputs["ids"], inputs["offsets"], inputs["types"]};
  if (std::filesystem::is_directory(task)) {
    const auto model = dp::LanguageModel::load(stored.with_adapter(task));
    dp::save_safetensors(argv[4], {{{"logits", (*model)(tokens).value()}}});
  } else if (task == "language") {
    const auto model = dp::LanguageModel::load(stored);
    write_results(*model, (*model)(tokens), model->loss(model->hidden_states(tokens), inputs["labels"]), argv[4]);
  } else if (task == "mlm") {
    const auto model = dp::Encoder::load(stored, {dp::EncoderHead::Kind::masked_tokens}, {.dropout = 0});
    const dp::Variable hidden = model.hidden_states(tokens);
    write_results(model, model.token_logits(hidden), model.masked_token_loss(hidden, inputs["labels"]), argv[4]);
  } else {
    const auto model = dp::Encoder::load(
        stored, {dp::EncoderHead::Kind::classifier, dp::EncoderHead::stored_classes(stored)}, {.dropout = 0});
    const dp::Variable logits = model.class_logits(tokens);
    write_results(model, logits, dp::nn::cross_entropy(logits, inputs["labels"]), argv[4]);
  }
}
