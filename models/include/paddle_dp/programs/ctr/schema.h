#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <paddle_dp/programs/ctr/values.h>
#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

enum class LogFormat { csv, slots, pairs };

enum class Role {
  ignored,
  ids,
  /// Several ids in a cell, with `|` between them.
  lists,
  numbers,
  /// A number, and the ids of its hour and of its day of the week.
  time,
  label,
  mask,
  cmatch_rank,
  logkey
};

/// A column of a CSV file, a slot, or a name of `name:value` lines.
struct Column {
  /// In lower case. Without a header, the column's number from 1.
  std::string name;
  Role role = Role::ids;
  /// The values that a line holds. 0 is any number of them; numbers are then summed into one.
  int64_t values = 0;
  /// Whether the user gave the role, or this run has found it from the first rows.
  bool is_chosen = false, is_inferred = false;
  /// Whether the first rows have a `|` in it, though it is not read as lists.
  bool seems_multi = false;
  /// Whatever the role: whether its values become `Sample::group`, and `Sample::kept`.
  bool is_group = false, is_kept = false;
  /// Whether only the samples to predict have it.
  bool is_only_kept = false;

  // Set by `Schema::lay_out`.
  int64_t field = 0, first_number = 0;
  uint64_t salt = 0;  ///< Makes equal values of different columns different ids.

  bool has_ids() const { return role == Role::ids || role == Role::lists || role == Role::time; }
};

/// What the user says of the columns, each by its name or number. Empty is the default.
struct ColumnChoices {
  std::string label, mask, cmatch_rank;
  std::vector<std::string> numeric, categorical, ignored;
  /// The label that means a click.
  std::string positive;
  /// "point" or "comma".
  std::string decimal;
  std::vector<std::string> multi, time;
  std::string group, kept;
  /// Whether columns that none of these name may be found to be numbers or times.
  bool infers_roles = true;
};

/// What the lines of a click log hold.
struct Schema {
  static constexpr int64_t most_numbers = 1 << 14;
  /// The names that make a column the label when the user names none.
  static const std::vector<std::string> label_names;

  LogFormat format = LogFormat::csv;
  /// In the order of the first training file.
  std::vector<Column> columns;
  /// Whether the columns have names, and not only numbers.
  bool named = true;
  /// The labels for no click and for a click, unless they are 0 and 1 or the like.
  std::vector<std::string> label_words;
  /// Whether the id 0 is padding, as it is to Paddle's in-memory feeds.
  bool drops_zeros = false;
  /// Of the first training file, if it is CSV and the model records it. Other files may have another.
  char delimiter = '\0';
  /// It describes the files of one run, and is not saved with the model.
  DecimalMark decimal_mark = DecimalMark::likely_point;

  // Set by `lay_out`.
  int64_t fields = 0, numbers = 0;

  /// Null if there is none.
  const Column* find(Role role) const;
  /// Gives the chosen columns their roles, and finds a label by its name if none was chosen. Numbers count from 1 or,
  /// if one of them is 0, from 0. Errors name `source`.
  void apply(const ColumnChoices& choices, const std::string& source);
  /// Orders the model's inputs by name, so that the order in a file does not matter.
  void lay_out(const std::string& source);
};

/// One line of a click log.
struct Sample {
  struct Id {
    /// A 64-bit hash of the column's name and the value.
    uint64_t key;
    int64_t field;
    bool operator==(const Id&) const = default;
  };
  std::vector<Id> ids;
  /// A missing one is NaN.
  std::vector<double> numbers;
  bool clicked = false;
  /// Whether the label is written as -1.
  bool has_negative_label = false;
  bool in_mask = true;
  int64_t cmatch_rank = 0;
  /// Its place among the samples of all the files.
  int64_t position = 0;
  /// The key of its value in the group's column, and the text of the column that predictions keep.
  uint64_t group = 0;
  std::string kept;
};

}  // namespace paddle_dp::models
