#include <paddle_dp/programs/ctr/pipe_reader.h>

#include "models/ctr/job/sample_bytes.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp::models {

PipeReader::PipeReader(LogInput input, Schema schema, const Options& options,
                       const std::function<void(const Sample&)>& visit)
    : input_(std::move(input)), schema_(std::move(schema)), options_(options) {
  while (std::ssize(window_) < options_.window && parse_next() != nullptr) {
    if (visit) visit(sample_);
    append_sample(sample_, window_.emplace_back());
  }
  thread_ = std::thread([this] {
    std::exception_ptr failure;
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    failure_ = failure;
    has_ended_ = true;
    changed_.notify_all();
  });
}

PipeReader::~PipeReader() {
  input_.stop.request_stop();
  thread_.join();
}

const Sample* PipeReader::parse_next() {
  while (!reader_ || !reader_->next()) {
    reader_ = nullptr;
    if (next_text_ == input_.texts.size()) return nullptr;
    reader_ = SampleReader::open(input_.texts[next_text_++], schema_, options_.labels);
    for (const std::string& note : reader_->notes()) log_warning("{}", note);
  }
  reader_->parse(sample_);
  if (options_.labels == Labels::read && !sample_.clicked) {
    // Beside 0, the label -1 often marks a sample whose outcome is unknown.
    if (writes_minus_one_.value_or(sample_.has_negative_label) != sample_.has_negative_label)
      reader_->reject(
          "the labels -1 and 0 both occur; use one of them for no click, and remove samples that have no label");
    writes_minus_one_ = sample_.has_negative_label;
  }
  return &sample_;
}

void PipeReader::work() {
  while (!window_.empty()) {
    if (options_.rng) std::swap(window_.front(), window_[options_.rng->below(std::ssize(window_))]);
    if (!offer(std::move(window_.front()))) return;
    window_.pop_front();
    if (parse_next() != nullptr) append_sample(sample_, window_.emplace_back());
  }
}

bool PipeReader::offer(std::string record) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, input_.stop.get_token(), [&] { return std::ssize(ready_) < 2 * options_.ahead; }))
    return false;
  ready_.push_back(std::move(record));
  if (std::ssize(ready_) == options_.ahead) changed_.notify_all();
  return !input_.stop.stop_requested();
}

std::optional<int64_t> PipeReader::wait_for_samples(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, patience, [&] { return has_ended_ || std::ssize(ready_) >= options_.ahead; }))
    return std::nullopt;
  // How far the thread has come beyond that must not matter.
  if (std::ssize(ready_) < options_.ahead && failure_) std::rethrow_exception(failure_);
  return std::min(std::ssize(ready_), options_.ahead);
}

std::vector<std::string> PipeReader::take(int64_t count) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> taken(std::make_move_iterator(ready_.begin()),
                                 std::make_move_iterator(ready_.begin() + count));
  ready_.erase(ready_.begin(), ready_.begin() + count);
  changed_.notify_all();
  return taken;
}

}  // namespace paddle_dp::models
