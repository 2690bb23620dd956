#include "executor/snapshot/whole_snapshot.h"

#include <cstring>

#include "collectives/rendezvous/names.h"
#include "executor/checkpoint/pieces.h"
#include "executor/snapshot/shelf.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr const char* snapshot_path = "memory";

// One image on one rank's shelves. `host` is -1 for an image of a rank's own slices.
struct Holding {
  int64_t holder, run, series, number, step, rank, ranks, host, ranks_of_host;
};

using Shelves = std::array<Shelf, 2>;

std::vector<Holding> holdings_of_all(const Communicator& world, Shelves& shelves) {
  std::vector<Holding> holdings;
  for (Shelf& shelf : shelves) {
    if (shelf.run() == 0) continue;
    for (const int64_t number : shelf.numbers()) {
      for (const auto& [header, payload] : shelf.images(number)) {
        holdings.push_back({world.rank(), shelf.run(), shelf.series(), number, header.step(), header.rank(),
                            header.ranks(), header.has_host() ? header.host() : -1, header.ranks_of_host()});
      }
    }
  }
  const Tensor all = all_gather(world, Tensor::wrap(holdings.data(), {std::ssize(holdings), sizeof(Holding)}, uint8));
  holdings.resize(all.size(0));
  if (!holdings.empty()) std::memcpy(holdings.data(), all.address(), all.bytes());
  return holdings;
}

// One copy of each image that a snapshot needs.
struct Selection {
  explicit Selection(const std::vector<Holding>& of_snapshot) {
    std::map<int64_t, Holding> of_ranks;
    std::map<int64_t, std::vector<Holding>> of_hosts;
    int64_t copies = 0;
    for (const Holding& holding : of_snapshot) {
      copies += holding.host < 0 ? 1 : 0;
      if (holding.host < 0) of_ranks.emplace(holding.rank, holding);
      if (holding.host >= 0) of_hosts[holding.host].push_back(holding);
    }
    for (int rank = 0; rank < of_snapshot[0].ranks; ++rank) {
      of_ranks.contains(rank) ? images.push_back(of_ranks.at(rank)) : missing_ranks.push_back(rank);
    }
    std::erase_if(of_hosts, [](const auto& entry) { return std::ssize(entry.second) < entry.second[0].ranks_of_host; });
    is_whole = missing_ranks.empty() && !of_hosts.empty();
    is_doubled = copies >= 2 * of_snapshot[0].ranks && of_hosts.size() > 1;
    if (is_whole) std::ranges::copy(of_hosts.begin()->second, std::back_inserter(images));
  }

  std::vector<Holding> images;
  std::vector<int> missing_ranks;
  bool is_whole = false, is_doubled = false;
};

// A piece in this rank's memory: some bytes, and the entries that a patch puts over them, in their order.
struct HeldPiece {
  void read(int64_t offset, const Tensor& room) const {
    if (room.bytes() == 0) return;
    std::memcpy(room.address(), bytes + offset, room.bytes());
    for (auto entry = std::ranges::lower_bound(overlay, offset, {}, &Entry::first);
         entry != overlay.end() && entry->first < offset + room.bytes(); ++entry)
      std::memcpy(static_cast<std::byte*>(room.address()) + (entry->first - offset), entry->second, entry_bytes);
  }

  using Entry = std::pair<int64_t, const std::byte*>;
  const std::byte* bytes = nullptr;
  std::vector<Entry> overlay{};
  int64_t entry_bytes = 0;
};

HeldPiece patched_piece(Shelf& shelf, const ImageView& image, const stored::Image::Patch& patch) {
  const PatchView view(image, patch);
  HeldPiece piece{.bytes = view.has_all ? view.entries : shelf.base(image, patch), .entry_bytes = view.entry_bytes};
  piece.overlay.reserve(view.numbers.size());
  for (int64_t i = 0; const int64_t entry : view.numbers)
    piece.overlay.emplace_back(entry * view.entry_bytes, view.entries + i++ * view.entry_bytes);
  std::ranges::sort(piece.overlay);
  return piece;
}

StoredState open_snapshot(const Communicator& world, const std::shared_ptr<Shelves>& shelves, Shelf& shelf,
                          const std::vector<Holding>& images) {
  const auto held = std::make_shared<std::vector<HeldPiece>>();
  stored::Index index;
  const auto add = [&](const StoredPiece& described, HeldPiece piece) {
    StoredPiece& listed = *index.add_pieces() = described;
    listed.set_file(world.rank());
    listed.set_offset(std::ssize(*held));
    held->push_back(std::move(piece));
  };
  std::string manifest;
  for (const ImageView& image : shelf.images(images[0].number)) {
    const auto is_this_copy = [&](const Holding& holding) {
      return holding.holder == world.rank() && holding.rank == image.header.rank() &&
             (holding.host >= 0) == image.header.has_host();
    };
    if (std::ranges::none_of(images, is_this_copy)) continue;
    if (image.header.has_manifest()) manifest = image.header.manifest().SerializeAsString();
    for (const StoredPiece& piece : image.header.pieces()) add(piece, {image.payload + piece.offset()});
    for (const auto& patch : image.header.patches()) add(patch.piece(), patched_piece(shelf, image, patch));
  }

  StoredState state{.path = snapshot_path};
  require<Error>(state.manifest.ParseFromString(joined_texts(world, manifest)), "a snapshot has not arrived whole");
  const auto open = [shelves, held]() -> PieceSource::Read {
    return [held](const StoredPiece& piece, int64_t offset, const Tensor& room) {
      (*held)[piece.offset()].read(offset, room);
    };
  };
  state.tensors = join_pieces(world, index, {&StoredPiece::file, open}, state.path);
  return state;
}

}  // namespace

FoundSnapshot find_snapshot(const Communicator& world, const Area& area, int64_t run) {
  const auto shelves = std::make_shared<Shelves>(Shelves{Shelf(area, 0), Shelf(area, 1)});
  FoundSnapshot found;
  std::map<std::pair<int64_t, int64_t>, std::vector<Holding>> snapshots;
  for (const Holding& holding : holdings_of_all(world, *shelves)) {
    found.is_of_later_run |= holding.run > run;
    if (holding.run == run) snapshots[{holding.series, holding.number}].push_back(holding);
  }
  const bool has_discarded = (*shelves)[0].run() == run && (*shelves)[0].series() == Shelf::discarded;
  found.was_discarded = sum_over_ranks(world, int64_t{has_discarded ? 1 : 0}) > 0;
  if (found.is_of_later_run || found.was_discarded) return found;
  // The latest step first. Each series starts with the step of an older one, which is about to be overwritten unless it
  // is chosen, so the one with all its second copies must win. tests/protocol/snapshots.pml is a model of this.
  std::map<std::array<int64_t, 4>, const std::vector<Holding>*> by_merit;
  for (const auto& [key, holdings] : snapshots)
    by_merit[{-holdings[0].step, Selection(holdings).is_doubled ? 0 : 1, key.first, -key.second}] = &holdings;
  size_t fewest_missing = SIZE_MAX;
  for (const auto& [merit, candidate] : by_merit) {
    const std::vector<Holding>& holdings = *candidate;
    const Selection selection(holdings);
    if (!selection.missing_ranks.empty() && selection.missing_ranks.size() < fewest_missing) {
      fewest_missing = selection.missing_ranks.size();
      found.missing =
          fmt::format("the slices of {} of {}", rendezvous::name_ranks(selection.missing_ranks), holdings[0].ranks);
    }
    if (!selection.is_whole) continue;
    found.free_bank = (*shelves)[0].run() == run && (*shelves)[0].series() == holdings[0].series ? 1 : 0;
    found.state = open_snapshot(world, shelves, (*shelves)[1 - found.free_bank], selection.images);
    break;
  }
  return found;
}

}  // namespace paddle_dp
