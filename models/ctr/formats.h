#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/programs/ctr/sample_reader.h>

// For each format of click log: how its schema is found, and its reader. Failures are thrown as `FileError`.
namespace paddle_dp::models {

/// Whether the first lines are CSV, `name:value` pairs or slots.
LogFormat guess_format(const TextSource& source);

/// From the first file's header or, if it has none, from its first rows.
Schema csv_schema(const std::vector<TextSource>& files, const ColumnChoices& choices);
std::unique_ptr<SampleReader> open_csv(const TextSource& source, const Schema& schema, Labels labels);
std::unique_ptr<SampleReader> open_live_csv(const TextSource& source, const Schema& schema);

/// From Paddle's data-feed description. `prefixes` are those of "ins_id", "content" and "logkey" that start a line.
Schema slot_schema(const TextSource& description, const std::vector<std::string>& prefixes,
                   const std::vector<TextSource>& files, const ColumnChoices& choices);
std::unique_ptr<SampleReader> open_slots(const TextSource& source, const Schema& schema, Labels labels);

/// Collective: from the names in all the files. Those that start with "dense" hold numbers.
Schema pair_schema(const Communicator& world, const std::vector<TextSource>& files, const ColumnChoices& choices);
std::unique_ptr<SampleReader> open_pairs(const TextSource& source, const Schema& schema, Labels labels);

}  // namespace paddle_dp::models
