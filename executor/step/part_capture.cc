#include "executor/step/part_capture.h"

#include <fmt/core.h>
#include <paddle_dp/stats.h>
#include <paddle_dp/tensor_cores.h>

namespace paddle_dp {
namespace {

StatValue<int64_t> replayed_parts("replayed_parts");

}  // namespace

std::string_view PartCapture::obstacle() const {
  if (synchroniser_.plan().shards_parameters()) return "the parameters are sharded";
  for (const SyncedParameter& parameter : synchroniser_.parameters()) {
    if (parameter.variable.keyed_rows() != nullptr)
      return "it looks up a keyed table, whose rows differ from step to step";
    if (!parameter.control && parameter.variable.requires_grad() &&
        !autograd::GradientControl::exists_for(parameter.variable))
      return "a parameter is in no optimizer, and not frozen";
    if (!parameter.control) continue;
    const bool is_in_bucket = static_cast<bool>(parameter.control->buffer());
    if (parameter.control->hooks() > (is_in_bucket ? 1 : 0)) return "a parameter has a hook";
    if (!is_in_bucket && parameter.own_form() != GradientForm::absent)
      return "it adds to the sparse gradient of an earlier part";
  }
  return {};
}

capture::Recordings::Key PartCapture::key_of(const Batch& part, const Circumstances& circumstances) const {
  const std::optional<DType> half = Autocast::current();
  capture::Recordings::Key key{reinterpret_cast<intptr_t>(circumstances.loop.file),
                               circumstances.loop.line,
                               circumstances.is_last_backward ? 1 : 0,
                               half ? static_cast<int64_t>(*half) : -1,
                               is_tf32_allowed() ? 1 : 0,
                               part.size()};
  for (const auto& [name, field] : part.fields) {
    key.insert(key.end(), {static_cast<int64_t>(std::hash<std::string>()(name)), static_cast<int64_t>(field.dtype()),
                           field.rank()});
    key.insert(key.end(), field.shape().begin(), field.shape().end());
    key.insert(key.end(), field.strides().begin(), field.strides().end());
  }
  for (const SyncedParameter& parameter : synchroniser_.parameters()) {
    key.push_back(static_cast<int64_t>(parameter.own_form()));
    if (parameter.control) key.push_back(reinterpret_cast<intptr_t>(parameter.control->buffer().address()));
  }
  return key;
}

bool PartCapture::replay(const Batch& part, const Circumstances& circumstances) {
  ++parts_;
  recorded_part_.reset();
  if (const std::string_view reason = obstacle(); !reason.empty()) return obstacle_ = reason, false;
  if (synchroniser_.is_learning_order()) return false;
  if (std::exchange(plan_number_, synchroniser_.plan_number()) != plan_number_ || !recordings_)
    recordings_.emplace(device_);
  part_ = &part;
  if (recordings_->replay(key_of(part, circumstances))) {
    ++replayed_parts_;
    replayed_parts.increase();
    return true;
  }
  if (recordings_->is_recording()) record_inputs();
  return false;
}

void PartCapture::record_inputs() {
  Batch& copy = recorded_part_.emplace(*part_);
  copy.ids = capture::varying([this] { return part_->ids; });
  for (auto& field : copy.fields)
    field.second = capture::varying([this, name = field.first] { return (*part_)[name]; });
}

void PartCapture::record_gradients() const {
  for (const SyncedParameter& parameter : synchroniser_.parameters()) {
    if (parameter.control) parameter.control->hand_over_gradient();
  }
  std::vector<const autograd::GradientControl*> filled;
  for (const SyncedParameter& parameter : synchroniser_.parameters()) {
    if (parameter.control && parameter.control->buffer() && parameter.own_form() != GradientForm::absent)
      filled.push_back(parameter.control.get());
  }
  // Before the kernels, since a bucket that is summed during backward asks which of its gradients are there.
  capture::before_replays([filled] {
    for (const autograd::GradientControl* control : filled) control->put(control->buffer());
  });
}

void PartCapture::finish() {
  if (!recordings_ || !recorded_part_) return;
  recorded_part_.reset();
  if (capture::is_recording()) record_gradients();
  recordings_->finish();
}

void PartCapture::abandon(std::string_view reason) noexcept {
  if (recordings_) recordings_->abandon(reason);
}

void PartCapture::doubt_all() {
  if (recordings_) recordings_->doubt_all();
}

std::string PartCapture::describe() const {
  std::string text = "Capture is on";
  if (parts_ > 0) text += fmt::format(", and {} of this rank's {} parts have been replayed", replayed_parts_, parts_);
  if (const auto size = recordings_ ? recordings_->last_size() : std::nullopt) {
    text += fmt::format(": {} kernels as {}{}, in {:.1f} MiB", size->recorded_kernels, size->kernels,
                        size->graphs > 0 ? fmt::format(" in {} graph(s)", size->graphs) : "",
                        static_cast<double>(size->pool_bytes) / (1 << 20));
  }
  std::string_view reason = obstacle();
  if (reason.empty()) reason = recordings_ && !recordings_->refusal().empty() ? recordings_->refusal() : obstacle_;
  return reason.empty() ? text + '.' : fmt::format("{}. A part runs eagerly because {}.", text, reason);
}

}  // namespace paddle_dp
