#pragma once

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <thread>

#include <fmt/core.h>

namespace paddle_dp::doubles {

/// Ordered messages between ranks, as files in a folder that they share. As with NCCL's kernels, a wait for a peer that
/// is dead or makes another call lasts until it is aborted.
class Mailbox {
 public:
  struct Aborted {};

  Mailbox(std::filesystem::path folder, int rank) : folder_(std::move(folder)), rank_(rank) {}

  void post(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path draft = folder_ / (name + ".draft");
    std::ofstream(draft, std::ios::binary) << bytes;
    std::error_code gone;  // The test may be over.
    std::filesystem::rename(draft, folder_ / name, gone);
  }

  std::optional<std::string> read(const std::string& name) const {
    const std::ifstream file(folder_ / name, std::ios::binary);
    if (!file) return std::nullopt;
    return (std::ostringstream() << file.rdbuf()).str();
  }

  void send(int peer, const std::string& call, std::string_view bytes) {
    post(fmt::format("{}-to-{}-{}-{}", rank_, peer, sent_[peer]++, call), bytes);
  }

  std::string receive(int peer, const std::string& call) {
    const std::string name = fmt::format("{}-to-{}-{}-{}", peer, rank_, received_[peer]++, call);
    for (; !aborted; std::this_thread::sleep_for(std::chrono::microseconds(500))) {
      if (std::optional<std::string> bytes = read(name))
        return std::filesystem::remove(folder_ / name), *std::move(bytes);
    }
    throw Aborted{};
  }

  std::atomic<bool> aborted = false;

 private:
  std::filesystem::path folder_;
  int rank_;
  std::map<int, int64_t> sent_, received_;
};

}  // namespace paddle_dp::doubles
