#include "core/draft_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <random>

namespace treefold {
namespace {

namespace fs = std::filesystem;

/// Process ids repeat between the hosts that share a folder; random names do not.
fs::path random_name_beside(const fs::path& target) {
  std::random_device random;
  const std::string start = target.filename().string().substr(0, 100);
  return target.parent_path() / fmt::format("{}.{:08x}{:08x}", start, random(), random());
}

bool swap_names(const fs::path& a, const fs::path& b) {
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace

DraftFile::DraftFile(fs::path target)
    : target_(std::move(target)), spare_name_(random_name_beside(target_)) {
  file_ = File(::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file_.descriptor() >= 0 && ::access(descriptor_path().c_str(), F_OK) == 0) return;

  file_ = File(::open(spare_name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  if (file_.descriptor() < 0) fail_with_errno("create it");
  has_spare_name_ = true;
}

DraftFile::~DraftFile() {
  if (has_spare_name_) ::unlink(spare_name_.c_str());
}

std::string DraftFile::descriptor_path() const {
  return fmt::format("/proc/self/fd/{}", file_.descriptor());
}

void DraftFile::publish() {
  // `linkat` cannot replace a file, so a nameless draft is first linked under the spare name.
  if (!has_spare_name_ && ::linkat(AT_FDCWD, descriptor_path().c_str(), AT_FDCWD,
                                   spare_name_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno("create it");
  }
  has_spare_name_ = true;
  const bool replaces = ::access(target_.c_str(), F_OK) == 0;
  // A swap keeps the old file under the spare name, from where `retract` can bring it back.
  if (replaces && swap_names(spare_name_, target_)) return;
  if (std::rename(spare_name_.c_str(), target_.c_str()) != 0) fail_with_errno("create it");
  has_spare_name_ = false;
  created_target_ = !replaces;
}

void DraftFile::retract() noexcept {
  if (has_spare_name_) swap_names(spare_name_, target_);
  if (created_target_) ::unlink(target_.c_str());
}

}  // namespace treefold
