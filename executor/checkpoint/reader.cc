// A checkpoint is read twice: once to check it, before anything is changed, and once to send each tensor to the ranks.
#include "executor/checkpoint/reader.h"

#include "executor/checkpoint/part_files.h"
#include "executor/checkpoint/pieces.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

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
  const Tensor room = Tensor::empty({std::min(bytes, piece_bytes_at_a_time) / size_of(dtype)}, dtype);
  bool all_finite = true;
  while (bytes > 0) {
    const Tensor values = room.slice(0, 0, std::min(bytes, piece_bytes_at_a_time) / size_of(dtype));
    file.read(values.address(), values.bytes());
    all_finite = all_finite && is_finite(values);
    bytes -= values.bytes();
  }
  return all_finite;
}

// The files of one checkpoint.
class CheckpointFiles {
 public:
  CheckpointFiles(const Communicator& world, CheckpointLocation location, ReadOptions options,
                  const stored::Manifest& manifest)
      : world_(world), location_(std::move(location)), options_(std::move(options)), files_(manifest.files()) {}

  // Collective: checks the files, and returns the pieces in those that this rank reads.
  stored::Index check() const {
    stored::Index own;
    read_or_blame_damage(world_, [&] {
      for (int file = 0; file < files_.size(); ++file) {
        const std::string section = section_of_file(files_[file].name());
        const bool is_wanted =
            options_.only_sections.empty() || std::ranges::count(options_.only_sections, section) > 0;
        if (is_wanted && reader_of(file) == world_.rank()) check(file, own);
      }
    });
    return own;
  }

  // A reader goes through each of its files once, from the front, as an encrypted file needs.
  struct Cursor {
    std::optional<StoredFileReader> reader;
    int file = -1;
    int64_t offset = 0;
  };

  int reader_of(int file) const { return location_.readers[file % location_.readers.size()]; }

  void read_at(Cursor& cursor, int file, int64_t offset, const Tensor& bytes) const {
    if (std::exchange(cursor.file, file) != file) {
      read_safetensors_index(cursor.reader.emplace(path_of(file), options_.key));
      cursor.offset = 0;
    }
    cursor.reader->skip(offset - cursor.offset);
    cursor.reader->read(bytes.address(), bytes.bytes());
    cursor.offset = offset + bytes.bytes();
  }

 private:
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
      StoredPiece& piece = *index.add_pieces() =
          describe_piece(section_of_file(files_[file].name()) + '/' + entry.name, entry.dtype, shape, slice);
      piece.set_file(file);
      piece.set_offset(std::exchange(offset, offset + bytes));
      piece.set_is_finite(pass_over(reader, bytes, entry.dtype));
    }
    require<FileError>(reader.checksum() == files_[file].checksum(), "{}: does not match its checksum", reader.path());
  }

  Communicator world_;
  CheckpointLocation location_;
  ReadOptions options_;
  google::protobuf::RepeatedPtrField<stored::Manifest::File> files_;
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
  const auto reader_of = [files](const StoredPiece& piece) { return files->reader_of(piece.file()); };
  const auto open = [files]() -> PieceSource::Read {
    const auto cursor = std::make_shared<CheckpointFiles::Cursor>();
    return [files, cursor](const StoredPiece& piece, int64_t offset, const Tensor& room) {
      files->read_at(*cursor, piece.file(), piece.offset() + offset, room);
    };
  };
  state.tensors = join_pieces(world, files->check(), {reader_of, open}, state.path);
  return state;
}

}  // namespace paddle_dp
