#pragma once

#include <string>
#include <vector>

#include "launcher/plan/hardware.h"
#include "launcher/plan/options.h"

namespace paddle_dp::launcher {

struct ChosenCard {
  /// Among the visible cards: what a rank is told.
  int position = 0;
  /// What the user calls it: its entry in the visibility variable, or else its number.
  std::string label;
  Cpus near_cpus;
};

struct CardChoice {
  DeviceKind kind = DeviceKind::cpu;
  std::vector<ChosenCard> cards;
  /// Whether a flag or a variable named them, or they were merely found.
  bool asked_for = false;
};

/// The cards that the job may use on this host. Throws `InvalidArgument` for an unknown, repeated or invisible one, and
/// `DeviceError` for a driver that is installed but fails.
CardChoice choose_cards(const Options& options, const Environment& environment, const Hardware& hardware);

}  // namespace paddle_dp::launcher
