#include <gmock/gmock.h>

#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"

// tests/peers/check_export.py runs the files.
namespace paddle_dp::test {
namespace {

TEST(ExportFlag, WritesTheSameFileAfterTrainingOnTwoRanksAndFromTheWeightsAlone) {
  const ScratchDir data;
  write_idx_folder(data);
  const std::string text = data.write("text", two_topic_text());
  std::string rows = "label,user,price\n";
  for (int row = 0; row < 200; ++row) rows += std::to_string(row % 2) + ",u" + std::to_string(row % 7) + ",1.5\n";
  struct Program {
    std::vector<std::string> command, training;
  };
  for (const auto& [command, training] : std::vector<Program>{
           {{"train-mnist"}, {"--data", data.path()}},
           {{"train-resnet"}, {"--data", data.path()}},
           {{"train-gpt"}, {"--data", text, "--depth", "1", "--width", "16", "--context", "16", "--shard-parameters"}},
           {{"train-lstm", "--width", "16"}, {"--data", text, "--context", "8"}},
           {{"train-word2vec", "--data", text, "--subsampling", "0", "--steps", "0"}, {}},
           {{"train-ctr"}, {"--data", data.write("log.csv", rows), "--numeric", "price"}}}) {
    SCOPED_TRACE(command[0]);
    const ScratchDir folder;
    std::vector<std::string> first = command, second = command;
    first.insert(first.end(), training.begin(), training.end());
    if (!training.empty()) first.insert(first.end(), {"--steps", "2", "--batch", "8"});
    first.insert(first.end(), {"--save", "m.safetensors", "--export", "first.onnx"});
    train_on(2, first, folder);
    second.insert(second.end(), {"--init", "m.safetensors", "--export", "second.onnx"});
    const Outcome outcome = launch_training(1, second, folder);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(read_file(folder / "first.onnx"), testing::HasSubstr("paddle-dp"));
    EXPECT_TRUE(read_file(folder / "first.onnx") == read_file(folder / "second.onnx"));
    second.insert(second.end(), {"--save", "again.safetensors"});
    ASSERT_EQ(launch_training(1, second, folder).status, 0);
    EXPECT_TRUE(read_file(folder / "first.onnx") == read_file(folder / "second.onnx"));
    EXPECT_TRUE(read_file(folder / "m.safetensors") == read_file(folder / "again.safetensors"));
  }
}

}  // namespace
}  // namespace paddle_dp::test
