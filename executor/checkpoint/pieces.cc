#include "executor/checkpoint/pieces.h"

#include "executor/state/agreement.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

struct JoinedPieces {
  std::map<std::string, StoredTensors::Entry> entries(const std::string& path) const {
    std::map<std::string, StoredTensors::Entry> entries;
    std::map<std::string, int64_t> elements;
    for (const StoredPiece& piece : index.pieces()) {
      const StoredTensors::Entry own{static_cast<DType>(piece.dtype()), shape_of(piece)};
      StoredTensors::Entry& entry = entries.try_emplace(piece.name(), own).first->second;
      require<DamagedCheckpoint>(entry.dtype == own.dtype && entry.shape == own.shape, "{}: its files disagree on {}",
                                 path, piece.name());
      entry.is_finite = entry.is_finite && piece.is_finite();
      elements[piece.name()] += slice_of(piece).shape_in(own.shape).numel();
    }
    for (const auto& [name, entry] : entries)
      require<DamagedCheckpoint>(elements[name] == entry.shape.numel(), "{}: does not have all of {}", path, name);
    return entries;
  }

  void read(const Receivers& receivers) const {
    const PieceSource::Read read_at = source.open();
    std::vector<Shipment> shipments;
    for (const StoredPiece& piece : index.pieces()) {
      const auto receiver = receivers.find(piece.name());
      if (receiver == receivers.end()) continue;
      Shipment& shipment =
          shipments.emplace_back(shipment_of(source.reader_of(piece), shape_of(piece),
                                             static_cast<DType>(piece.dtype()), slice_of(piece), receiver->second));
      shipment.load = [&, entry_bytes = shipment.entry_bytes](int64_t first, const Tensor& bytes) {
        read_at(piece, first * entry_bytes, bytes);
      };
    }
    ship_to_all(world, shipments);
  }

  void scan(const std::string& name, const std::function<void(const Tensor&)>& visit) const {
    struct Run {
      const StoredPiece* piece;
      int64_t offset, rows;
    };
    std::vector<std::vector<Run>> of_readers(world.size());
    Tensor room;
    for (const StoredPiece& piece : index.pieces()) {
      if (piece.name() != name) continue;
      const Shape shape = slice_of(piece).shape_in(shape_of(piece));
      const auto dtype = static_cast<DType>(piece.dtype());
      const int64_t row_bytes = shape[1] * size_of(dtype);
      if (!room) room = Tensor::empty({piece_bytes_at_a_time / row_bytes + 1, shape[1]}, dtype);
      for (int64_t row = 0; row < shape[0]; row += room.size(0))
        of_readers[source.reader_of(piece)].push_back(
            {&piece, row * row_bytes, std::min(room.size(0), shape[0] - row)});
    }
    const PieceSource::Read read_at = source.open();
    const std::vector<Run>& own = of_readers[world.rank()];
    const size_t rounds = std::ranges::max_element(of_readers, {}, &std::vector<Run>::size)->size();
    for (size_t round = 0; round < rounds; ++round) {
      const Tensor rows = room.slice(0, 0, round < own.size() ? own[round].rows : 0);
      all_or_none(world, [&] {
        if (round < own.size()) read_at(*own[round].piece, own[round].offset, rows);
      });
      visit(rows);
    }
  }

  Communicator world;
  PieceSource source;
  stored::Index index{};
};

}  // namespace

StoredPiece describe_piece(const std::string& name, DType dtype, const Shape& shape, const TensorSlice& slice) {
  StoredPiece piece;
  piece.set_name(name);
  piece.set_dtype(static_cast<int>(dtype));
  piece.mutable_shape()->Add(shape.begin(), shape.end());
  for (const int64_t number : {static_cast<int64_t>(slice.kind), slice.first, slice.count, slice.step})
    piece.add_slice(number);
  return piece;
}

TensorSlice slice_of(const StoredPiece& piece) {
  return {static_cast<TensorSlice::Kind>(piece.slice(0)), piece.slice(1), piece.slice(2), piece.slice(3)};
}

Shape shape_of(const StoredPiece& piece) { return Shape(std::span(piece.shape().data(), piece.shape_size())); }

StoredTensors join_pieces(const Communicator& world, const stored::Index& own, PieceSource source,
                          const std::string& path) {
  const auto pieces = std::make_shared<JoinedPieces>(JoinedPieces{world, std::move(source)});
  // Parsing messages that have been joined appends their lists.
  require<Error>(pieces->index.ParseFromString(joined_texts(world, own.SerializeAsString())),
                 "{}: its index has not arrived whole", path);
  return {pieces->entries(path), std::bind_front(&JoinedPieces::read, pieces),
          std::bind_front(&JoinedPieces::scan, pieces)};
}

}  // namespace paddle_dp
