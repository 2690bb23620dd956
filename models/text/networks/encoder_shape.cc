#include "models/text/networks/encoder_shape.h"

namespace paddle_dp {
namespace {

EncoderNames names_of_family(const std::string& type) {
  const EncoderNames::Block bert_block{
      "attention.self.query",       "attention.self.key", "attention.self.value", "attention.output.dense",
      "attention.output.LayerNorm", "intermediate.dense", "output.dense",         "output.LayerNorm"};
  if (type == "bert" || type == "ernie") {
    return {.body = type + '.',
            .blocks = "encoder.layer",
            .block = bert_block,
            .pooler = type + ".pooler.dense",
            .classifier = "classifier",
            .transform = "cls.predictions.transform.dense",
            .transform_norm = "cls.predictions.transform.LayerNorm",
            .decoder = "cls.predictions.decoder",
            .decoder_bias = "cls.predictions.bias",
            .architecture = type == "bert" ? "Bert" : "Ernie"};
  }
  if (type == "roberta" || type == "xlm-roberta") {
    return {.body = "roberta.",
            .blocks = "encoder.layer",
            .block = bert_block,
            .pooler = "classifier.dense",
            .classifier = "classifier.out_proj",
            .transform = "lm_head.dense",
            .transform_norm = "lm_head.layer_norm",
            .decoder = "lm_head.decoder",
            .decoder_bias = "lm_head.bias",
            .architecture = type == "roberta" ? "Roberta" : "XLMRoberta"};
  }
  require(type == "distilbert",
          "describes a model of the type '{:.80}', and the encoders are bert, roberta, xlm-roberta, distilbert and "
          "ernie. GPT-2 and Llama are language models, which train-gpt trains",
          type);
  return {.body = "distilbert.",
          .blocks = "transformer.layer",
          .block = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm",
                    "ffn.lin1", "ffn.lin2", "output_layer_norm"},
          .pooler = "pre_classifier",
          .classifier = "classifier",
          .transform = "vocab_transform",
          .transform_norm = "vocab_layer_norm",
          .decoder = "vocab_projector",
          .decoder_bias = "vocab_projector.bias",
          .architecture = "DistilBert"};
}

// Whether the config says that the classifier is for something else than one class a text.
bool has_other_classifier(const Config& config, int64_t outputs) {
  const auto classifies_texts = [](const Json& name) {
    return name.is_string() && name.get<std::string>().ends_with("ForSequenceClassification");
  };
  const Json& architectures = config["architectures"];
  return outputs < 2 || config.word("problem_type", "single_label_classification") != "single_label_classification" ||
         (!architectures.empty() && std::none_of(architectures.begin(), architectures.end(), classifies_texts));
}

}  // namespace

EncoderShape::EncoderShape(const Config& config, std::optional<double> dropout) {
  const std::string type = config.word("model_type", "");
  const bool is_distilled = type == "distilbert", is_roberta = type.ends_with("roberta");
  const auto rate = [&](const char* key, double otherwise) { return dropout.value_or(config.number(key, otherwise)); };
  names = names_of_family(type);
  config.allow_only("position_embedding_type", "absolute");
  config.allow_only("is_causal", false);
  config.allow_only("is_decoder", false);
  config.allow_only("add_cross_attention", false);
  config.allow_only("pruned_heads", Json::object());
  vocabulary = config.size("vocab_size");
  width = config.size(is_distilled ? "dim" : "hidden_size");
  depth = config.size(is_distilled ? "n_layers" : "num_hidden_layers");
  heads = config.size(is_distilled ? "n_heads" : "num_attention_heads");
  require(width % heads == 0, "has a width of {}, which {} heads cannot share", width, heads);
  hidden_width = config.size(is_distilled ? "hidden_dim" : "intermediate_size");
  position_rows = config.size("max_position_embeddings", 512);
  activation = config.activation(is_distilled ? "activation" : "hidden_act", "gelu");
  transform_activation = is_roberta ? gelu : activation;
  hidden_dropout = rate(is_distilled ? "dropout" : "hidden_dropout_prob", 0.1);
  attention_dropout = rate(is_distilled ? "attention_dropout" : "attention_probs_dropout_prob", 0.1);
  attention_output_dropout = is_distilled ? 0 : hidden_dropout;
  classifier_dropout = is_distilled ? rate("seq_classif_dropout", 0.2) : rate("classifier_dropout", hidden_dropout);
  deviation = config.number("initializer_range", 0.02);
  ties_decoder = config.flag("tie_word_embeddings", true);
  if (is_distilled) {
    pooler_activation = relu;
    return;
  }
  epsilon = config.number("layer_norm_eps", epsilon);
  token_types = config.size("type_vocab_size", 2);
  if (type == "ernie" && config.flag("use_task_id", false)) task_types = config.size("task_type_vocab_size", 3);
  if (!is_roberta) return;
  require(config.number("pad_token_id", 1) + 1 < static_cast<double>(position_rows),
          "has a pad_token_id that leaves no positions");
  padding_id = static_cast<int64_t>(config.number("pad_token_id", 1));
  pooler_dropout = classifier_dropout;
}

std::vector<std::string> EncoderHead::stored_classes(const Pretrained& stored) {
  return reading_file(stored.source + ": config.json", [&] {
    const Config config = Config::parse(stored.config);
    const auto weight = stored.weights.find(names_of_family(stored.type()).classifier + ".weight");
    const int64_t outputs = weight != stored.weights.end() && weight->second.rank() == 2 ? weight->second.size(0) : 0;
    std::vector<std::string> classes;
    for (int64_t i = 0; i < outputs && !has_other_classifier(config, outputs); ++i)
      classes.push_back(value_or(config["id2label"], std::to_string(i).c_str(), fmt::format("LABEL_{}", i)));
    return classes;
  });
}

std::string config_with_head(const std::string& config, const EncoderHead& head) {
  const Config given = Config::parse(config);
  Json values = given.values();
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type"}) values.erase(key);
  const std::map<EncoderHead::Kind, std::string> endings{{EncoderHead::Kind::none, "Model"},
                                                         {EncoderHead::Kind::classifier, "ForSequenceClassification"},
                                                         {EncoderHead::Kind::masked_tokens, "ForMaskedLM"}};
  values["architectures"] = {names_of_family(given.word("model_type", "")).architecture + endings.at(head.kind)};
  for (size_t i = 0; i < head.classes.size(); ++i) {
    values["id2label"][std::to_string(i)] = head.classes[i];
    values["label2id"][head.classes[i]] = i;
  }
  return values.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace paddle_dp
