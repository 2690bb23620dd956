#pragma once

#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

// How two processes prove to each other that they know a secret, without sending it: challenge and response.
//
// The listener publishes a random challenge, and the caller adds a random nonce. Both derive a key from the secret and
// those two numbers. Every message then carries an HMAC under that key, over its sender, its number and its bytes. So
// a recorded message is worthless in any other conversation, and at any other place in its own. The caller proves
// itself first, so a stranger who calls gets nothing to test guesses against. Messages are not encrypted.
namespace paddle_dp::rendezvous {

/// 128 random bits in hexadecimal.
std::string random_token();

/// HMAC-SHA-256 of `parts` under `secret`, in hexadecimal. The first part names the purpose.
std::string keyed_hash(std::string_view secret, std::initializer_list<std::string_view> parts);

/// Compares in a time that does not tell where they differ.
bool same_token(std::string_view given, std::string_view expected);

/// One end of a sequence of authenticated messages. For one thread at a time.
class Conversation {
 public:
  /// The caller's end. The first message that it seals goes to `Gate::admit`.
  Conversation(std::string_view secret, std::string_view challenge);

  /// The bytes to send for `message`.
  std::string seal(std::string_view message);
  /// The other end's next message, or nothing if `sealed` is anything else.
  std::optional<std::string> unseal(std::string_view sealed);

 private:
  friend class Gate;
  Conversation(std::string_view secret, std::string opening, bool is_caller);
  std::string proof(bool by_caller, int64_t number, std::string_view message) const;

  /// The challenge and the nonce. The caller's first message starts with them.
  std::string opening_;
  std::string key_;
  bool is_caller_;
  int64_t sent_ = 0;
  int64_t received_ = 0;
};

/// The listener's side: it lets in each conversation of those who know the secret, once. Thread-safe.
class Gate {
 public:
  explicit Gate(std::string secret) : secret_(std::move(secret)) {}

  /// What a caller needs for its `Conversation`. It is no secret.
  const std::string& challenge() const { return challenge_; }

  struct Entry {
    Conversation conversation;
    std::string message;
  };
  /// Takes a caller's first message. Nothing if it lacks the proof, or has been seen before.
  std::optional<Entry> admit(std::string_view sealed);

  /// Whether a first message answers this gate's challenge, and not that of an earlier listener at the same address.
  bool is_addressed_by(std::string_view sealed) const { return sealed.starts_with(challenge_); }

 private:
  const std::string secret_;
  const std::string challenge_ = random_token();
  std::mutex mutex_;
  std::unordered_set<std::string> admitted_;  // Guarded by mutex_.
};

}  // namespace paddle_dp::rendezvous
