#include "models/vision/image_recipe.h"

#include <bit>

#include <nlohmann/json.hpp>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// A folder with this many training images is large: one epoch is enough. Smaller ones are repeated up to this many.
constexpr int64_t large_folder = 10'000;
constexpr int64_t least_batch = 16;
constexpr int64_t standard_batch = 128;
constexpr int64_t most_tuning_epochs = 10;
constexpr int64_t most_epochs = 50;
constexpr double standard_rate = 0.1;
constexpr double tuning_rate = 0.01;  // Fine-tuning must not undo what was learnt.
constexpr double adam_rate = 1e-3;
constexpr double head_factor = 10;  // For a head that starts from random weights, or is trained alone.

// As checkpoints store them, in the order of `ImageRegime`.
constexpr const char* regime_key = "recipe";
constexpr std::array<std::string_view, 5> regime_names{"standard", "new-head", "small-folder", "fine-tuning",
                                                       "transfer"};

ImageRegime choose_regime(const Job& job, const ImageTraining& training) {
  const std::optional<Safetensors>& weights = job.initial_weights();
  if (job.start().is_restored) {
    if (!weights || !weights->metadata.contains(regime_key)) {  // From a release that had only the first two regimes.
      const bool had_new_head = training.replaces_head || (weights && weights->metadata.contains("fine_tuned"));
      return had_new_head ? ImageRegime::new_head : ImageRegime::standard;
    }
    const auto* name = std::ranges::find(regime_names, weights->metadata.at(regime_key));
    require<FileError>(name != regime_names.end(), "{}: was trained by a recipe that this release lacks; upgrade",
                       job.start().source);
    return static_cast<ImageRegime>(name - regime_names.begin());
  }
  if (weights && (training.from_folders || training.freezes_backbone))
    return training.replaces_head ? ImageRegime::transfer : ImageRegime::fine_tuning;
  if (training.from_folders && training.images < large_folder) return ImageRegime::small_folder;
  return training.replaces_head ? ImageRegime::new_head : ImageRegime::standard;
}

// About 64 steps an epoch. A last batch of one or two images would give batch norm wild statistics and the optimizer a
// wild gradient, so the batch shrinks until the last one is at least half full.
int64_t batch_for(int64_t images) {
  const auto wanted = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(images / 64)));
  int64_t batch = std::clamp(wanted, least_batch, standard_batch);
  while (images > batch && images % batch != 0 && 2 * (images % batch) < batch) --batch;
  return batch;
}

// These divide by the gradient's size, and so need much lower rates than SGD.
bool is_adam_like(const std::string& optimizer) {
  return optimizer.find("adam") != std::string::npos || optimizer == "rmsprop" || optimizer == "lamb";
}

double rate_for(const std::string& optimizer, double sgd_rate) {
  if (optimizer == "lion") return adam_rate / 10;
  return is_adam_like(optimizer) ? adam_rate : sgd_rate;
}

// A --lr that is given is the rate of every layer, unless --head-lr is given too.
double head_factor_for(ImageRegime regime, const ImageTraining& training, const Flags& given, double rate) {
  if (training.head_rate) {
    require(rate > 0, "--head-lr needs a --lr above 0; to train only the head, give --freeze-backbone");
    return *training.head_rate / rate;
  }
  const bool is_faster =
      regime == ImageRegime::transfer || (regime == ImageRegime::fine_tuning && training.freezes_backbone);
  return is_faster && !given.learning_rate ? head_factor : 1;
}

void announce(Job& job, std::string_view regime, double head_rate) {
  const Flags& flags = job.flags();
  std::string length;
  nlohmann::ordered_json report{{"name", regime},
                                {"optimizer", flags.optimizer},
                                {"lr", *flags.learning_rate},
                                {"head_lr", head_rate},
                                {"batch", *flags.batch}};
  for (const auto& [name, limit] : {std::pair{"epochs", flags.epochs}, {"steps", flags.steps}}) {
    if (!limit) continue;
    length += fmt::format(" --{} {}", name, *limit);
    report[name] = *limit;
  }
  job.add_to_report("recipe", report.dump());
  const std::string head = head_rate == *flags.learning_rate ? "" : fmt::format(" --head-lr {:g}", head_rate);
  job.say(fmt::format("{} recipe; training with --optimizer {} --lr {}{} --batch {}{}", regime, flags.optimizer,
                      *flags.learning_rate, head, *flags.batch, length));
}

}  // namespace

Recipe image_recipe(ImageRegime regime, const ImageTraining& training, const Flags& given) {
  const bool tunes = regime == ImageRegime::fine_tuning || regime == ImageRegime::transfer;
  Recipe recipe{.optimizer = "momentum",
                .learning_rate = tunes || regime == ImageRegime::new_head ? tuning_rate : standard_rate,
                .batch = standard_batch,
                .epochs = 1,
                .weight_decay = 5e-4,
                .schedule = "linear"};
  if (training.images == 0 || (!tunes && regime != ImageRegime::small_folder)) return recipe;
  if (tunes) recipe.optimizer = "adamw";
  recipe.learning_rate = rate_for(given.optimizer.empty() ? recipe.optimizer : given.optimizer, recipe.learning_rate);
  recipe.batch = std::max(batch_for(training.images), given.accumulate);
  recipe.epochs = std::min((large_folder - 1) / training.images + 1, tunes ? most_tuning_epochs : most_epochs);
  return recipe;
}

double follow_image_recipe(Job& job, const ImageTraining& training) {
  const ImageRegime regime = choose_regime(job, training);
  const Flags given = job.flags();
  const Recipe recipe = image_recipe(regime, training, given);
  job.follow(recipe);
  const std::string_view name = regime_names.at(static_cast<size_t>(regime));
  job.add_to_checkpoints(regime_key, std::string(name));
  const double rate = *job.flags().learning_rate;
  const double factor = head_factor_for(regime, training, given, rate);
  if (training.images == 0 || given.steps == 0 || given.epochs == 0) return factor;
  announce(job, name, training.head_rate.value_or(factor * rate));
  if (given.optimizer.empty() && is_adam_like(recipe.optimizer) && given.learning_rate > 5 * recipe.learning_rate) {
    job.say(fmt::format("warning: --lr {} is high for {}, whose default is {}; for SGD, add --optimizer momentum",
                        *given.learning_rate, recipe.optimizer, recipe.learning_rate));
  }
  return factor;
}

void show_image_recipes(CommandLine& command_line) {
  image_recipe(ImageRegime::standard, {}, {}).show_in(command_line);
  command_line.flag("--epochs")
      .by_default(fmt::format("1 for IDX files; for a folder, enough to see {} images, but at most {} with --init and "
                              "{} without; no limit with --steps",
                              large_folder, most_tuning_epochs, most_epochs));
  command_line.flag("--batch").by_default(
      fmt::format("{1} for IDX files and for {2} images or more without --init; else about {0} to {1}, by the number "
                  "of images",
                  least_batch, standard_batch, large_folder));
  command_line.flag("--optimizer").by_default("adamw for a folder with --init or a frozen backbone, else momentum");
  command_line.flag("--lr").by_default(
      fmt::format("{} with Adam and its kin, {} with lion and {} with others for a folder with --init; the same, but "
                  "{} with others, for a small folder without; else {}, or {} with a new head",
                  adam_rate, adam_rate / 10, tuning_rate, standard_rate, standard_rate, tuning_rate));
  command_line.flag("--head-lr")
      .by_default(fmt::format("--lr if that is given; else {} times its default for a folder's new head or a frozen "
                              "backbone, and otherwise the same",
                              head_factor));
}

}  // namespace paddle_dp::models
