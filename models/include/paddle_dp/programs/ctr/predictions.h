#pragma once

#include <paddle_dp/programs/ctr/click_flags.h>
#include <paddle_dp/programs/flags.h>
#include <paddle_dp/trainer.h>

// Both write a line for each sample, in the input's order: the probability of a click, after the cell of `--id-column`
// and a comma if that is given.
namespace paddle_dp::models {

/// Collective. Rank 0 writes the file.
void write_click_probabilities(const Communicator& world, const nn::Module& model, const Task& task,
                               const BatchSource& samples, const ClickFlags& flags);

/// If the flags ask for it, answers each line of standard input on standard output as soon as it has come, and returns
/// true. It makes no communicator.
bool answer_standard_input(const Flags& common, const ClickFlags& flags);

}  // namespace paddle_dp::models
