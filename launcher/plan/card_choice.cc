#include "launcher/plan/card_choice.h"

#include <algorithm>

#include "runtime/base/cards.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

std::string limiting_variable(DeviceKind kind, const Environment& environment) {
  if (kind == DeviceKind::xpu && environment.contains("XPULINK_VISIBLE_DEVICES")) return "XPULINK_VISIBLE_DEVICES";
  return visible_cards_variable(kind);
}

DeviceKind card_kind(const Options& options, const Environment& environment, const Hardware& hardware) {
  const auto named = [&](DeviceKind kind) {
    return !variable(environment, limiting_variable(kind, environment)).empty();
  };
  if (!options.xpus.empty() || options.nproc_per_node == "xpu" || named(DeviceKind::xpu)) return DeviceKind::xpu;
  const bool gpus = options.nproc_per_node == "gpu" || named(DeviceKind::gpu) || !hardware.gpus.cards.empty();
  const bool xpus = !hardware.xpus.cards.empty() || hardware.xpus.is_broken;
  return gpus || !xpus ? DeviceKind::gpu : DeviceKind::xpu;
}

bool is_uuid(const std::string& label) { return label.starts_with("GPU-") || label.starts_with("MIG-"); }

// The cards that this process can see, and what decides that.
struct VisibleCards {
  VisibleCards(DeviceKind kind, const Environment& environment, const Driver& vendor) : driver(vendor) {
    const std::string name = limiting_variable(kind, environment);
    const std::string value = variable(environment, name);
    limited = environment.contains(name) && value != "all";
    if (!limited) {
      for (size_t number = 0; number < driver.cards.size(); ++number) labels.push_back(std::to_string(number));
      source = driver.absence.empty() ? fmt::format("the driver finds {} cards", labels.size())
                                      : fmt::format("there is no driver ({})", driver.absence);
      return;
    }
    source = fmt::format("{} is '{}'", name, value);
    for (const std::string& label : split_list(value)) {
      if (ends_card_list(label)) break;
      if (!is_uuid(label)) parse_count(label, "an entry of " + name);
      require(std::ranges::count(labels, label) == 0, "card {} is repeated: {}", label, source);
      labels.push_back(label);
    }
  }

  int position_of(const std::string& wanted) const {
    std::vector<int> matches;
    for (int position = 0; position < std::ssize(labels); ++position) {
      const bool by_uuid =
          is_uuid(wanted) && (labels[position].starts_with(wanted) ||
                              (position < std::ssize(driver.cards) && driver.cards[position].uuid.starts_with(wanted)));
      if (labels[position] == wanted || by_uuid) matches.push_back(position);
    }
    require(!matches.empty(), "card {} is {}: {}", wanted, limited ? "not visible" : "unknown", source);
    require(matches.size() == 1, "{} fits {} cards: give more of the UUID", wanted, matches.size());
    return matches.front();
  }

  ChosenCard at(int position) const {
    if (!driver.absence.empty()) return {position, labels[position]};
    // A driver drops the first entry that it does not know, and all after it.
    if (position >= std::ssize(driver.cards)) {
      fail("card {} is unknown to the driver: {}", labels[driver.cards.size()], source);
    }
    return {position, labels[position], driver.cards[position].near_cpus};
  }

  const Driver& driver;
  bool limited = false;
  Words labels;
  std::string source;
};

}  // namespace

CardChoice choose_cards(const Options& options, const Environment& environment, const Hardware& hardware) {
  const Words wanted = split_list(options.xpus.empty() ? options.gpus : options.xpus);
  if (wanted == Words{"cpu"} || options.nproc_per_node == "cpu") return {};
  const DeviceKind kind = card_kind(options, environment, hardware);
  const VisibleCards visible(kind, environment, hardware.driver(kind));
  CardChoice choice{.kind = kind, .asked_for = !wanted.empty() || visible.limited};
  // A plan may be previewed on a host without the cards, such as a cluster's login node.
  const bool unchecked = options.dry_run && !wanted.empty() && !visible.limited && !visible.driver.absence.empty();
  // Where the variable names cards, the ranks are given those, and report the failure themselves.
  require<DeviceError>(!visible.driver.is_broken || visible.limited || unchecked,
                       "this host's {} driver does not work: {}. To train on the CPU, give paddle-launch --devices cpu",
                       kind == DeviceKind::gpu ? "NVIDIA" : "XPU", visible.driver.absence);

  if (wanted.empty() || wanted == Words{"all"}) {
    for (int position = 0; position < std::ssize(visible.labels); ++position) {
      choice.cards.push_back(visible.at(position));
    }
    const bool needed = !wanted.empty() || options.nproc_per_node == "gpu" || options.nproc_per_node == "xpu";
    require(!needed || !choice.cards.empty(), "no card is visible: {}", visible.source);
    return choice.cards.empty() ? CardChoice{} : choice;
  }
  for (const std::string& label : wanted) {
    const ChosenCard card =
        unchecked ? ChosenCard{parse_count(label, "a card's number"), label} : visible.at(visible.position_of(label));
    require(options.share_cards || std::ranges::count(choice.cards, card.position, &ChosenCard::position) == 0,
            "card {} is repeated; --share_cards lets several ranks use one card for testing", label);
    choice.cards.push_back(card);
  }
  return choice;
}

}  // namespace paddle_dp::launcher
