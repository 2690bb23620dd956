#include "collectives/rendezvous/proof.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>

#include <fmt/format.h>

#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {
namespace {

constexpr size_t token_bytes = 16;
// In hexadecimal digits.
constexpr size_t opening_length = 2 * (2 * token_bytes);
constexpr size_t proof_length = 2 * SHA256_DIGEST_LENGTH;

}  // namespace

std::string random_token() {
  std::array<unsigned char, token_bytes> bytes{};
  require<Error>(RAND_bytes(bytes.data(), bytes.size()) == 1, "OpenSSL has no random numbers");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string keyed_hash(std::string_view secret, std::initializer_list<std::string_view> parts) {
  // With their lengths, no two lists of parts give the same text.
  std::string text;
  for (const std::string_view part : parts) text.append(std::to_string(part.size())).append(":").append(part);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  const std::string key(secret);  // OpenSSL takes a null pointer for no key, and not for an empty one.
  require<Error>(EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(),
                           reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data(), hash.size(),
                           nullptr) != nullptr,
                 "OpenSSL cannot compute HMAC-SHA-256");
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

bool same_token(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() && CRYPTO_memcmp(given.data(), expected.data(), given.size()) == 0;
}

Conversation::Conversation(std::string_view secret, std::string_view challenge)
    : Conversation(secret, std::string(challenge) + random_token(), /*is_caller=*/true) {}

Conversation::Conversation(std::string_view secret, std::string opening, bool is_caller)
    : opening_(std::move(opening)), key_(keyed_hash(secret, {"conversation", opening_})), is_caller_(is_caller) {}

std::string Conversation::proof(bool by_caller, int64_t number, std::string_view message) const {
  return keyed_hash(key_, {by_caller ? "caller" : "listener", std::to_string(number), message});
}

std::string Conversation::seal(std::string_view message) {
  const std::string start = is_caller_ && sent_ == 0 ? opening_ : "";
  return (start + proof(is_caller_, sent_++, message)).append(message);
}

std::optional<std::string> Conversation::unseal(std::string_view sealed) {
  if (sealed.size() < proof_length) return std::nullopt;
  const std::string_view message = sealed.substr(proof_length);
  if (!same_token(sealed.substr(0, proof_length), proof(!is_caller_, received_, message))) return std::nullopt;
  ++received_;
  return std::string(message);
}

std::optional<Gate::Entry> Gate::admit(std::string_view sealed) {
  if (sealed.size() < opening_length || !is_addressed_by(sealed)) return std::nullopt;
  Conversation conversation(secret_, std::string(sealed.substr(0, opening_length)), /*is_caller=*/false);
  std::optional<std::string> message = conversation.unseal(sealed.substr(opening_length));
  const std::lock_guard lock(mutex_);
  if (!message || !admitted_.insert(conversation.opening_).second) return std::nullopt;
  return Entry{std::move(conversation), std::move(*message)};
}

}  // namespace paddle_dp::rendezvous
