#pragma once

#include <optional>

#include <paddle_dp/device.h>
#include <paddle_dp/error.h>

#include "runtime/base/environment.h"

namespace paddle_dp {

/// `FLAGS_selected_gpus` or `FLAGS_selected_xpus`: where a launcher names a rank's card.
const char* selected_cards_variable(DeviceKind kind);

/// `CUDA_VISIBLE_DEVICES` or `XPU_VISIBLE_DEVICES`.
const char* visible_cards_variable(DeviceKind kind);

/// Whether that variable is set so as to hide every card, as by "" or "-1".
bool hides_all_cards(DeviceKind kind, const Environment& environment);

/// Whether an entry of that variable hides itself and all later cards.
bool ends_card_list(std::string_view entry);

/// Whether the `visible` cards are this process's alone: srun's --gpus-per-task and --gpu-bind, and wrapper scripts,
/// hide those of the other ranks.
bool sees_only_its_own_cards(DeviceKind kind, int visible, const Environment& environment);

/// The card that this process has been given, as a position among the `visible` cards of its `kind`: the one that the
/// launcher names, else that of its local rank under mpirun, srun or torchrun, else the first. Returns nothing if
/// there is no card, or paddle-launch gave it none. Throws `DeviceError` if its card does not exist.
std::optional<int> given_card(DeviceKind kind, int visible, const Environment& environment = current_environment());

}  // namespace paddle_dp
