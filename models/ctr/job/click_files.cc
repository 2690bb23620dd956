#include <algorithm>
#include <set>

#include <paddle_dp/programs/ctr/click_files.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/ctr/job/pipes.h"
#include "models/datasets/data_folder.h"
#include "models/datasets/input_file.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

void require_file_or_pipe(const std::filesystem::path& path) {
  require<FileError>(exists(path) || is_pipe(path), "{}: does not exist", path.string());
  require<FileError>(!is_directory(path),
                     "{}: is a folder, where a file is expected; name the folders that hold the files", path.string());
}

// A file that was unpacked beside its compressed original would count twice.
void refuse_unpacked_copies(const ClickFiles::Paths& sorted) {
  for (const std::filesystem::path& file : sorted) {
    const std::filesystem::path suffix = file.extension(), plain = file.parent_path() / file.stem();
    const bool is_compressed = suffix == ".gz" || suffix == ".zst" || suffix == ".bz2" || suffix == ".xz";
    require<FileError>(!is_compressed || !std::ranges::binary_search(sorted, plain),
                       "{}: seems to be a copy of {}; remove one of them, or name the files to read", file.native(),
                       plain.native());
  }
}

ClickFiles::Paths data_files_in(const std::filesystem::path& folder, const std::string& feed,
                                ClickFiles::Paths& skipped) {
  ClickFiles::Paths files;
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator(folder)) {
    std::error_code missing;
    if (!feed.empty() && equivalent(entry, feed, missing)) continue;
    (is_clutter(entry) || entry.filename().native().starts_with('_') ? skipped : files).push_back(entry);
  }
  require<FileError>(!files.empty(), "{}: holds no data files", folder.native());
  std::ranges::sort(files);
  refuse_unpacked_copies(files);
  return files;
}

}  // namespace

ClickFiles ClickFiles::find(const std::vector<std::string>& data, const std::vector<std::string>& test,
                            const std::vector<std::string>& predict, const std::string& feed) {
  ClickFiles found;
  const auto expand = [&](const std::vector<std::string>& paths, Paths& files) {
    for (const std::filesystem::path path : paths)
      std::ranges::copy(is_directory(path) ? data_files_in(path, feed, found.skipped) : Paths{path},
                        back_inserter(files));
    std::ranges::for_each(files, require_file_or_pipe);
  };
  expand(data, found.data);
  expand(test, found.test);
  expand(predict, found.predict);
  std::set<std::filesystem::path> pipes;
  for (const Paths* paths : {&found.data, &found.test, &found.predict}) {
    for (const std::filesystem::path& path : *paths)
      require<FileError>(!is_pipe(path) || pipes.insert(path).second, "{}: is named twice, but is a pipe",
                         path.native());
  }
  if (!feed.empty()) require_file_or_pipe(found.feed.emplace_back(feed));
  require<FileError>(!is_pipe(feed), "{}: is a pipe, but every rank reads --feed", feed);
  std::ranges::sort(found.skipped);
  return found;
}

std::vector<TextSource> texts_of(const ClickFiles::Paths& files, const std::string& encoding) {
  std::vector<TextSource> texts;
  for (const std::filesystem::path& path : files) {
    const FileStamp stamp(path);
    texts.push_back({path, stamp.size().value_or(0), [stamp, encoding] {
                       return decoded(InputFile(stamp).source(), encoding, StrayBytes::refused, stamp.path());
                     }});
  }
  return texts;
}

}  // namespace paddle_dp::models
