#include "models/text/tokenizer/template.h"

#include "models/text/tokenizer/stages.h"

namespace paddle_dp::tokenizing {
namespace {

// The lengths that a pair is cut to. The longer text gives way first; if both must, it keeps the odd token.
std::array<int64_t, 2> fitted_lengths(std::array<int64_t, 2> lengths, int64_t room) {
  const size_t longer = lengths[0] > lengths[1] ? 0 : 1;
  lengths[1 - longer] = std::min(lengths[1 - longer], room / 2);
  lengths[longer] = std::min(lengths[longer], room - lengths[1 - longer]);
  return lengths;
}

}  // namespace

Template::Template(const Json& description, int64_t vocabulary) {
  if (!description.is_null()) read(description);
  for (const std::vector<Slot>* slots : {&single_, &pair_}) {
    for (const Slot& slot : *slots) {
      require(!slot.id || (*slot.id >= 0 && *slot.id < vocabulary),
              "has a template with the id {}, which is not in its vocabulary", slot.id.value_or(0));
    }
  }
}

void Template::read(const Json& description) {
  const std::string type = description.at("type");
  if (type == "Sequence") {
    for (const Json& part : description.at("processors")) read(part);
    return;
  }
  if (type == "ByteLevel") return;  // It only trims offsets.
  require(single_.size() == 1 && pair_.size() == 2, "has two templates in a row, which is not supported");
  if (type == "TemplateProcessing") {
    single_ = slots_of(description.at("single"), description.at("special_tokens"), 1);
    pair_ = slots_of(description.at("pair"), description.at("special_tokens"), 2);
    return;
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") refuse_component("post_processor", type);
  const Slot start{whole_number(description.at("cls").at(1))}, end{whole_number(description.at("sep").at(1))};
  single_ = {start, {}, end};
  pair_ = type == "BertProcessing" ? std::vector<Slot>{start, {}, end, {.type = 1, .text = 1}, {end.id, 1}}
                                   : std::vector<Slot>{start, {}, end, end, {.text = 1}, end};
}

std::vector<Template::Slot> Template::slots_of(const Json& items, const Json& special_tokens, size_t texts) {
  std::vector<Slot> slots;
  for (const Json& item : items) {
    const bool is_text = item.contains("Sequence");
    const Json& fields = item.at(is_text ? "Sequence" : "SpecialToken");
    const std::string name = fields.at("id");
    const auto type = value_or<int64_t>(fields, "type_id", 0);
    if (is_text) {
      require(name == "A" || (name == "B" && texts == 2), "has a template with the unknown text '{:.20}'", name);
      slots.push_back({.type = type, .text = name == "A" ? 0U : 1U});
    } else {
      for (const Json& id : special_tokens.at(name).at("ids")) slots.push_back({whole_number(id), type});
    }
  }
  return slots;
}

EncodedText Template::fill(std::span<const EncodedText> texts, const EncodeOptions& options) const {
  const std::vector<Slot>& slots = texts.size() == 1 ? single_ : pair_;
  const int64_t specials =
      options.special_tokens ? std::ranges::count_if(slots, [](const Slot& slot) { return slot.id.has_value(); }) : 0;
  const int64_t most = options.max_tokens.value_or(INT64_MAX);
  require(most > specials, "a limit of {} tokens leaves no room beside the {} special ones", most, specials);
  const std::array<int64_t, 2> whole{std::ssize(texts[0].ids), texts.size() == 2 ? std::ssize(texts[1].ids) : 0};
  const std::array<int64_t, 2> lengths = fitted_lengths(whole, most - specials);

  EncodedText result{.was_cut = lengths != whole};
  for (const Slot& slot : slots) {
    if (!slot.id) {
      const EncodedText& text = texts[slot.text];
      result.ids.insert(result.ids.end(), text.ids.begin(), text.ids.begin() + lengths[slot.text]);
      result.starts_word.insert(result.starts_word.end(), text.starts_word.begin(),
                                text.starts_word.begin() + lengths[slot.text]);
    } else if (options.special_tokens) {
      result.ids.push_back(*slot.id);
      result.starts_word.push_back(true);
    }
    result.types.resize(result.ids.size(), slot.type);
  }
  return result;
}

}  // namespace paddle_dp::tokenizing
