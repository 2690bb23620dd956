#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <iostream>

#include <fmt/core.h>
#include <paddle_dp/progress.h>

#include "executor/watchers/pace.h"
#include "runtime/base/terminal.h"

namespace paddle_dp {
namespace {

bool draws_live_line() {
  if (!settings().progress.empty()) return settings().progress == "live";
  // mpirun gives its ranks a terminal even when its own output goes to a file.
  return can_redraw_lines(STDOUT_FILENO) && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr;
}

// One less than the terminal has, as the last would move the cursor to the next line.
size_t usable_columns() {
  constexpr size_t beside_a_rank_tag = 70;
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col - 1 : beside_a_rank_tag;
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(std::ceil(seconds), 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

class Progress::Display {
 public:
  explicit Display(const RunLength& length) : length_(length) {}

  void record(const DataParallel& parallel, const StepResult& step) {
    const DataPosition position = parallel.position();
    if (!length_.steps_per_epoch && position.epoch > position_.epoch && position_.step > 0)
      length_.steps_per_epoch = position_.step;
    const bool is_first = steps_taken_ == 0;
    position_ = position;
    steps_taken_ = parallel.steps_taken();
    loss_scale_ = step.loss_scale;
    if (is_shown_) recent_.restart();
    recent_.add(step);
    overall_.add(step);
    is_shown_ = is_first || recent_.time() >= Seconds(is_live_ ? 0.25 : 10);
    if (is_shown_) is_live_ ? draw() : print();
    needs_last_line_ = is_live_ || !is_shown_;
    if (is_first) overall_.restart();  // It is slow, as it sets things up.
  }

  void finish() {
    if (std::exchange(needs_last_line_, false)) print();
  }

 private:
  std::optional<double> steps_left() const {
    std::optional<double> left;
    if (length_.epochs && length_.steps_per_epoch) {
      left = static_cast<double>(*length_.epochs - position_.epoch) * static_cast<double>(*length_.steps_per_epoch) -
             static_cast<double>(position_.step);
    }
    if (length_.steps) left = std::min(left.value_or(INFINITY), static_cast<double>(*length_.steps - steps_taken_));
    return left;
  }

  std::string line(bool with_step) const {
    std::string text = fmt::format("epoch {}", position_.epoch + 1);
    if (length_.epochs) text += fmt::format("/{}", *length_.epochs);
    if (with_step) text += fmt::format(", step {}", steps_taken_);
    text += fmt::format(": loss {:.4f}, {:.{}f} samples/s", recent_.loss(), recent_.samples_per_second(),
                        recent_.samples_per_second() < 10 ? 2 : 0);
    if (loss_scale_ != 1) text += fmt::format(", loss scale {:.10g}", loss_scale_);
    if (const double left = steps_left().value_or(0); left > 0 && overall_.steps() > 1)
      text +=
          fmt::format(", {} left", clock_text(left * overall_.time().count() / static_cast<double>(overall_.steps())));
    return text;
  }

  void print() const { std::cout << line(true) << (is_live_ ? erase_line : "") << std::endl; }

  void draw() const {
    const size_t columns = usable_columns();
    std::cout << line(line(true).size() <= columns).substr(0, columns) << erase_line << '\r' << std::flush;
    // This one stays in the buffer, and so comes out just ahead of whatever the program prints next.
    if (__fbufsize(stdout) > 1 && (std::cout.flags() & std::ios::unitbuf) == 0) std::cout << erase_line;
  }

  const bool is_live_ = draws_live_line();
  RunLength length_;
  DataPosition position_;
  int64_t steps_taken_ = 0;
  double loss_scale_ = 1;
  Pace recent_, overall_;
  bool is_shown_ = false;  // All of `recent_`.
  bool needs_last_line_ = false;
};

Progress::Progress(const Communicator& world, const RunLength& length)
    : display_(world.rank() == 0 ? std::make_unique<Display>(length) : nullptr) {}

Progress::~Progress() { finish(); }

void Progress::record(const DataParallel& parallel, const StepResult& step) {
  if (display_) display_->record(parallel, step);
}

void Progress::finish() {
  if (display_) display_->finish();
}

}  // namespace paddle_dp
