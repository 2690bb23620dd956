#include "collectives/rendezvous/secret.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include <array>
#include <fstream>

#include "collectives/rendezvous/proof.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::rendezvous {
namespace {

std::string without_blanks(std::string_view text) {
  const std::vector<std::string> whole = split_list(text, "");
  return whole.empty() ? "" : whole.front();
}

std::filesystem::path home_folder(const Environment& environment) {
  if (std::string home = variable(environment, "HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> texts{};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) fail<FileError>("this user has no home folder");
  return found->pw_dir;
}

// The file is complete before it gets its name, and only one host can give it that name: link() is atomic and never
// replaces a file, also over NFS, where locks may not work.
void create_secret_file(const std::filesystem::path& path) {
  if (mkdir(path.parent_path().c_str(), S_IRWXU) != 0 && errno != EEXIST)
    fail_with_errno<FileError>("{} cannot be created", path.string());
  const std::string draft = fmt::format("{}.{}", path.string(), random_token());
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const bool exists = file && write_all(file.get(), random_token() + random_token() + '\n') && fsync(file.get()) == 0 &&
                      (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int cause = errno;
  unlink(draft.c_str());
  require<FileError>(exists, "{} cannot be created: {}", path.string(), std::generic_category().message(cause));
}

void require_private(const std::filesystem::path& path, const std::filesystem::path& home) {
  struct stat file {};
  struct stat folder {};
  if (stat(path.c_str(), &file) != 0 || stat(home.c_str(), &folder) != 0)
    fail_with_errno<FileError>("{} cannot be read", path.string());
  // A file server may show all of this user's files under another id.
  require<FileError>(file.st_uid == geteuid() || file.st_uid == folder.st_uid, "{} belongs to another user",
                     path.string());
  require<FileError>((file.st_mode & (S_IRWXG | S_IRWXO)) == 0,
                     "{} is open to other users (remove it, and the next job makes a new one)", path.string());
}

}  // namespace

std::string given_secret(const Environment& environment) {
  return without_blanks(variable(environment, "PADDLE_DP_JOB_TOKEN"));
}

std::string read_secret_file(const std::filesystem::path& path) {
  constexpr int most_bytes = 4096;
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_with_errno<FileError>("{}: cannot read the secret", path.string());
  std::string bytes(most_bytes + 1, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  require<FileError>(file.eof(), "{}: a secret is a file of at most {} bytes", path.string(), most_bytes);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (bytes.starts_with(byte_order_mark)) bytes.erase(0, byte_order_mark.size());
  std::string secret = without_blanks(bytes);
  require<FileError>(!secret.empty(), "{}: holds no secret", path.string());
  return secret;
}

std::string home_secret(const Environment& environment) try {
  const std::filesystem::path home = home_folder(environment);
  const std::filesystem::path path = home / ".paddle-dp" / "secret";
  if (access(path.c_str(), F_OK) != 0) create_secret_file(path);
  require_private(path, home);
  return read_secret_file(path);
} catch (const FileError& error) {
  fail<Error>("a job on several hosts needs a secret, but {}; {}", error.what(), secret_advice);
}

}  // namespace paddle_dp::rendezvous
