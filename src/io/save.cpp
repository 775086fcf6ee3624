// Writes .npy files so that each is either complete or absent.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <deque>

#include "core/fail.hpp"
#include "io/stored_tensor.hpp"

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

/// A file that takes its name only on `publish`. Where the file system allows, it has no name at
/// all until then, so that not even a killed process leaves anything behind.
class PendingFile {
 public:
  explicit PendingFile(const fs::path& path) {
    struct stat old{};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {  // Renaming would replace the pipe or device.
      file_ = File(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
      if (file_.descriptor() < 0) fail_with_errno("open it");
      return;
    }
    if (exists && ::access(path.c_str(), W_OK) != 0) fail_with_errno("replace it");
    std::error_code error;
    target_ = fs::weakly_canonical(fs::absolute(path, error), error);  // Writes through a link.
    if (error || path.empty()) fail(ErrorKind::Io, "cannot create it: the path is not usable");

    file_ = File(::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (file_.descriptor() < 0 || ::access(descriptor_path().c_str(), F_OK) != 0) {
      take_draft_name([&](const char* name) {
        file_ = File(::open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
        return file_.descriptor() >= 0;
      });
    }
    if (exists) ::fchmod(file_.descriptor(), old.st_mode & 0777);
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (!draft_.empty()) ::unlink(draft_.c_str());
  }

  const fs::path& target() const { return target_; }

  void write(std::string_view header, std::string_view data) const {
    file_.write(header);
    file_.write(data);
    if (!target_.empty() && ::fdatasync(file_.descriptor()) != 0) fail_with_errno("write");
  }

  void publish() {
    if (target_.empty()) return;
    if (draft_.empty()) {
      take_draft_name([&](const char* name) {
        return ::linkat(AT_FDCWD, descriptor_path().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) ==
               0;
      });
    }
    if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno("create it");
    draft_.clear();
  }

 private:
  std::string descriptor_path() const {
    return fmt::format("/proc/self/fd/{}", file_.descriptor());
  }

  void take_draft_name(const auto& create) {
    for (int attempt = 0;; ++attempt) {
      const fs::path name =
          target_.parent_path() / fmt::format(".treefold-{}-{}.tmp", ::getpid(), attempt);
      if (create(name.c_str())) {
        draft_ = name;
        return;
      }
      if (errno != EEXIST) fail_with_errno("create it");
    }
  }

  File file_{-1};
  fs::path target_;  ///< Empty if the file is written in place.
  fs::path draft_;
};

void write_npy(const PendingFile& file, const TensorView& tensor) {
  const bool ready = tensor.device == Device{} && tensor.is_contiguous() && !tensor.byte_swapped;
  const Tensor dense = ready ? Tensor(nullptr, tensor) : copy_to(tensor, Device{});
  file.write(npy_header(tensor.spec()),
             {dense.data<const char>(), static_cast<std::size_t>(tensor.spec().bytes())});
}

}  // namespace

void save_npy(std::span<const NpyFile> files) {
  std::deque<PendingFile> pending;
  std::size_t current = 0;
  try {
    for (; current < files.size(); ++current) {
      const fs::path& target = pending.emplace_back(files[current].path).target();
      for (std::size_t earlier = 0; earlier < current; ++earlier) {
        if (!target.empty() && pending[earlier].target() == target) {
          fail(ErrorKind::InvalidArgument, "two tensors cannot be written to one file");
        }
      }
      write_npy(pending.back(), files[current].tensor);
    }
    for (current = 0; current < files.size(); ++current) pending[current].publish();
  } catch (const Error& error) {
    throw problem_in(files[current].path, std::nullopt, error).error;
  }
}

}  // namespace treefold::io
