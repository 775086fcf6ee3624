// Writes a set of files so that a failure leaves every one as it was.
//
// A regular file is replaced by a draft that was written beside it. A pipe, a device or an open
// descriptor (a "stream" below) must be written in place, which cannot be undone. So the order is:
// check every path, write every draft, write the streams, and only then rename the drafts.
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <deque>
#include <map>

#include "core/draft_file.hpp"
#include "core/fail.hpp"
#include "io/stored_tensor.hpp"

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

constexpr int max_links = 40;  ///< As many as Linux follows.

/// What a path leads to.
struct Destination {
  fs::path target;  ///< After every symbolic link. It need not exist.
  std::optional<struct stat> existing;
  bool is_stream = false;
  std::optional<int> descriptor;  ///< Set if the path names one of ours, as /dev/stdout does.
};

/// Runs `action`, and puts the path before the cause if it throws.
auto about(const fs::path& path, const auto& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw problem_in(path, std::nullopt, error).error;
  }
}

/// Linux shows each open descriptor as a link in /proc/PID/fd. Following that link and replacing
/// the file would lose what it holds: the log, in `-o /dev/stdout >> log`.
bool is_descriptor(const fs::path& path) {
  return ::fnmatch("/proc/*/fd", path.parent_path().c_str(), 0) == 0;
}

/// Unlike `fs::canonical`, this follows a link to a file that does not exist yet.
fs::path follow_links(fs::path path) {
  for (int links = 0; links <= max_links; ++links) {
    std::error_code error;
    const fs::path folder = fs::canonical(path.has_parent_path() ? path.parent_path() : ".", error);
    if (error) fail(ErrorKind::Io, "cannot create it: {}", error.message());
    path = folder / path.filename();
    if (is_descriptor(path)) return path;
    const fs::path next = fs::read_symlink(path, error);
    if (error) return path;
    path = folder / next;
  }
  fail(ErrorKind::Io, "cannot create it: its symbolic links form a loop");
}

Destination find_destination(const fs::path& path) {
  Destination to{follow_links(path)};
  if (struct stat status{}; ::stat(to.target.c_str(), &status) == 0) {
    to.existing = status;
    to.is_stream = !S_ISREG(status.st_mode) || is_descriptor(to.target);
    if (S_ISDIR(status.st_mode)) fail(ErrorKind::Io, "cannot write it: it is a folder");
  } else if (errno != ENOENT || is_descriptor(to.target)) {
    fail_with_errno("create it");
  }

  std::error_code ignored;
  if (to.target.parent_path() == fs::canonical("/proc/self/fd", ignored)) {
    to.descriptor = std::stoi(to.target.filename());
    if ((::fcntl(*to.descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) {
      fail(ErrorKind::Io, "cannot write it: it is open only for reading");
    }
  } else if (to.existing && ::access(to.target.c_str(), W_OK) != 0) {
    fail_with_errno("replace it");
  } else if (!to.is_stream && ::access(to.target.parent_path().c_str(), W_OK) != 0) {
    fail_with_errno("create it");
  }
  return to;
}

/// Equal for all the names of one file, hard links included.
std::string identity_of(const struct stat& status) {
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

std::vector<Destination> find_destinations(std::span<const fs::path> paths) {
  std::vector<Destination> destinations;
  std::map<std::string, std::size_t> first_use;
  for (const fs::path& path : paths) {
    const Destination to = about(path, [&] { return find_destination(path); });
    const auto [use, is_new] = first_use.emplace(
        to.existing ? identity_of(*to.existing) : to.target.native(), destinations.size());
    // A stream takes one array after another, as numpy.load can read them.
    if (!is_new && !(to.is_stream && destinations[use->second].is_stream)) {
      fail(ErrorKind::InvalidArgument,
           "{}: two results cannot be written to one file, which {} is too", path.native(),
           paths[use->second].native());
    }
    destinations.push_back(to);
  }
  return destinations;
}

File open_stream(const Destination& to) {
  // A duplicate shares the descriptor's position, where opening its path anew would start at 0.
  const bool is_file = S_ISREG(to.existing->st_mode);
  File file(to.descriptor
                ? ::fcntl(*to.descriptor, F_DUPFD_CLOEXEC, 0)
                : ::open(to.target.c_str(), O_WRONLY | O_CLOEXEC | (is_file ? O_APPEND : 0)));
  if (file.descriptor() < 0) fail_with_errno("open it");
  return file;
}

/// `write(i, file)` writes the content of `paths[i]`.
void save(std::span<const fs::path> paths, const auto& write) {
  const std::vector<Destination> destinations = find_destinations(paths);
  std::deque<DraftFile> drafts;
  std::vector<fs::path> draft_paths;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const Destination& to = destinations[i];
    if (to.is_stream) continue;
    about(draft_paths.emplace_back(paths[i]), [&] {
      const File& file = drafts.emplace_back(to.target).file();
      if (to.existing) ::fchmod(file.descriptor(), to.existing->st_mode & 0777);
      write(i, file);
      if (::fdatasync(file.descriptor()) != 0) fail_with_errno("write");
    });
  }
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (destinations[i].is_stream) about(paths[i], [&] { write(i, open_stream(destinations[i])); });
  }
  std::size_t published = 0;
  try {
    for (; published < drafts.size(); ++published) {
      about(draft_paths[published], [&] { drafts[published].publish(); });
    }
  } catch (...) {
    while (published > 0) drafts[--published].retract();
    throw;
  }
}

void write_npy(const File& file, const TensorView& tensor) {
  const bool ready = tensor.device == Device{} && tensor.is_contiguous() && !tensor.byte_swapped;
  const Tensor dense = ready ? Tensor(nullptr, tensor) : copy_to(tensor, Device{});
  file.write(npy_header(tensor.spec()));
  file.write({dense.data<const char>(), static_cast<std::size_t>(tensor.spec().bytes())});
}

}  // namespace

void save_npy(std::span<const NpyFile> files) {
  std::vector<fs::path> paths;
  for (const NpyFile& file : files) paths.push_back(file.path);
  save(paths, [&](std::size_t i, const File& file) { write_npy(file, files[i].tensor); });
}

void save_bytes(const fs::path& path, std::string_view bytes) {
  save({&path, 1}, [&](std::size_t /*i*/, const File& file) { file.write(bytes); });
}

void check_outputs(std::span<const fs::path> outputs, std::span<const fs::path> inputs) {
  const std::vector<Destination> destinations = find_destinations(outputs);
  for (const fs::path& input : inputs) {
    struct stat status{};
    if (::stat(input.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto& existing = destinations[i].existing;
      if (existing && identity_of(*existing) == identity_of(status)) {
        fail(ErrorKind::InvalidArgument,
             "{}: it is the input {}, which would be lost; write to another file",
             outputs[i].native(), input.native());
      }
    }
  }
}

}  // namespace treefold::io
