#include <set>

#include "executor/table/row_store.h"
#include "tests/executor/keyed_run.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST(RowStore, AgreesWithAMapThroughAddsAndRemovals) {
  Generator rng(3);
  RowStore store(2, 1);
  std::map<uint64_t, std::optional<float>> expected;  // A candidate has no value.
  for (int round = 0; round < 6000; ++round) {
    const uint64_t id = static_cast<uint64_t>(rng.below(900)) * 0x0123456789abcdef;
    if (round == 3000) store.reset_state(2);
    if (expected.erase(id) > 0) {
      store.remove(store.find(id));
    } else if (round % 3 == 0) {
      store.add_candidate(id);
      expected[id];
    } else {
      expected[id] = store.values(store.add_row(id))[1] = static_cast<float>(round);
    }
  }
  std::map<uint64_t, std::optional<float>> found;
  store.for_each([&](RowStore::Slot slot) {
    EXPECT_EQ(store.find(store.header(slot).id()), slot);
    found[store.header(slot).id()] = RowStore::is_row(slot) ? std::optional(store.values(slot)[1]) : std::nullopt;
  });
  EXPECT_EQ(found, expected);
}

// `KeyedNet` on ordinary embeddings, with a row for each id that `start` has, and counts of its own.
struct PlainNet : nn::Module {
  explicit PlainNet(const NamedTensors& its_start)
      : start(its_start),
        users(add_parameter("users.weight", start.at("users.weight").clone(), {.sparse = true})),
        words(add_parameter("words.weight", start.at("words.weight").clone(), {.sparse = true})),
        weight(add_parameter("head.weight", start.at("head.weight").clone())),
        bias(add_parameter("head.bias", start.at("head.bias").clone())),
        counts(Tensor::zeros({words.size(0), 2})) {}

  Tensor rows_of(const std::string& table, const Tensor& ids) const {
    const std::vector<int64_t> known = start.at(table + ".ids").to_vector<int64_t>();
    std::vector<int64_t> rows = ids.to_vector<int64_t>();
    for (int64_t& row : rows) row = std::ranges::find(known, row) - known.begin();
    return Tensor::from(rows, ids.shape());
  }

  Loss loss_and_count(const Batch& batch) const {
    const Tensor rows = rows_of("words", batch["words"]);
    const Variable logs = log(sum(embedding(counts, rows), {1}) + 1);
    const Variable shows = slice(logs, 1, 0, 1);
    const Variable inputs = concat({embedding(users, rows_of("users", batch["user"])),
                                    mean(embedding(words, rows), {1}), shows, slice(logs, 1, 1, 1) - shows},
                                   1);
    for (int64_t i = 0; i < rows.numel(); ++i) {
      counts.values<float>()[2 * rows.values<int64_t>()[i]] += 1;
      counts.values<float>()[2 * rows.values<int64_t>()[i] + 1] += batch["labels"].values<float>()[i / 3];
    }
    return keyed_loss(squeeze(matmul(tanh(inputs), transpose(weight, 0, 1)) + bias, 1), batch);
  }

  NamedTensors start;
  Variable users, words, weight, bias;
  Tensor counts;
};

using OptimizerFor = std::function<Optimizer(const nn::Module&)>;

NamedTensors train_keyed(const Communicator& world, const OptimizerFor& optimizer_for, const ScratchDir& folder,
                         const DataParallelOptions& options = {}) {
  const KeyedNet net(world);
  // The last batch has two samples, so some ranks have none.
  Trainer(world, net, optimizer_for(net), {net, keyed_loss}, {.parallel = options})
      .fit(DataLoader(world, keyed_data(62), {.global_batch = 12, .accumulate = 2}), {.epochs = 2});
  return saved_tensors(world, net, folder);
}

TEST(KeyedTable, TrainsAsAnEmbeddingWithARowForEachIdOnAnyRanks) {
  const ScratchDir folder;
  const Communicator alone = Communicator::alone();
  const NamedTensors start = train_keyed(
      alone, [](const nn::Module& net) { return Sgd(net.parameters(), {0}); }, folder);
  for (const OptimizerFor& optimizer_for : std::vector<OptimizerFor>{
           [](const nn::Module& net) {
             return Sgd(net.parameters(), {.learning_rate = 0.5, .clipping = {.norm = 0.05}});
           },
           [](const nn::Module& net) {
             return Adam(net.parameters(), {.learning_rate = 0.01, .clipping = {.global_norm = 0.2}, .lazy = true});
           },
           [](const nn::Module& net) { return RmsProp(net.parameters(), {.learning_rate = 0.01, .lazy = true}); }}) {
    const PlainNet plain(start);
    const DataParallel parallel(alone, plain, optimizer_for(plain));
    for (const int epoch : {0, 1}) {
      train_epoch(parallel, DataLoader(alone, keyed_data(62), {.global_batch = 12}).epoch(epoch),
                  [&](const Batch& batch) { return plain.loss_and_count(batch); });
    }
    NamedTensors expected = plain.state();
    expected["words.counts"] = plain.counts;
    for (const int ranks : {1, 3, 8}) {
      const auto train = [&](const Communicator& world) {
        return train_keyed(world, optimizer_for, folder, {.scaler = LossScaler({.initial_scale = 64})});
      };
      EXPECT_TRUE(is_close(weights_on(ranks, train), expected, 2e-5)) << ranks << " ranks";
    }
  }
}

TEST(KeyedTable, TakesLossTermsAndGradientsThatTheProgramChanges) {
  const ScratchDir folder;
  const auto train = [&](bool halves_gradients) {
    return [&, halves_gradients](const Communicator& world) {
      const KeyedNet net(world);
      const DataParallel parallel(world, net, Sgd(net.parameters(), {0.5}));
      for (Step& step :
           parallel.steps(DataLoader(world, keyed_data(30), {.global_batch = 10, .accumulate = 2}).epoch(0))) {
        for (const Batch& part : step.parts()) {
          const Loss loss = keyed_loss(net(part), part);
          halves_gradients ? step.backward(loss) : step.backward({{"a", loss, 0.25}, {"b", loss, 0.25}});
        }
        if (halves_gradients) step.reduce_gradients();
        for (const Variable& parameter : halves_gradients ? net.parameters() : std::vector<Variable>()) {
          const auto* rows = std::get_if<SelectedRows>(&parameter.gradient());
          parameter.set_gradient(rows != nullptr ? SelectedRows{rows->rows, rows->value * 0.5, rows->height}
                                                 : Gradient(parameter.grad() * 0.5));
        }
        step.commit();
      }
      return saved_tensors(world, net, folder);
    };
  };
  EXPECT_TRUE(is_close(weights_on(3, train(true)), weights_on(2, train(false)), 1e-5));
}

// One table, whose steps take the ids and labels that a test gives. The ranks take them in turn.
struct OneTable {
  OneTable(const Communicator& its_world, KeyedTableOptions options, Generator rng = Generator(1))
      : world(its_world),
        table(world, 2, rng, (options.labels = "labels", options)),
        parallel(world, table, Adagrad(table.parameters(), {.learning_rate = 0.1})) {}

  Batch own_part(const std::vector<int64_t>& ids, const std::set<int64_t>& clicked) const {
    std::vector<int64_t> own;
    std::vector<float> labels;
    for (size_t i = world.rank(); i < ids.size(); i += world.size())
      labels.push_back(clicked.contains(own.emplace_back(ids[i])) ? 1 : 0);
    return {{{"ids", Tensor::from(own)}, {"labels", Tensor::from(labels)}}, arange(std::ssize(own))};
  }

  bool step(const std::vector<int64_t>& ids, const std::set<int64_t>& clicked = {}, double factor = 1) const {
    Step open = parallel.open_step({own_part(ids, clicked)});
    for (const Batch& part : open.parts()) open.backward({sum(table(part["ids"])) * factor, part.size()});
    return open.commit().applied;
  }

  // The ids below 100 that do not read as zeros.
  std::vector<int64_t> ids_with_rows() const {
    const Batch all{{{"ids", arange(100)}}, arange(100)};
    const PulledRows rows(world, table, std::span(&all, 1));
    const std::vector<float> sizes = sum(abs(table(all["ids"])), {1}).value().to_vector<float>();
    std::vector<int64_t> ids;
    for (int64_t id = 0; id < 100; ++id) {
      if (sizes[id] > 0) ids.push_back(id);
    }
    EXPECT_EQ(table.size().rows, ids.size());
    return ids;
  }

  Communicator world;
  nn::KeyedTable table;
  DataParallel parallel;
};

using Ids = std::vector<int64_t>;

TEST(KeyedTable, AdmitsByCountsOverAllRanksAndOnlyInAppliedSteps) {
  run_ranks(2, [](const Communicator& world) {
    const OneTable run(world, {.min_count = 3});
    run.step({1, 1, 1, 2, 2, 3});
    EXPECT_EQ(run.ids_with_rows(), Ids{1});
    EXPECT_FALSE(run.step({2, 3, 3, 4, 4, 4}, {}, NAN));
    EXPECT_EQ(run.ids_with_rows(), Ids{1});
    EXPECT_EQ(run.table.size().candidates, 2);
    run.step({2, 3});
    EXPECT_EQ(run.ids_with_rows(), (Ids{1, 2}));
    EXPECT_EQ(run.table.size().bytes, 2 * (42 + 16) + 42);
  });
}

TEST(KeyedTable, AClickDoesNotAdmitItsOwnSample) {
  const OneTable run(Communicator::alone(), {.min_score = 1});
  run.step({1, 2}, {1});
  EXPECT_EQ(run.ids_with_rows(), Ids{});
  run.step({1, 2});
  EXPECT_EQ(run.ids_with_rows(), Ids{1});
}

TEST(KeyedTable, ShrinkingDropsLowScoresAndStaleRows) {
  run_ranks(2, [](const Communicator& world) {
    const OneTable run(world, {});
    run.step({1, 2, 3, 3, 4, 4, 4, 4}, {1, 4});
    EXPECT_EQ(run.table.shrink({.decay = 0.5, .min_score = 0.1, .max_unseen_passes = 2}), 1);
    EXPECT_EQ(run.ids_with_rows(), (Ids{1, 3, 4}));
    for (const Ids& left : {Ids{1, 4}, Ids{1}}) {
      run.step({1});
      run.table.shrink({.decay = 0.5, .min_score = 0.1, .max_unseen_passes = 2});
      EXPECT_EQ(run.ids_with_rows(), left);
    }
    EXPECT_EQ(run.table.size().evicted_by_shrink, 3);
  });
}

TEST(KeyedTable, ALimitEvictsTheLowestScoresAndThenTheLongestUnseen) {
  for (const int ranks : {1, 3}) {
    run_ranks(ranks, [](const Communicator& world) {
      const OneTable run(world, {.max_bytes = 10 * 58});
      run.step({1, 2, 3, 3}, {1});
      run.step({4, 5});
      run.step({6, 7, 8, 9, 10});
      EXPECT_EQ(run.table.size().evicted_by_limit, 0);
      run.step({11, 12});
      EXPECT_EQ(run.ids_with_rows(), (Ids{1, 3, 6, 7, 8, 9, 10, 11, 12}));
      EXPECT_EQ(run.table.size().evicted_by_limit, 3);
    });
  }
}

TEST(KeyedTable, UndoGoesBackToTheSameBitsAndStateAlsoAfterARestore) {
  const ScratchDir folder;
  run_ranks(2, [&](const Communicator& world) {
    const OneTable straight(world, {}), undone(world, {}), restored(world, {});
    for (const OneTable* run : {&straight, &undone}) run->step({1, 2, 3}, {2});
    undone.table.start_undo_log();
    undone.step({2, 3, 4}, {3}, 5);
    undone.step({2, 4, 5});
    EXPECT_EQ(undone.table.size().undo_log_bytes, 2 * 58 + 2 * 42);
    EXPECT_EQ(undone.table.shrink({.decay = 1, .min_score = 0.15}), 2);
    restored.parallel.restore(undone.parallel.serialize());
    restored.table.undo();
    for (const OneTable* run : {&straight, &restored}) run->step({2, 4});
    EXPECT_EQ(saved_bytes(world, restored.table, folder), saved_bytes(world, straight.table, folder));
  });
}

TEST(KeyedTable, AFrozenOneIsOnlyRead) {
  const ScratchDir folder;
  run_ranks(2, [&](const Communicator& world) {
    const OneTable run(world, {});
    run.step({1, 2});
    const std::string before = saved_bytes(world, run.table, folder);
    run.table.freeze();
    run.step({2, 3});
    EXPECT_EQ(saved_bytes(world, run.table, folder), before);
    run.table.freeze(false);
    run.step({2, 3});
    EXPECT_EQ(run.ids_with_rows(), (Ids{1, 2, 3}));
  });
}

TEST(KeyedTable, RefusesWhatWouldMissItsRows) {
  const Communicator world = Communicator::alone();
  const KeyedNet net(world);
  const Batch batch = DataLoader(world, keyed_data(4), {.global_batch = 4}).epoch(0)()[0];
  EXPECT_THAT(error_of([&] { net(batch); }), HasSubstr("make a PulledRows"));
  EXPECT_THAT(error_of([&] { net.state(); }), HasSubstr("users.weight is a keyed table"));
  EXPECT_THAT(error_of([&] { net.load_state(net.dense_state()); }), HasSubstr("use save_model and load_model"));
  EXPECT_THAT(error_of([&] { nn::WeightAverage(net, 0.9); }), HasSubstr("is a keyed table"));
  EXPECT_THAT(error_of([&] { Sgd(net.parameters()).step(); }), HasSubstr("only a DataParallel"));
  EXPECT_THAT(error_of([&] { DataParallel(world, net, Lamb(net.parameters())); }), HasSubstr("needs whole tensors"));
  EXPECT_THAT(error_of([&] { DataParallel(world, net.head, Sgd(net.parameters())); }), HasSubstr("the model lacks"));
  const PulledRows rows(world, net, std::span(&batch, 1));
  EXPECT_THAT(error_of([&] { net.users(Tensor::from<int64_t>({77})); }), HasSubstr("has not pulled the id 77"));
}

}  // namespace
}  // namespace paddle_dp::test
