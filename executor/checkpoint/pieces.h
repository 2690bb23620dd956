#pragma once

#include "executor/checkpoint/manifest.h"
#include "executor/state/state_tensors.h"

// Stored tensors whose pieces lie with different ranks, in files or in memory.
namespace paddle_dp {

using StoredPiece = stored::Index::Piece;

inline constexpr int64_t piece_bytes_at_a_time = 4 << 20;

/// Its place is left for the caller to set.
StoredPiece describe_piece(const std::string& name, DType dtype, const Shape& shape, const TensorSlice& slice);
TensorSlice slice_of(const StoredPiece& piece);
Shape shape_of(const StoredPiece& piece);

struct PieceSource {
  /// The rank that can read a piece.
  std::function<int(const StoredPiece&)> reader_of;
  /// Fills `bytes` with those of a piece from `offset` on. It is called in the order of that rank's index.
  using Read = std::function<void(const StoredPiece&, int64_t offset, const Tensor& bytes)>;
  /// Called for each pass through the pieces.
  std::function<Read()> open;
};

/// Collective: the tensors that the ranks' `own` pieces make up. Throws `DamagedCheckpoint`, naming `path`, unless they
/// fit together.
StoredTensors join_pieces(const Communicator& world, const stored::Index& own, PieceSource source,
                          const std::string& path);

}  // namespace paddle_dp
