#include <gmock/gmock.h>
#include <paddle_dp/safetensors.h>

#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string stored_file(const std::string& header, const std::string& payload) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + payload;
}

std::string error_reading(const std::string& bytes) {
  const ScratchDir dir;
  return error_of([&] { load_safetensors(dir.write("w.safetensors", bytes)); });
}

TEST(Safetensors, KeepsEveryTypeAndTheMetadata) {
  const ScratchDir dir;
  Safetensors saved{{{"empty", Tensor::empty({0, 3})}}, {{"note", "a \"quoted\" word"}}};
  for (const DType dtype : {float16, bfloat16, float32, float64, uint8, int32, int64}) {
    saved.tensors[std::string(to_string(dtype))] = Tensor::from<float>({1, 2, 3, 4}, {2, 2}).to(dtype).transpose(0, 1);
  }
  save_safetensors(dir / "w", saved);
  const Safetensors loaded = load_safetensors(dir / "w");
  EXPECT_EQ(loaded.metadata, saved.metadata);
  ASSERT_EQ(loaded.tensors.size(), saved.tensors.size());
  for (const auto& [name, tensor] : saved.tensors) {
    EXPECT_EQ(to_string(loaded.tensors.at(name)), to_string(tensor));
    EXPECT_EQ(loaded.tensors.at(name).to_vector<float>(), tensor.to_vector<float>());
  }
}

TEST(Safetensors, ReadsTheDocumentedLayout) {
  const ScratchDir dir;
  const auto file = dir.write("w", stored_file(R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})", "\1\2"));
  EXPECT_THAT(load_safetensors(file).tensors.at("a").to_vector<int32_t>(), ElementsAre(1, 2));
}

TEST(Safetensors, NamesWhatIsWrongWithAFile) {
  const auto entry = [](const std::string& fields) { return stored_file(R"({"a":{)" + fields + "}}", "1234"); };
  EXPECT_THAT(error_of([] { load_safetensors("/no/such/file"); }), HasSubstr("/no/such/file: cannot be opened"));
  EXPECT_THAT(error_reading(""), HasSubstr("w.safetensors: has only 0 bytes"));
  EXPECT_THAT(error_reading("PK\3\4 a zip archive"), HasSubstr("is not a safetensors file"));
  EXPECT_THAT(error_reading(stored_file("{   }", "").substr(0, 10)), HasSubstr("is cut off"));
  EXPECT_THAT(error_reading(stored_file("{oops", "")), HasSubstr("damaged safetensors header"));
  EXPECT_THAT(error_reading(entry(R"("dtype":"C64","shape":[],"data_offsets":[0,4])")), HasSubstr("the type C64"));
  EXPECT_THAT(error_reading(entry(R"("dtype":"F32","shape":[2],"data_offsets":[0,4])")), HasSubstr("needs 8 bytes"));
  EXPECT_THAT(error_reading(entry(R"("dtype":"U8","shape":[-4],"data_offsets":[0,4])")), HasSubstr("shape [-4]"));
}

TEST(Safetensors, RefusesAnOversizedClaimBeforeAllocating) {
  const int64_t before = memory_use(cpu).system_allocations;
  EXPECT_THAT(
      error_reading(stored_file(R"({"a":{"dtype":"U8","shape":[9000000000],"data_offsets":[0,9000000000]}})", "1")),
      HasSubstr("claims 9000000000 bytes of tensors, but only 1 follow"));
  EXPECT_EQ(memory_use(cpu).system_allocations, before);
}

TEST(Safetensors, AFailedWriteNamesTheFile) {
  EXPECT_THAT(error_of([] { save_safetensors("/dev/full", {}); }), HasSubstr("/dev/full: cannot be written: No space"));
}

}  // namespace
}  // namespace paddle_dp::test
