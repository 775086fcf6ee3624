#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/file.hpp"

namespace treefold {

/// A file that is written beside its target and then renamed over it, so that a reader sees the old
/// file or the whole new one. Where the file system allows, the draft has no name until `publish`,
/// and not even a killed process leaves it behind. Otherwise it is called TARGET.RANDOM.
///
/// Errors leave it to the caller to name the path.
class DraftFile {
 public:
  /// A symbolic link at `target` is replaced, not followed.
  explicit DraftFile(std::filesystem::path target);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  const File& file() const { return file_; }

  /// Gives the draft the target's name.
  void publish();

  /// Undoes `publish`, for a draft that had to appear together with one that failed. A replaced
  /// file comes back only on file systems that can swap two names, as local ones can.
  void retract() noexcept;

 private:
  std::string descriptor_path() const;

  std::filesystem::path target_;
  std::filesystem::path spare_name_;  ///< Holds the draft, and after `publish` the replaced file.
  File file_{-1};
  bool has_spare_name_ = false;
  bool created_target_ = false;
};

}  // namespace treefold
