// Gives a checkpoint's state back to a replica. Every rank sees the same checkpoint, so all refuse it at the same
// point.
#include <set>

#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "executor/shards/sharded_weights.h"
#include "executor/table/table_state.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

enum class Extent : uint8_t { learning, run };

void require_optimizers_fit(const Replica& replica, const stored::Manifest& manifest) {
  require(manifest.optimizers_size() == std::ssize(replica.optimizers), "it has {} optimizer(s), and this run has {}",
          manifest.optimizers_size(), replica.optimizers.size());
  for (int i = 0; i < manifest.optimizers_size(); ++i) {
    const stored::Manifest::Optimizer& stored = manifest.optimizers(i);
    const std::string& rule = replica.optimizers[i].rule().name;
    require(stored.rule() == rule, "its optimizer is {}, and this run's is {}", stored.rule(), rule);
    std::set<std::string> names;
    for (const SyncedParameter& parameter : replica.synchroniser.parameters()) {
      if (parameter.optimizer_number == static_cast<size_t>(i)) names.insert(parameter.name);
    }
    for (const auto& entry : stored.parameter_steps())
      require(names.contains(entry.first), "its optimizer {} trains {}, and this run's does not", rule, entry.first);
  }
}

void require_same_companions(const Replica& replica, const stored::Manifest& manifest) {
  std::set<std::string> names;
  for (const Companion& companion : replica.companions) {
    require(manifest.companions().contains(companion.name()), "it has no companion '{}'", companion.name());
    names.insert(companion.name());
  }
  for (const auto& entry : manifest.companions())
    require(names.contains(entry.first), "it has the companion '{}', and this run has not", entry.first);
}

// Nothing changes unless both the model and the optimizers fit. Another model is best explained by its tensors.
void restore_model(const Replica& replica, const stored::Manifest& manifest, const StoredTensors& tensors) {
  const NamedTensors weights = read_weights_for(replica.model, tensors);
  const auto name = &NamedTensors::value_type::first;
  if (std::ranges::equal(weights, replica.model.dense_state(), {}, name, name))
    require_optimizers_fit(replica, manifest);
  replica.model.load_dense_state(weights);
}

void restore_optimizers(Replica& replica, const stored::Manifest& manifest, const StoredTensors& tensors,
                        int64_t step) {
  for (const SyncedParameter& parameter : replica.synchroniser.parameters()) {
    if (!parameter.optimizer) continue;
    const auto& steps = manifest.optimizers(static_cast<int>(*parameter.optimizer_number)).parameter_steps();
    parameter.optimizer->set_state(parameter.variable, {steps.contains(parameter.name) ? steps.at(parameter.name) : 0});
    if (!parameter.name.starts_with(unnamed_prefix)) continue;
    const Shape& shape = parameter.variable.shape();
    require(tensors.entries.contains(parameter.name) && tensors.entries.at(parameter.name).shape == shape,
            "its optimizer has no {} of shape {}", parameter.name, shape);
    const Tensor values = Tensor::empty(shape, parameter.variable.dtype());
    tensors.read({{parameter.name, keeping(shape, {{}, values})}});
    parameter.variable.value().copy_from(values);
  }
  replica.synchroniser.load_state(step, {manifest.bucket_order().begin(), manifest.bucket_order().end()}, tensors);
}

// A checkpoint without a history is not known to be healthy, but those before it have outlasted many steps.
LossHistory loss_history_in(const stored::Manifest& manifest) {
  if (!manifest.has_loss_history()) return {.healthy_steps = manifest.steps() - 1};
  const stored::Manifest::LossHistory& stored = manifest.loss_history();
  return {stored.first_loss().empty() ? std::nullopt : std::optional(stored.first_loss(0)), stored.running_mean(),
          stored.lowest_mean(), stored.healthy_steps()};
}

void require_same_run(const Replica& replica, const stored::Manifest& manifest) {
  require_same_settings({manifest.settings().begin(), manifest.settings().end()}, replica.saving.settings);
  const auto describe = [](int groups) {
    return groups > 0 ? fmt::format("reproducible in {} sample groups", groups) : "not reproducible";
  };
  require(manifest.groups() == replica.groups(), "that run was {}, and this one is {}", describe(manifest.groups()),
          describe(replica.groups()));
}

void restore_progress(Replica& replica, const stored::Manifest& manifest) {
  for (int i = 0; i < manifest.optimizers_size(); ++i) {
    const stored::Manifest::Optimizer& stored = manifest.optimizers(i);
    replica.optimizers[i].set_steps(stored.steps());
    // A rate that the run has changed on its way is kept, unless the program now starts with another.
    if (stored.first_learning_rate() == replica.first_learning_rates[i])
      replica.optimizers[i].set_learning_rate(stored.learning_rate());
  }
  replica.steps_taken = manifest.steps();
  replica.steps_skipped = manifest.skipped_steps();
  replica.position = {manifest.epoch(), manifest.step_in_epoch()};
  replica.resumes_an_epoch = true;
  replica.loss_history = loss_history_in(manifest);
  replica.non_finite_steps.clear();
  replica.settings = {manifest.settings().begin(), manifest.settings().end()};
  replica.settings.insert(replica.saving.settings.begin(), replica.saving.settings.end());
}

void restore_extras(const Replica& replica, const StoredTensors& tensors) {
  for (const ExtraState& extra : replica.saving.extras) {
    const NamedTensors own = tensors.below(extra.name + '/').read_whole();
    all_or_none(replica.world, [&] {
      if (!own.empty()) extra.restore(own);
    });
  }
}

// A tied weight may have been stored under any of its names. This gives it its first, as the model lists it.
class FirstNames {
 public:
  explicit FirstNames(const nn::Module& model) : tied_(model.tied_names()) {}

  std::string of_weight(const std::string& name) const { return tied_.contains(name) ? tied_.at(name) : name; }
  /// For "<weight>.<state>".
  std::string of_state(const std::string& key) const {
    const size_t dot = std::min(key.rfind('.'), key.size());
    return of_weight(key.substr(0, dot)) + key.substr(dot);
  }
  stored::Manifest in(stored::Manifest manifest) const {
    for (stored::Manifest::Optimizer& optimizer : *manifest.mutable_optimizers()) {
      const auto steps = optimizer.parameter_steps();
      optimizer.clear_parameter_steps();
      for (const auto& entry : steps) (*optimizer.mutable_parameter_steps())[of_weight(entry.first)] = entry.second;
    }
    for (std::string& name : *manifest.mutable_bucket_order()) name = of_weight(name);
    return manifest;
  }

 private:
  std::map<std::string, std::string> tied_;
};

void restore(Replica& replica, const stored::Manifest& as_stored, const StoredTensors& tensors, Extent extent) {
  const FirstNames names(replica.model);
  const stored::Manifest manifest = names.in(as_stored);
  if (extent == Extent::run) require_same_run(replica, manifest);
  require_same_companions(replica, manifest);
  const std::vector<NamedTable> tables = keyed_tables_of(replica.model);
  require_tables_fit(tables, tensors.below("tables/"));
  restore_model(replica, manifest, tensors.below("model/").renamed(std::bind_front(&FirstNames::of_weight, &names)));
  for (const NamedTable& table : tables)
    load_table_state(replica.world, table, tensors.below("tables/"),
                     extent == Extent::run ? StoredUse::resuming : StoredUse::continuing);
  restore_optimizers(replica, manifest,
                     tensors.below("optimizer/").renamed(std::bind_front(&FirstNames::of_state, &names)),
                     extent == Extent::run ? manifest.steps() : replica.steps_taken);
  if (replica.scaler && manifest.has_scaler()) {
    const stored::Manifest::Scaler& scaler = manifest.scaler();
    replica.scaler->restore({scaler.scale(), scaler.good_steps(), scaler.overflows_at_floor()});
  }
  for (const Companion& companion : replica.companions) {
    restore(companion.replica(), manifest.companions().at(companion.name()),
            tensors.below(fmt::format("companions/{}/", companion.name())), extent);
  }
  if (extent == Extent::run) {
    restore_progress(replica, manifest);
    restore_extras(replica, tensors.below("extras/"));
  }
  empty_cache(cpu);  // Of the copy of the weights.
}

}  // namespace

NamedTensors read_weights_for(const nn::Module& model, const StoredTensors& stored) {
  const NamedTensors own = model.dense_state();
  return stored.read_or_defer([&](const std::string& name, const Shape&) {
    return own.contains(name) && ShardedWeight::of(own.at(name)) != nullptr;
  });
}

void require_same_settings(const NamedValues& before, const NamedValues& now) {
  std::string changes;
  for (const auto& [name, value] : now) {
    const auto old = before.find(name);
    if (old != before.end() && old->second != value)
      changes += fmt::format("{} was {}, and is now {}; ", name, old->second, value);
  }
  require(changes.empty(),
          "{}to start afresh, use a new checkpoint folder; to go on from these weights, also name the old one as "
          "--continue-from (in a program, continue_from)",
          changes);
}

void refusing_another_run(const Communicator& world, const std::string& path, const std::function<void()>& action) {
  all_or_none(world, [&] {
    try {
      action();
    } catch (const InvalidArgument& error) {
      fail<FileError>("{}: is the checkpoint of another run: {}", path.empty() ? "the restored state" : path,
                      error.what());
    }
  });
}

void restore_learning(Replica& replica, const StoredState& state) {
  refusing_another_run(replica.world, state.path,
                       [&] { restore(replica, state.manifest, state.tensors, Extent::learning); });
}

void restore_run(Replica& replica, const StoredState& state) {
  refusing_another_run(replica.world, state.path,
                       [&] { restore(replica, state.manifest, state.tensors, Extent::run); });
}

}  // namespace paddle_dp
