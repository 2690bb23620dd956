#pragma once

#include "executor/snapshot/image.h"
#include "executor/snapshot/region.h"

namespace paddle_dp {

/// What one rank keeps of a *series* of snapshots, which are numbered from 1: its own images, and those of its guests,
/// the ranks whose buddy it is. A rank may be killed at any instruction, so:
///
/// - Two slots take turns. A slot counts only once it is sealed, and is unsealed before anything that it needs changes.
/// - A patched piece lies in a *base*. The base lacks at most the patch of the oldest sealed snapshot, and that of the
///   newer one. Applying a patch twice does no harm.
class Shelf {
 public:
  enum class Owner : uint8_t { self, guests };

  /// In place of a series: the run has given its snapshots up.
  static constexpr int64_t discarded = -1;

  Shelf(const Area& area, int bank);

  /// The number of the program's `DataParallel`, from 1; 0 for an empty shelf.
  int64_t run() const;
  int64_t series() const;
  /// Empties it.
  void begin(int64_t run, int64_t series);
  void clear();

  /// Call it once all ranks have all of snapshot `number`: gives up the one before, and applies this one's patches.
  void settle(int64_t number);
  /// Room for the images of the snapshot after that one.
  Tensor open(int64_t number, Owner owner, int64_t bytes);
  void seal(int64_t number, Owner owner);

  /// The numbers of the snapshots of which it has any image.
  std::set<int64_t> numbers() const;
  std::vector<ImageView> images(int64_t number, bool only_with_patches = false);
  /// That of one of those images' patches. It holds the whole piece but for the patch.
  std::byte* base(const ImageView& image, const stored::Image::Patch& patch);

 private:
  struct Header;
  Region& region(int number);
  Region& slot(int64_t number, Owner owner);

  Area area_;
  int bank_;
  std::map<int, Region> regions_;
  Header* header_;
  std::map<uint64_t, int> region_of_base_;
};

}  // namespace paddle_dp
