#include "executor/snapshot/shelf.h"

#include <cstring>

#include "runtime/base/check.h"
#include "runtime/cpu/row_access.h"

namespace paddle_dp {
namespace {

// After the header's region, and those of the slots.
constexpr int first_base_region = 5;
constexpr std::array slot_owners{Shelf::Owner::self, Shelf::Owner::guests};

}  // namespace

struct Shelf::Header {
  struct Slot {
    std::atomic<int64_t> sealed_number;
    int64_t bytes;
  };
  Slot& slot(int64_t number, Owner owner) { return slots[number % 2][static_cast<size_t>(owner)]; }

  std::atomic<int64_t> run;
  int64_t series;
  std::array<std::array<Slot, 2>, 2> slots;
  std::atomic<int> bases;
  // Each is a rank, and that rank's number for the base.
  std::array<uint64_t, Area::regions_in_bank - first_base_region> base_keys;
};

Shelf::Shelf(const Area& area, int bank)
    : area_(area), bank_(bank), header_(reinterpret_cast<Header*>(region(0).reach(sizeof(Header)))) {
  for (int base = 0; base < header_->bases; ++base)
    region_of_base_[header_->base_keys[base]] = first_base_region + base;
}

Region& Shelf::region(int number) { return regions_.try_emplace(number, area_.region(bank_, number)).first->second; }

Region& Shelf::slot(int64_t number, Owner owner) {
  return region(1 + 2 * static_cast<int>(number % 2) + static_cast<int>(owner));
}

int64_t Shelf::run() const { return header_->run; }
int64_t Shelf::series() const { return header_->series; }

void Shelf::clear() {
  header_->run = 0;
  area_.clear(bank_);
  regions_.erase(regions_.upper_bound(0), regions_.end());
  region_of_base_.clear();
}

void Shelf::begin(int64_t run, int64_t series) {
  clear();
  header_->series = series;
  header_->run = run;
}

void Shelf::settle(int64_t number) {
  for (const Owner owner : slot_owners) header_->slot(number + 1, owner).sealed_number = 0;
  for (const ImageView& image : images(number, /*only_with_patches=*/true)) {
    for (const stored::Image::Patch& patch : image.header.patches()) {
      const PatchView view(image, patch);
      std::byte* piece = base(image, patch);
      if (view.has_all) std::memcpy(piece, view.entries, view.bytes);
      const auto place_of = [&](size_t i) { return piece + view.numbers[i] * view.entry_bytes; };
      for (size_t i = 0; i < view.numbers.size(); ++i) {
        prefetch_row_to_write(place_of(std::min(i + 16, view.numbers.size() - 1)), view.entry_bytes);
        std::memcpy(place_of(i), view.entries + i * view.entry_bytes, view.entry_bytes);
      }
    }
  }
}

Tensor Shelf::open(int64_t number, Owner owner, int64_t bytes) {
  header_->slot(number, owner).bytes = bytes;
  slot(number, owner).trim(bytes);
  return slot(number, owner).as_tensor(bytes);
}

void Shelf::seal(int64_t number, Owner owner) { header_->slot(number, owner).sealed_number = number; }

std::set<int64_t> Shelf::numbers() const {
  std::set<int64_t> sealed;
  for (const auto& turn : header_->slots) {
    for (const Header::Slot& one : turn) sealed.insert(one.sealed_number);
  }
  sealed.erase(0);
  return sealed;
}

std::vector<ImageView> Shelf::images(int64_t number, bool only_with_patches) {
  std::vector<ImageView> all;
  for (const Owner owner : slot_owners) {
    const Header::Slot& state = header_->slot(number, owner);
    if (state.sealed_number != number) continue;
    const std::span bytes(slot(number, owner).reach(state.bytes), state.bytes);
    std::ranges::move(view_images(bytes, only_with_patches), std::back_inserter(all));
  }
  return all;
}

std::byte* Shelf::base(const ImageView& image, const stored::Image::Patch& patch) {
  const uint64_t key = static_cast<uint64_t>(image.header.rank()) << 32U | static_cast<uint32_t>(patch.base());
  if (!region_of_base_.contains(key)) {
    require<DeviceError>(header_->bases < std::ssize(header_->base_keys),
                         "a rank's snapshots can hold {} tables and frozen tensors; --snapshot_every 0 keeps none",
                         header_->base_keys.size());
    header_->base_keys[header_->bases] = key;
    region_of_base_[key] = first_base_region + header_->bases++;
  }
  return region(region_of_base_.at(key)).reach(PatchView(image, patch).bytes);
}

}  // namespace paddle_dp
