#pragma once

#include <paddle_dp/programs/ctr/log_input.h>
#include <paddle_dp/programs/ctr/model_card.h>
#include <paddle_dp/programs/job.h>

namespace paddle_dp::models {

/// Collective: the card of the weights that the job starts from, or else the one that the flags and `data` call for.
ModelCard choose_card(const Job& job, const ClickFlags& flags, const std::optional<LogInput>& data);

/// Throws if the flags contradict a card that `source` has stored. They may repeat it, and may put a column to use that
/// the model does not read.
void follow_saved_card(const ClickFlags& flags, const std::string& source, ModelCard& card);

/// From lists with commas or, as in PaddleBox, spaces between the entries.
std::vector<CmatchRank> cmatch_ranks_in(const std::vector<std::string>& lists, bool ignore_rank);

}  // namespace paddle_dp::models
