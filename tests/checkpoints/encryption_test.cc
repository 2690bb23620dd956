#include <paddle_dp/safetensors.h>

#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

constexpr EncryptionKey some_key{{7, 8, 9}};
constexpr int64_t chunk = 1 << 20;

// Its plain file has exactly `bytes`, for sizes near a chunk's.
Safetensors weights_of_size(int64_t bytes) { return {{{"secret", Tensor::full({bytes - 80}, 'x', uint8)}}}; }

TEST(Encryption, HidesAndKeepsWeightsOfAnySizeAroundAChunk) {
  const ScratchDir dir;
  for (const int64_t bytes : {chunk - 1, chunk, chunk + 1, 2 * chunk}) {
    const Safetensors weights = weights_of_size(bytes);
    save_safetensors(dir / "w", weights, some_key);
    const std::string stored = read_file(dir / "w");
    EXPECT_EQ(stored.size(), 64 + bytes + 16 * (bytes / chunk + 1));
    EXPECT_THAT(stored, testing::Not(testing::AnyOf(HasSubstr("secret"), HasSubstr("xxxxxxxx"))));
    EXPECT_TRUE(is_close(load_safetensors(dir / "w", some_key).tensors, weights.tensors, 0));
    save_safetensors(dir / "w", weights, some_key);
    EXPECT_NE(read_file(dir / "w").substr(64, 16), stored.substr(64, 16));
  }
}

TEST(Encryption, AnyChangeAndAWrongOrMissingKeyAreRefusedByName) {
  const ScratchDir dir;
  save_safetensors(dir / "w", weights_of_size(3 * chunk), some_key);
  EXPECT_THAT(error_of([&] { load_safetensors(dir / "w"); }), HasSubstr("w: is encrypted, and no key was given"));
  EXPECT_THAT(error_of([&] { load_safetensors(dir / "w", EncryptionKey{}); }), HasSubstr("with another key"));

  const std::string whole = read_file(dir / "w");
  std::vector<std::string> changed{whole + "x", whole.substr(0, whole.size() - 16), whole.substr(0, 64),
                                   whole.substr(0, 20), whole};
  const auto second = changed.back().begin() + 64 + chunk + 16;
  std::swap_ranges(second, second + chunk + 16, second + chunk + 16);
  for (const size_t place : {size_t{8}, size_t{45}, size_t{60}, size_t{64}, whole.size() / 2, whole.size() - 1})
    changed.emplace_back(whole)[place] ^= 1;
  for (const std::string& bytes : changed) {
    EXPECT_THAT(error_of([&] { load_safetensors(dir.write("w", bytes), some_key); }),
                testing::ContainsRegex("/w: (has been altered|is cut off|has 1 bytes after)"));
  }
}

TEST(Encryption, AKeyFileHasHexadecimalDigitsOrRawBytes) {
  const ScratchDir dir;
  const std::string digits = "070809" + std::string(58, '0');
  const std::string raw(some_key.bytes.begin(), some_key.bytes.end());
  for (const std::string& text : {digits, digits + "\r\n", "\xef\xbb\xbf " + digits, raw})
    EXPECT_EQ(EncryptionKey::load(dir.write("key", text)).bytes, some_key.bytes);
  for (const std::string& text : {std::string(), digits + "00", digits.substr(2), "g" + digits.substr(1), raw + "\n"})
    EXPECT_THAT(error_of([&] { EncryptionKey::load(dir.write("key", text)); }), HasSubstr("key: is not a key"));
}

}  // namespace
}  // namespace paddle_dp::test
