#pragma once

#include <set>
#include <span>

#include "executor/checkpoint/training_state.h"
#include "executor/snapshot/host_ring.h"

// An image is a run of bytes with one rank's share of a snapshot: a `stored::Image`, and the payload that it describes.
// Of a table it has only a patch: the rows that have changed since the snapshot before.
namespace paddle_dp {

/// An image that is yet to be written. It refers to the state's own tensors.
class PlannedImage {
 public:
  using Writer = std::function<void(std::byte* room)>;

  /// Returns the offset in the payload at which `write` will put so many bytes.
  int64_t add(int64_t bytes, Writer write);
  /// Call it once the header is complete.
  void finish() { serialised_ = header.SerializeAsString(); }

  int64_t bytes() const;
  void write(std::byte* room) const;

  stored::Image header;

 private:
  std::string serialised_;
  std::vector<std::pair<int64_t, Writer>> writers_;
  int64_t payload_bytes_ = 0;
};

/// Plans a series of snapshots, each of which builds on the one before.
class ImagePlanner {
 public:
  struct Images {
    /// The slices that only this rank has, and its share of what every rank has.
    PlannedImage own, common;
  };
  Images plan(const TrainingState& state, const HostRing& ring);

 private:
  void add_patch(PlannedImage& image, const std::string& name, const StateTensor& tensor, const TensorSlice& slice,
                 std::set<std::string>& patched);

  std::map<std::string, int> bases_;
  std::set<std::string> patched_last_;
  uint64_t mark_ = 0;
};

struct ImageView {
  stored::Image header;
  const std::byte* payload = nullptr;
};

/// The images that follow one another in `bytes`; only those with patches, if asked.
std::vector<ImageView> view_images(std::span<const std::byte> bytes, bool only_with_patches = false);

/// A patch within its image.
struct PatchView {
  PatchView(const ImageView& image, const stored::Image::Patch& patch);

  int64_t entry_bytes;
  /// Of the whole piece.
  int64_t bytes;
  bool has_all;
  /// Unless it has all: the numbers of the entries in `entries`.
  std::span<const int64_t> numbers;
  const std::byte* entries;
};

}  // namespace paddle_dp
