// Ordinary slips, each of which could end in a wrong or lost model with status 0.
#include <cmath>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <paddle_dp/safetensors.h>

#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"

namespace paddle_dp::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class MnistSlips : public TrainingProgram {
 protected:
  MnistSlips() : TrainingProgram("train-mnist") { write_idx_folder(folder); }

  std::string refusal(int ranks, const std::string& flags) {
    const Outcome outcome = launch(ranks, flags);
    EXPECT_EQ(outcome.status, 1) << outcome.output;
    return outcome.output;
  }

  void copy_images_to(const std::string& name) {
    fs::create_directory(folder / name);
    for (const fs::path& file : fs::directory_iterator(folder.path())) {
      if (file.string().ends_with("-ubyte")) fs::copy(file, folder / name);
    }
  }
};

TEST_F(MnistSlips, ABlowUpLeavesTheSavedModelAndAGoodCheckpoint) {
  for (const std::string precision : {"off", "fp16"}) {
    SCOPED_TRACE(precision);
    const std::string flags = fmt::format(
        "--data . --batch 10 --optimizer sgd --checkpoint-every 2 --checkpoint-keep 1 --amp {0} "
        "--save m --checkpoint-dir {0}",
        precision);
    train(2, flags + " --lr 0.01 --steps 8");
    const std::string good = read_file(folder / "m");
    EXPECT_THAT(refusal(2, flags + " --lr 1e6 --steps 200"),
                AllOf(HasSubstr("training has diverged"), HasSubstr("on rank"), HasSubstr("a lower learning rate")));
    EXPECT_EQ(read_file(folder / "m"), good);
    EXPECT_LT(train(2, flags + " --lr 0.01 --steps 12")["metrics"]["loss"], 4);
  }
}

TEST_F(MnistSlips, ABlowUpInTheLastStepIsNotSaved) {
  EXPECT_THAT(refusal(1, "--data . --optimizer sgd --lr 1e6 --steps 1 --save m"), HasSubstr("after step 1, the loss"));
  EXPECT_FALSE(fs::exists(folder / "m"));
}

TEST_F(MnistSlips, SavingDestroysNeitherAnotherFileNorAModelForOneThatHasLearntNothing) {
  folder.write("notes.csv", "a,b\n1,2\n3,4\n");
  EXPECT_THAT(refusal(1, "--data . --steps 1 --save notes.csv"), HasSubstr("which is not a file of weights"));
  train(1, "--data . --steps 2 --save m");
  const std::string good = read_file(folder / "m");
  EXPECT_THAT(refusal(2, "--data . --steps 0 --save m"), HasSubstr("by random weights"));
  EXPECT_THAT(refusal(1, "--data . --steps 2 --amp fp16 --loss-scale 1e15 --save m"),
              HasSubstr("all 2 steps were skipped"));
  EXPECT_EQ(read_file(folder / "m"), good);
}

TEST_F(MnistSlips, ACheckpointFolderIsNeverTakenForWhatItIsNot) {
  train(1, "--data . --steps 2 --checkpoint-dir ck --save ck/model.safetensors");
  train(1, "--data . --steps 0 --init ck");
  train(1, "--data . --steps 4 --checkpoint-dir ck");
  EXPECT_THAT(refusal(1, "--data . --steps 0 --init ck"), HasSubstr("the newer checkpoint step-000000004"));
  EXPECT_THAT(refusal(1, "--data . --steps 3 --checkpoint-dir ck"), HasSubstr("has trained for longer than --steps 3"));
  EXPECT_THAT(refusal(1, "--data . --checkpoint-dir ck/step-000000004"), HasSubstr("is one checkpoint"));
}

TEST_F(MnistSlips, WeightsThatAreNotFiniteAreRefused) {
  train(1, "--data . --steps 0 --save m");
  const Safetensors weights = load_safetensors(folder / "m");
  weights.tensors.at("fc2.bias").values<float>()[3] = NAN;
  save_safetensors(folder / "bad", weights);
  EXPECT_THAT(refusal(1, "--data . --init bad"), HasSubstr("not finite: fc2.bias"));
}

TEST_F(MnistSlips, AResumeTakesMovedDataButNoOtherData) {
  train(1, "--data . --steps 2 --checkpoint-dir ck");
  copy_images_to("copy");
  EXPECT_EQ(train(2, "--data copy --steps 3 --checkpoint-dir ck")["losses"].size(), 1);

  folder.write("copy/train-labels-idx1-ubyte", idx_header({50}) + std::string(50, 1));
  EXPECT_THAT(refusal(1, "--data copy --steps 3 --checkpoint-dir ck --save m"),
              AllOf(HasSubstr("the fingerprint of the training data was"), HasSubstr("--continue-from")));
  EXPECT_FALSE(fs::exists(folder / "m"));
  EXPECT_EQ(train(1, "--data copy --steps 2 --checkpoint-dir next --continue-from ck")["losses"].size(), 2);
}

TEST_F(MnistSlips, InitTakesACheckpointButNotBesideAnotherRunsCheckpoint) {
  const nlohmann::json trained = train(1, "--data . --model cnn --steps 2 --checkpoint-dir ck");
  for (const std::string path : {"ck", "ck/step-000000002"})
    EXPECT_EQ(train(1, "--data . --steps 0 --init " + path)["metrics"], trained["metrics"]) << path;
  train(1, "--data . --model cnn --steps 1 --seed 5 --save other");
  EXPECT_THAT(refusal(1, "--data . --steps 3 --init other --checkpoint-dir ck"),
              HasSubstr("weights have not come from --init other"));
}

TEST_F(MnistSlips, RanksThatDifferAreRefusedAtTheStart) {
  copy_images_to("0");
  copy_images_to("1");
  const auto outcome_of = [&](const std::string& flags) {
    const std::string script = "r=$PADDLE_TRAINER_ID; exec \"$0\" --device cpu --steps 1 --data $r " + flags;
    return run(under_launcher(2, {"sh", "-c", script, built("bin/train-mnist")}), {.directory = folder.path()});
  };
  EXPECT_EQ(outcome_of("--threads $((r + 1))").status, 0);
  EXPECT_THAT(outcome_of("--lr 0.$((r + 1))").output, HasSubstr("--lr is 0.1 on rank 0, but 0.2 on rank 1"));
  EXPECT_THAT(outcome_of("--seed $r").output, HasSubstr("--seed is 0 on rank 0, but 1 on rank 1"));
  folder.write("1/train-labels-idx1-ubyte", idx_header({50}) + std::string(50, 1));
  EXPECT_THAT(outcome_of("").output, HasSubstr("all ranks must train alike, but the fingerprint of the training data"));
}

TEST_F(MnistSlips, AnOutputReplacesNeitherAnInputNorAnotherOutput) {
  const std::string labels = read_file(folder / "t10k-labels-idx1-ubyte");
  fs::create_symlink("t10k-labels-idx1-ubyte", folder / "link");
  fs::create_hard_link(folder / "t10k-labels-idx1-ubyte", folder / "twin");
  fs::create_directory(folder / "sub");
  for (const std::string path : {"sub/../t10k-labels-idx1-ubyte", "link", "twin"})
    EXPECT_THAT(refusal(2, "--data . --steps 1 --save " + path), HasSubstr("--save would replace")) << path;
  EXPECT_EQ(read_file(folder / "t10k-labels-idx1-ubyte"), labels);
  EXPECT_THAT(refusal(1, "--data . --save out --trace ./out"), HasSubstr("--save and --trace would both write"));
  EXPECT_THAT(refusal(1, "--data . --save ck --checkpoint-dir ck/"),
              HasSubstr("--checkpoint-dir needs ck as a folder"));

  train(1, "--data . --steps 1 --save m");
  EXPECT_THAT(refusal(1, "--data . --init m --trace m"), HasSubstr("--trace would replace m, which is read as --init"));
  EXPECT_THAT(refusal(1, "--init m --export m"), HasSubstr("--export would replace m"));
  EXPECT_THAT(refusal(1, "--data . --init m --predict . --output link"), HasSubstr("--output would replace"));
}

TEST_F(MnistSlips, SavingOverTheInitialWeightsKeepsTheirModeAndClearsAKilledSave) {
  train(1, "--data . --steps 1 --save m");
  const std::string before = read_file(folder / "m");
  const auto is_private = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder / "m", is_private);
  folder.write("m.4711.partial", "half");
  train(2, "--data . --steps 1 --init m --save m");
  EXPECT_NE(read_file(folder / "m"), before);
  EXPECT_EQ(fs::status(folder / "m").permissions(), is_private);
  EXPECT_FALSE(fs::exists(folder / "m.4711.partial"));
}

class GptSlips : public TrainingProgram {
 protected:
  GptSlips() : TrainingProgram("train-gpt --data text --context 8") { folder.write("text", two_topic_text()); }
};

TEST_F(GptSlips, AStoredHeadIsUsedOrRefused) {
  const nlohmann::json trained = train(1, "--gpt2 --depth 1 --width 16 --steps 2 --save m");
  Safetensors weights = load_safetensors(folder / "m");
  const Tensor head = weights.tensors["lm_head.weight"] = weights.tensors.at("transformer.wte.weight").clone();
  save_safetensors(folder / "tied", weights);
  EXPECT_EQ(train(1, "--steps 0 --init tied")["metrics"], trained["metrics"]);

  head.values<float>()[0] += 1;
  save_safetensors(folder / "untied", weights);
  EXPECT_THAT(launch(1, "--steps 0 --init untied").output,
              HasSubstr("lm_head.weight and transformer.wte.weight differ"));
}

TEST_F(GptSlips, AResumeKeepsWhatTheTensorsShapesDoNotShow) {
  train(1, "--depth 1 --width 16 --heads 2 --steps 1 --checkpoint-dir ck");
  EXPECT_THAT(launch(1, "--heads 4 --steps 2 --checkpoint-dir ck").output,
              HasSubstr("--heads is 4, but the weights of ck have 2"));
  EXPECT_EQ(train(1, "--steps 2 --checkpoint-dir ck")["steps"], 2);
}

TEST(Word2vecSlips, VectorsOfAnotherVocabularyOfTheSameSizeAreRefused) {
  const ScratchDir folder;
  std::string text = two_topic_text();
  folder.write("first", text);
  std::ranges::replace(text, 'o', 'u');
  folder.write("second", text);
  train_on(1, {"train-word2vec", "--data", "first", "--subsampling", "0", "--steps", "1", "--save", "m"}, folder);
  EXPECT_THAT(
      launch_training(1, {"train-word2vec", "--data", "second", "--subsampling", "0", "--init", "m"}, folder).output,
      HasSubstr("has the vectors of another vocabulary"));
}

}  // namespace
}  // namespace paddle_dp::test
