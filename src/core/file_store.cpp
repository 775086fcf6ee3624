#include "core/file_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/draft_file.hpp"
#include "core/environment.hpp"
#include "core/hash.hpp"
#include "core/integers.hpp"
#include "core/warn.hpp"
#include "treefold/error.hpp"

namespace treefold {
namespace {

namespace fs = std::filesystem;

// A file is named by the digest of its key. It holds this line, the digest of all that follows,
// the key, a NUL and the value.
constexpr std::string_view magic = "treefold store 1\n";
constexpr std::int64_t disk_block_bytes = 4096;

std::string encode(std::string_view key, std::string_view value) {
  const std::string body = std::string(key).append(1, '\0').append(value);
  return std::string(magic) + digest(body) + body;
}

std::optional<FileStore::Entry> decode(std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + digest_length) return {};
  const std::string_view body = bytes.substr(magic.size() + digest_length);
  const std::size_t key_size = body.find('\0');
  if (key_size == std::string_view::npos) return {};
  if (bytes.substr(magic.size(), digest_length) != digest(body)) return {};
  return {{std::string(body.substr(0, key_size)), std::string(body.substr(key_size + 1))}};
}

std::optional<FileStore::Entry> load(const fs::path& path, std::int64_t max_bytes) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || std::cmp_greater(size, max_bytes)) return {};
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  auto entry = decode(bytes);
  if (entry && path.filename() != digest(entry->key)) return {};
  return entry;
}

/// It does not flush to the disk. If a crash cuts an entry short, its checksum makes it a miss.
void save(const fs::path& path, std::string_view bytes) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) throw Error(ErrorKind::Io, error.message());
  DraftFile draft(path);
  draft.file().write(bytes);
  draft.publish();
}

struct StoredFile {
  fs::path path;
  fs::file_time_type used;
  std::int64_t bytes = 0;
};

/// The entries of a folder, and the drafts that killed writers left there.
std::vector<StoredFile> list_files(const fs::path& folder) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string stem = it->path().stem();
    if (stem.size() != digest_length) continue;
    if (stem.find_first_not_of("0123456789abcdef") != std::string::npos) continue;
    std::error_code gone;
    const auto size = static_cast<std::int64_t>(it->file_size(gone));
    if (gone) continue;
    files.push_back({it->path(), it->last_write_time(gone), round_up(size + 1, disk_block_bytes)});
  }
  return files;
}

}  // namespace

std::string cache_folder() {
  if (auto folder = environment_variable("TREEFOLD_CACHE_DIR"); !folder.empty()) return folder;
  if (auto base = environment_variable("XDG_CACHE_HOME"); !base.empty()) return base + "/treefold";
  if (auto home = environment_variable("HOME"); !home.empty()) return home + "/.cache/treefold";
  return {};
}

std::string FileStore::folder() const {
  const std::string base = cache_folder();
  return base.empty() ? base : base + "/" + name_;
}

std::optional<std::string> FileStore::read(std::string_view key) const {
  const fs::path base = folder();
  if (base.empty()) return {};
  const fs::path path = base / digest(key);
  auto entry = load(path, max_bytes_);
  if (!entry) return {};
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::move(entry->value);
}

bool FileStore::write(std::string_view key, std::string_view value) {
  const fs::path base = folder();
  if (base.empty()) {
    warn_once("cache", "there is no cache folder, so nothing is kept; set TREEFOLD_CACHE_DIR");
    return false;
  }
  const std::string bytes = encode(key, value);
  try {
    save(base / digest(key), bytes);
  } catch (const Error& error) {
    warn_once("cache", fmt::format("cannot write to {} ({}), so nothing is kept; set "
                                   "TREEFOLD_CACHE_DIR to a folder that you can write to",
                                   base.string(), error.what()));
    return false;
  }
  // Measuring the folder is slow, so it waits until an eighth of the limit has been added.
  unchecked_bytes_ += round_up(std::ssize(bytes), disk_block_bytes);
  if (unchecked_bytes_ > max_bytes_ / 8) trim();
  return true;
}

void FileStore::trim() {
  unchecked_bytes_ = 0;
  std::vector<StoredFile> files = list_files(folder());
  std::ranges::sort(files, std::greater{}, &StoredFile::used);
  std::int64_t room = max_bytes_ - max_bytes_ / 8;
  for (const StoredFile& file : files) {
    room -= file.bytes;
    std::error_code ignored;
    if (room < 0) fs::remove(file.path, ignored);
  }
}

std::vector<FileStore::Entry> FileStore::entries() const {
  std::vector<Entry> found;
  for (const StoredFile& file : list_files(folder())) {
    if (auto entry = load(file.path, max_bytes_)) found.push_back(std::move(*entry));
  }
  std::ranges::sort(found, {}, &Entry::key);
  return found;
}

int FileStore::clear() {
  int removed = 0;
  for (const StoredFile& file : list_files(folder())) {
    std::error_code ignored;
    if (fs::remove(file.path, ignored) && !file.path.has_extension()) ++removed;
  }
  return removed;
}

}  // namespace treefold
