#include "models/datasets/data_folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace paddle_dp::models {

bool is_clutter(const std::filesystem::path& file_or_folder) {
  // No pattern may match a likely name of a class or a shard, such as `_background_noise_`, `license` or `day1.part`.
  static constexpr std::array patterns{
      // Hidden files, and what desktops and file servers add.
      ".*", "__MACOSX", "Icon\r", "Thumbs.db", "ehthumbs.db", "desktop.ini", "*:Zone.Identifier", "$RECYCLE.BIN",
      "System Volume Information", "lost+found", "@eaDir", "__pycache__",
      // Backups, editors' locks and unfinished copies.
      "*~", "#*#", "~$*", "*.bak", "*.backup", "*.old", "*.orig", "*.rej", "*.sw[op]", "*.tmp", "*.partial",
      "*.crdownload", "*._COPYING_",
      // Checksums, and the markers of Hadoop and Spark.
      "*.crc", "*.md5", "*.sha1", "*.sha256", "*.sha512", "MD5SUMS", "SHA*SUMS", "_SUCCESS", "_temporary", "_metadata",
      "_common_metadata", "_started_*", "_committed_*",
      // Notes for people.
      "README*", "LICEN[CS]E.txt", "LICEN[CS]E.md"};
  const std::string name = (file_or_folder.has_filename() ? file_or_folder : file_or_folder.parent_path()).filename();
  if (name == "LICENSE" || name == "LICENCE") return true;
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return fnmatch(pattern, name.c_str(), FNM_CASEFOLD) == 0; });
}

}  // namespace paddle_dp::models
