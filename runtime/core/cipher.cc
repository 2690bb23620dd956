#include "runtime/core/cipher.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <memory>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr size_t salt_bytes = 32, key_check_bytes = 16;

uint8_t* as_octets(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

// The header's own checksum tells damage from a wrong key.
std::string with_checksum(std::string_view fields) { return std::string(fields) + checksum_trailer(fields); }

}  // namespace

std::string checksum_trailer(std::string_view contents) {
  const uint64_t checksum = XXH3_64bits(contents.data(), contents.size());
  return {reinterpret_cast<const char*>(&checksum), sizeof checksum};
}

EncryptionKey EncryptionKey::load(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_with_errno<FileError>("{}: cannot be opened", path.string());
  constexpr size_t longest_file = 4096;
  std::string text(longest_file, '\0');
  text.resize(file.read(text.data(), longest_file).gcount());
  EncryptionKey key;
  if (text.size() == key.bytes.size()) {
    std::ranges::copy(text, key.bytes.begin());
    return key;
  }
  // Blanks, and what editors add to ASCII: byte order marks, the zeros of UTF-16, DOS's end of file.
  static constexpr char padding[] = " \t\r\n\x1a\xef\xbb\xbf\xfe\xff";
  std::erase_if(text, [](char c) { return std::ranges::count(padding, c) > 0; });
  size_t length = 0;
  require<FileError>(
      file.eof() && OPENSSL_hexstr2buf_ex(key.bytes.data(), key.bytes.size(), &length, text.c_str(), '\0') == 1 &&
          length == key.bytes.size(),
      "{}: is not a key, which has 64 hexadecimal digits or 32 bytes; `openssl rand -hex 32` makes one", path.string());
  return key;
}

Cipher::Cipher(const EncryptionKey& key) {
  std::string salt(salt_bytes, '\0');
  require<Error>(RAND_bytes(as_octets(salt), salt_bytes) == 1, "OpenSSL has no random numbers");
  derive(key, salt);
}

Cipher::Cipher(const std::optional<EncryptionKey>& key, std::string_view header, const std::string& path) {
  require<FileError>(header == with_checksum(header.substr(0, header_bytes - sizeof(uint64_t))),
                     "{}: has been altered or damaged since it was encrypted", path);
  require<KeyError>(key.has_value(), "{}: is encrypted, and no key was given", path);
  derive(*key, header.substr(magic.size(), salt_bytes));
  require<KeyError>(header == header_, "{}: was encrypted with another key", path);
}

void Cipher::derive(const EncryptionKey& key, std::string_view salt) {
  std::string derived(EVP_MAX_MD_SIZE, '\0');
  require<Error>(HMAC(EVP_sha512(), key.bytes.data(), key.bytes.size(), reinterpret_cast<const uint8_t*>(salt.data()),
                      salt.size(), as_octets(derived), nullptr) != nullptr,
                 "OpenSSL cannot derive a key");
  std::copy_n(derived.begin(), file_key_.bytes.size(), file_key_.bytes.begin());
  header_ = with_checksum(std::string(magic).append(salt).append(derived, file_key_.bytes.size(), key_check_bytes));
}

// `chunk` ends with the tag, or with room for it.
bool Cipher::transform(std::string& chunk, bool encrypts) {
  std::array<uint8_t, 12> nonce{};
  std::memcpy(nonce.data(), &chunks_, sizeof chunks_);
  ++chunks_;
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* context = owner.get();
  int length = static_cast<int>(std::ssize(chunk) - tag_bytes);
  uint8_t* tag = as_octets(chunk) + length;
  return EVP_CipherInit_ex(context, EVP_aes_256_gcm(), nullptr, file_key_.bytes.data(), nonce.data(), encrypts) == 1 &&
         EVP_CipherUpdate(context, as_octets(chunk), &length, as_octets(chunk), length) == 1 &&
         (encrypts || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, tag_bytes, tag) == 1) &&
         EVP_CipherFinal_ex(context, tag, &length) == 1 &&
         (!encrypts || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, tag_bytes, tag) == 1);
}

void Cipher::seal(std::string& chunk) {
  chunk.resize(chunk.size() + tag_bytes);
  require<Error>(transform(chunk, true), "OpenSSL cannot encrypt with AES-256-GCM");
}

bool Cipher::open(std::string& chunk) {
  if (std::ssize(chunk) < tag_bytes || !transform(chunk, false)) return false;
  chunk.resize(chunk.size() - tag_bytes);
  return true;
}

}  // namespace paddle_dp
