#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

namespace treefold {

/// Throws `Io`, or `OutOfMemory`, with "cannot ACTION: " and the text of `errno`.
[[noreturn]] void fail_with_errno(std::string_view action);

/// An open file. Errors leave it to the caller to name the path.
class File {
 public:
  /// A regular file, for reading.
  static File open(const std::filesystem::path& path);

  /// A file without a name in the temporary folder, for reading and writing.
  static File temporary();

  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  int descriptor() const { return descriptor_; }
  std::int64_t size() const;

  /// Fills `to` from `offset` on. Throws if the file ends first.
  void read(std::int64_t offset, std::span<char> to) const;
  void write(std::string_view bytes) const;

 private:
  int descriptor_;
};

}  // namespace treefold
