// A checkpoint is read twice: once to check it, before anything is changed, and once to send each tensor to the ranks.
#include "executor/checkpoint/reader.h"

#include "executor/checkpoint/part_files.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

using Piece = stored::Index::Piece;

constexpr int64_t bytes_at_a_time = 4 << 20;

// Collective. Any fault in a file is damage, except a wrong key and a newer format.
void read_or_blame_damage(const Communicator& world, const std::function<void()>& read) {
  std::string damage;
  all_or_none(world, [&] {
    try {
      read();
    } catch (const KeyError&) {
      throw;
    } catch (const NewerFormat&) {
      throw;
    } catch (const FileError& error) {
      damage = error.what();
    }
  });
  if (const std::optional<std::string> first = first_message(world, damage)) throw DamagedCheckpoint(*first);
}

std::string read_manifest_bytes(const std::filesystem::path& folder, const ReadOptions& options) {
  StoredFileReader file(folder / manifest_file, options.key);
  constexpr int64_t longest_manifest = 100'000'000;
  std::string bytes(std::min(file.bytes_left(), longest_manifest), '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (file.is_encrypted() || !options.key || !options.only_sections.empty()) return bytes;
  open_manifest(bytes, folder);  // A damaged header makes an encrypted file look plain.
  fail<KeyError>("{}: is not encrypted, but a key was given", file.path());
}

// Reads past the next `bytes` of a file. Returns whether they are all finite, as values of that type.
bool pass_over(StoredFileReader& file, int64_t bytes, DType dtype) {
  const Tensor room = Tensor::empty({std::min(bytes, bytes_at_a_time) / size_of(dtype)}, dtype);
  bool all_finite = true;
  while (bytes > 0) {
    const Tensor values = room.slice(0, 0, std::min(bytes, bytes_at_a_time) / size_of(dtype));
    file.read(values.address(), values.bytes());
    all_finite = all_finite && is_finite(values);
    bytes -= values.bytes();
  }
  return all_finite;
}

TensorSlice slice_of(const Piece& piece) {
  return {static_cast<TensorSlice::Kind>(piece.slice(0)), piece.slice(1), piece.slice(2), piece.slice(3)};
}

Shape shape_of(const Piece& piece) { return Shape(std::span(piece.shape().data(), piece.shape_size())); }

// The files of one checkpoint.
class CheckpointFiles {
 public:
  CheckpointFiles(const Communicator& world, CheckpointLocation location, ReadOptions options,
                  const stored::Manifest& manifest)
      : world_(world), location_(std::move(location)), options_(std::move(options)), files_(manifest.files()) {
    stored::Index own;
    read_or_blame_damage(world_, [&] {
      for (int file = 0; file < files_.size(); ++file) {
        const std::string section = section_of_file(files_[file].name());
        const bool is_wanted =
            options_.only_sections.empty() || std::ranges::count(options_.only_sections, section) > 0;
        if (is_wanted && reader_of(file) == world_.rank()) check(file, own);
      }
    });
    // Parsing messages that have been joined appends their lists.
    require<Error>(index_.ParseFromString(joined_texts(world_, own.SerializeAsString())),
                   "a checkpoint's index has not arrived whole");
  }

  // Throws `DamagedCheckpoint` unless the pieces of each tensor fit together.
  std::map<std::string, StoredTensors::Entry> entries(const std::string& path) const {
    std::map<std::string, StoredTensors::Entry> entries;
    std::map<std::string, int64_t> elements;
    for (const Piece& piece : index_.pieces()) {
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
    Cursor cursor;
    std::vector<Shipment> shipments;
    for (const Piece& piece : index_.pieces()) {
      const auto receiver = receivers.find(piece.name());
      if (receiver == receivers.end()) continue;
      Shipment& shipment =
          shipments.emplace_back(shipment_of(reader_of(piece.file()), shape_of(piece),
                                             static_cast<DType>(piece.dtype()), slice_of(piece), receiver->second));
      shipment.load = [&, entry_bytes = shipment.entry_bytes](int64_t first, const Tensor& bytes) {
        read_at(cursor, piece.file(), piece.offset() + first * entry_bytes, bytes);
      };
    }
    ship_to_all(world_, shipments);
  }

  void scan(const std::string& name, const std::function<void(const Tensor&)>& visit) const {
    struct Run {
      int file;
      int64_t offset, rows;
    };
    std::vector<std::vector<Run>> of_readers(world_.size());
    Tensor room;
    for (const Piece& piece : index_.pieces()) {
      if (piece.name() != name) continue;
      const Shape shape = slice_of(piece).shape_in(shape_of(piece));
      const auto dtype = static_cast<DType>(piece.dtype());
      const int64_t row_bytes = shape[1] * size_of(dtype);
      if (!room) room = Tensor::empty({bytes_at_a_time / row_bytes + 1, shape[1]}, dtype);
      for (int64_t row = 0; row < shape[0]; row += room.size(0)) {
        of_readers[reader_of(piece.file())].push_back(
            {piece.file(), piece.offset() + row * row_bytes, std::min(room.size(0), shape[0] - row)});
      }
    }
    Cursor cursor;
    const std::vector<Run>& own = of_readers[world_.rank()];
    const size_t rounds = std::ranges::max_element(of_readers, {}, &std::vector<Run>::size)->size();
    for (size_t round = 0; round < rounds; ++round) {
      const Tensor rows = room.slice(0, 0, round < own.size() ? own[round].rows : 0);
      all_or_none(world_, [&] {
        if (round < own.size()) read_at(cursor, own[round].file, own[round].offset, rows);
      });
      visit(rows);
    }
  }

 private:
  // A reader goes through each of its files once, from the front, as an encrypted file needs.
  struct Cursor {
    std::optional<StoredFileReader> reader;
    int file = -1;
    int64_t offset = 0;
  };

  int reader_of(int file) const { return location_.readers[file % location_.readers.size()]; }
  std::filesystem::path path_of(int file) const {
    return location_.path / std::filesystem::path(files_[file].name()).filename();
  }

  void check(int file, stored::Index& index) const {
    StoredFileReader reader(path_of(file), options_.key);
    const SafetensorsIndex header = read_safetensors_index(reader);
    int64_t offset = 0;
    for (const SafetensorsIndex::Entry& entry : header.entries) {
      const auto [shape, slice] = place_in_whole(header, entry, reader.path());
      const int64_t bytes = entry.shape.numel() * size_of(entry.dtype);
      Piece& piece = *index.add_pieces();
      piece.set_file(file);
      piece.set_name(section_of_file(files_[file].name()) + '/' + entry.name);
      piece.set_dtype(static_cast<int>(entry.dtype));
      piece.mutable_shape()->Add(shape.begin(), shape.end());
      for (const int64_t number : {static_cast<int64_t>(slice.kind), slice.first, slice.count, slice.step})
        piece.add_slice(number);
      piece.set_offset(std::exchange(offset, offset + bytes));
      piece.set_is_finite(pass_over(reader, bytes, entry.dtype));
    }
    require<FileError>(reader.checksum() == files_[file].checksum(), "{}: does not match its checksum", reader.path());
  }

  void read_at(Cursor& cursor, int file, int64_t offset, const Tensor& bytes) const {
    if (std::exchange(cursor.file, file) != file) {
      read_safetensors_index(cursor.reader.emplace(path_of(file), options_.key));
      cursor.offset = 0;
    }
    cursor.reader->skip(offset - cursor.offset);
    cursor.reader->read(bytes.address(), bytes.bytes());
    cursor.offset = offset + bytes.bytes();
  }

  Communicator world_;
  CheckpointLocation location_;
  ReadOptions options_;
  google::protobuf::RepeatedPtrField<stored::Manifest::File> files_;
  stored::Index index_;
};

}  // namespace

StoredState open_checkpoint(const Communicator& world, const CheckpointLocation& location, const ReadOptions& options) {
  const int first = location.readers.front();
  std::string bytes;
  read_or_blame_damage(world, [&] {
    if (world.rank() == first) bytes = read_manifest_bytes(location.path, options);
  });
  bytes = text_of_rank(world, bytes, first);
  StoredState state{.path = text_of_rank(world, location.path, first)};
  wait_until_all_know(world);
  state.manifest = open_manifest(bytes, state.path);
  const auto files = std::make_shared<const CheckpointFiles>(world, location, options, state.manifest);
  state.tensors = {files->entries(state.path), std::bind_front(&CheckpointFiles::read, files),
                   std::bind_front(&CheckpointFiles::scan, files)};
  return state;
}

}  // namespace paddle_dp
