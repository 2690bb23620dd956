#pragma once

namespace paddle_dp {

/// While any exists, SIGTERM and SIGUSR1 are only counted. The last one puts the program's handlers back.
class SignalWatch {
 public:
  SignalWatch();
  ~SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

  /// Whether that signal has come since the last call.
  bool take_sigterm();
  bool take_sigusr1();

 private:
  unsigned sigterms_seen_, sigusr1s_seen_;
};

}  // namespace paddle_dp
