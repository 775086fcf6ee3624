#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treefold {

/// `TREEFOLD_CACHE_DIR`, or else `treefold` in the user's cache folder. Empty if there is neither.
std::string cache_folder();

/// A key-value store in a folder of the cache, for many threads and processes at once. Each entry
/// is one checksummed file that is renamed into place, so no lock is needed, even on a network
/// file system. Trouble with files is never an error: a damaged entry is a miss, and a failed
/// write warns once.
class FileStore {
 public:
  struct Entry {
    std::string key;
    std::string value;
  };

  /// Past `max_bytes`, the entries that were least recently used go.
  FileStore(std::string name, std::int64_t max_bytes)
      : name_(std::move(name)), max_bytes_(max_bytes), unchecked_bytes_(max_bytes) {}

  /// Empty if there is no cache folder.
  std::string folder() const;

  std::optional<std::string> read(std::string_view key) const;

  /// Returns whether the value was stored.
  bool write(std::string_view key, std::string_view value);

  /// Every undamaged entry, sorted by key.
  std::vector<Entry> entries() const;

  /// Returns how many entries it removed. Files that are not the store's own stay.
  int clear();

 private:
  void trim();

  std::string name_;
  std::int64_t max_bytes_;
  std::atomic<std::int64_t> unchecked_bytes_;  ///< Written since the folder was last measured.
};

}  // namespace treefold
