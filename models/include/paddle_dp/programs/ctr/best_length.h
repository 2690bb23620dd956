#pragma once

#include <paddle_dp/keyed_table.h>
#include <paddle_dp/programs/job.h>

namespace paddle_dp::models {

/// Ends training when more of it no longer lowers `held_out`'s loss, and takes the model back to its best point.
///
/// A model with many rare ids learns them by heart in one epoch, and gets worse from the first steps of the second. So
/// the loss is looked at after each epoch, and after 1/64, 1/32 and so on of the next. The way back is a copy of the
/// dense weights and the table's undo log, and training ends before that log grows large.
Callback stop_at_best(Job& job, const nn::Module& model, const nn::KeyedTable& table, int64_t steps_per_epoch,
                      std::function<Scores()> held_out);

}  // namespace paddle_dp::models
