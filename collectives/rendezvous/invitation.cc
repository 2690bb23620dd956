#include "collectives/rendezvous/invitation.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include <fmt/format.h>

#include "collectives/rendezvous/proof.h"
#include "runtime/base/check.h"
#include "runtime/base/environment.h"

namespace paddle_dp::rendezvous {
namespace {

// A key pair for one Diffie-Hellman exchange. Keys come and go in hexadecimal.
class KeyPair {
 public:
  KeyPair() { require<Error>(key_ != nullptr, "OpenSSL cannot make an X25519 key"); }

  std::string public_key() const {
    Bytes bytes{};
    size_t length = bytes.size();
    EVP_PKEY_get_raw_public_key(key_.get(), bytes.data(), &length);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
  }

  // What only this pair and the owner of `other_public_key` can compute.
  std::string common_key(const std::string& other_public_key) const {
    Bytes bytes{};
    size_t length = 0;
    OPENSSL_hexstr2buf_ex(bytes.data(), bytes.size(), &length, other_public_key.c_str(), '\0');
    const Key other(EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, bytes.data(), length), EVP_PKEY_free);
    const std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)> context(EVP_PKEY_CTX_new(key_.get(), nullptr),
                                                                              EVP_PKEY_CTX_free);
    require<Error>(other && EVP_PKEY_derive_init(context.get()) == 1 &&
                       EVP_PKEY_derive_set_peer(context.get(), other.get()) == 1 &&
                       EVP_PKEY_derive(context.get(), bytes.data(), &length) == 1,
                   "the ranks cannot agree on a key; do they run different versions of the library?");
    return fmt::format("{:02x}", fmt::join(bytes, ""));
  }

 private:
  using Bytes = std::array<unsigned char, 32>;
  using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

  Key key_{EVP_PKEY_Q_keygen(nullptr, nullptr, "X25519"), EVP_PKEY_free};
};

// Encrypts or decrypts the hexadecimal `token` with a one-time pad that follows from `key`.
std::string apply_pad(std::string token, const std::string& key) {
  constexpr std::string_view digits = "0123456789abcdef";
  const std::string pad = keyed_hash(key, {"invitation"});
  for (size_t i = 0; i < token.size(); ++i) token[i] = digits.at(digits.find(token[i]) ^ digits.find(pad.at(i)));
  return token;
}

}  // namespace

Invitation pass_invitation(const Invitation& own, const Relay& relay) {
  const KeyPair keys;
  const auto answer = [&](const std::string& public_key) {
    return fmt::format("{},{},{}", own.address, keys.public_key(), apply_pad(own.token, keys.common_key(public_key)));
  };
  const std::vector<std::string> parts = split_list(relay(keys.public_key(), answer));
  require<Error>(parts.size() == 3, "the ranks of this job run different versions of the library");
  return {parts[0], apply_pad(parts[2], keys.common_key(parts[1]))};
}

}  // namespace paddle_dp::rendezvous
