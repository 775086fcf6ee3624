#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/environment.hpp"

namespace treefold::test {

/// Points `TREEFOLD_CACHE_DIR` at a new, empty folder while it lives.
class ScratchCache {
 public:
  ScratchCache() {
    std::string name = std::filesystem::temp_directory_path() / "treefold-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
    point_at(path_);
  }
  ~ScratchCache() {
    point_at(previous_);
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchCache(const ScratchCache&) = delete;
  ScratchCache& operator=(const ScratchCache&) = delete;

  static void point_at(const std::string& folder) {
    setenv("TREEFOLD_CACHE_DIR", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  }

  const std::filesystem::path& path() const { return path_; }

  /// The files of one store.
  std::vector<std::filesystem::path> files(const std::string& store) const {
    std::error_code missing;
    return {std::filesystem::directory_iterator(path_ / store, missing), {}};
  }

 private:
  std::string previous_ = environment_variable("TREEFOLD_CACHE_DIR");
  std::filesystem::path path_;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace treefold::test
