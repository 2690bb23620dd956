#include "executor/checkpoint/writer.h"

#include <csignal>
#include <deque>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/core/finite.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

std::future<void> on_writing_thread(std::function<void()> work) {
  return std::async(std::launch::async, [work = std::move(work)] {
    sigset_t oversize;  // A file past its size limit is then a failed write, and not the end of the process.
    sigemptyset(&oversize);
    sigaddset(&oversize, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &oversize, nullptr);
    set_cpu_threads(1);
    work();
  });
}

uint64_t digest_of_shapes(const StateTensors& tensors) {
  Checksum checksum;
  for (const auto& [name, tensor] : tensors)
    checksum.add(fmt::format("{} {} {};", name, tensor.shape, tensor.own.values.dtype()));
  return checksum.value();
}

}  // namespace

CheckpointWriter::CheckpointWriter(const Communicator& world, CheckpointFolder& folder,
                                   const CheckpointOptions& options,
                                   std::function<bool(std::string_view)> must_be_finite)
    : world_(world), folder_(folder), options_(options), must_be_finite_(std::move(must_be_finite)) {}

CheckpointWriter::~CheckpointWriter() {
  try {
    if (write_.valid()) write_.get();
    require<Diverged>(non_finite_name_.empty(), "step {} was not saved, as {} is not finite", manifest_.steps(),
                      non_finite_name_);
  } catch (const std::exception& error) {
    log_warning("{}", error.what());
  }
}

void CheckpointWriter::explaining_failure(const std::function<void()>& action) const {
  try {
    action();
  } catch (const std::exception& error) {
    fail<FileError>("{}: was not saved: {}", folder_.path_of_step(manifest_.steps()).string(), error.what());
  }
}

void CheckpointWriter::start(const TrainingState& state) {
  manifest_ = state.manifest;
  const Draft draft(folder_.draft_of_step(manifest_.steps()));
  Announcement own{.digest_of_shapes = digest_of_shapes(state.tensors)};
  all_or_none(world_, [&] {
    explaining_failure([&] {
      copy_own_part(world_, state.tensors, part_);
      if (!folder_.is_keeper() || !folder_.begin_draft(manifest_.steps())) return;
      draft.begin();
      own.has_made_draft = 1;
    });
  });
  for (size_t i = 0; i < part_.size(); ++i) own.file_bytes[i] = FileImage(part_[i]).size();
  const std::vector<Announcement> ranks = value_of_each_rank(world_, own);
  has_published_ = false;
  draft_ = ranks[folder_.keeper()].has_made_draft != 0 ? std::optional(draft) : std::nullopt;
  files_ = 0;
  for (const Announcement& rank : ranks) files_ += rank.file_bytes.size() - std::ranges::count(rank.file_bytes, 0);

  std::exception_ptr failure;  // `finish` tells all ranks of it, and clears away the drafts.
  try {
    require<FileError>(
        std::ranges::count(ranks, own.digest_of_shapes, &Announcement::digest_of_shapes) == world_.size(),
        "step {} was not saved: the ranks' tensors differ in their names or shapes; an ExtraState must be the same on "
        "all ranks",
        manifest_.steps());
    if (!folder_.is_common_to_all()) receive_other_parts(ranks);
    explaining_failure([this] { on_writing_thread([this] { begin_own_files(true); }).get(); });
  } catch (const FileError&) {
    failure = std::current_exception();
  }
  is_saving_ = true;
  write_ = on_writing_thread([this, failure] {
    try {
      if (failure) std::rethrow_exception(failure);
      explaining_failure([this] { write_files(); });
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  });
}

std::string CheckpointWriter::first_non_finite() const {
  for (size_t i = 0; i < part_.size(); ++i) {
    for (const auto& [name, tensor] : part_[i].tensors) {
      if (!must_be_finite_(fmt::format("{}/{}", checkpoint_sections[i], name))) continue;
      const auto streamed = part_[i].streamed.find(name);
      if (streamed != part_[i].streamed.end() ? !streamed->second.stream_is_finite : !is_finite(tensor)) return name;
    }
  }
  return "";
}

// The ranks of each folder take turns at writing the parts of the ranks that are not among them.
void CheckpointWriter::receive_other_parts(const std::vector<Announcement>& ranks) {
  non_finite_name_ = first_message(world_, first_non_finite()).value_or("");  // No folder must get such a part.
  if (!non_finite_name_.empty()) return;
  const std::vector<int> writers = folder_.ranks_with(folder_.keeper());
  std::deque<FileImage> own_files(part_.begin(), part_.end());
  std::vector<Shipment> shipments;
  for (int sender = 0; sender < world_.size(); ++sender) {
    const bool writes_it =
        draft_ && writers[sender % writers.size()] == world_.rank() && std::ranges::count(writers, sender) == 0;
    for (size_t i = 0; i < part_.size(); ++i) {
      const auto load = [&own_files, i](int64_t /*first*/, const Tensor& bytes) {
        for (int64_t done = 0; done < bytes.numel();) {
          const std::string_view some = own_files[i].take(bytes.numel() - done);
          done += static_cast<int64_t>(some.copy(bytes.data<char>() + done, some.size()));
        }
      };
      const auto unload = [this, writes_it, name = part_file_name(checkpoint_sections[i], sender)](
                              int64_t /*first*/, const Tensor& bytes) {
        const auto write = [&] {
          unsynced_files_.try_emplace(name, draft_->path() / name, options_.key)
              .first->second.write({bytes.data<char>(), static_cast<size_t>(bytes.numel())});
        };
        if (writes_it) explaining_failure([&] { on_writing_thread(write).get(); });
      };
      shipments.push_back({sender, ranks[sender].file_bytes[i], 1, load, unload});
    }
  }
  ship_to_all(world_, shipments);
}

void CheckpointWriter::begin_own_files(bool streamed) {
  for (size_t i = 0; draft_ && i < part_.size(); ++i) {
    if (part_[i].tensors.empty() || part_[i].streamed.empty() == streamed) continue;
    const std::string name = part_file_name(checkpoint_sections[i], world_.rank());
    StoredFileWriter& file = unsynced_files_.try_emplace(name, draft_->path() / name, options_.key).first->second;
    FileImage image(part_[i]);
    for (std::string_view bytes = image.take(); !bytes.empty(); bytes = image.take()) file.write(bytes);
  }
}

void CheckpointWriter::write_files() {
  if (folder_.is_common_to_all()) non_finite_name_ = first_non_finite();
  has_failed_ = !non_finite_name_.empty();
  if (has_failed_ || !draft_) return;
  begin_own_files(false);
  for (auto& [name, file] : unsynced_files_) draft_->add_receipt(name, file.commit());
  has_published_ = try_to_publish();
}

bool CheckpointWriter::try_to_publish() const {
  if (!draft_->try_to_finish(files_, manifest_, options_.key)) return false;
  folder_.publish_draft(manifest_.steps(), options_.keep, manifest_.loss_history().healthy_steps());
  return true;
}

std::optional<std::string> CheckpointWriter::finish() {
  if (!std::exchange(is_saving_, false)) return std::nullopt;
  write_.wait();
  unsynced_files_.clear();
  has_failed_ = false;
  const std::vector<int64_t> publishers = number_of_each_rank(world_, has_published_ ? 1 : 0);
  std::optional<std::string> non_finite = first_message(world_, std::exchange(non_finite_name_, {}));
  const bool has_open_draft =
      draft_ && folder_.is_keeper() &&
      std::ranges::none_of(folder_.ranks_with(world_.rank()), [&](int rank) { return publishers[rank] != 0; });
  const auto discard_draft = [&] {
    std::error_code ignored;  // The next job deletes it.
    if (has_open_draft) remove_all(draft_->path(), ignored);
  };
  try {
    all_or_none(world_, [&] { write_.get(); });
  } catch (const FileError&) {
    discard_draft();
    throw;
  }
  all_or_none(world_, [&] {
    if (non_finite) return discard_draft();
    // A network file system may have hidden the last receipts from every writer for a moment.
    if (has_open_draft) explaining_failure([&] { require(try_to_publish(), "some ranks' files have not appeared"); });
  });
  return non_finite;
}

}  // namespace paddle_dp
