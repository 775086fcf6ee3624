#include "core/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "core/environment.hpp"
#include "core/fail.hpp"

namespace treefold {
namespace {

struct stat status_of(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) fail_with_errno("read its size");
  return status;
}

}  // namespace

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(code == ENOMEM ? ErrorKind::OutOfMemory : ErrorKind::Io, "cannot {}: {}", action,
       std::generic_category().message(code));
}

File File::open(const std::filesystem::path& path) {
  // Opening a pipe would otherwise wait for its writer.
  File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.descriptor_ < 0) fail_with_errno("open it");
  if (!S_ISREG(status_of(file.descriptor_).st_mode)) {
    fail(ErrorKind::Io, "it is not a regular file, so it cannot be mapped");
  }
  return file;
}

File File::temporary() {
  // The default is not /tmp, which is often held in memory: a temporary file is meant
  // to save memory.
  const std::string chosen = environment_variable("TMPDIR");
  const std::string folder = chosen.empty() ? "/var/tmp" : chosen;
  std::string name = folder + "/treefold-XXXXXX";
  File file(::mkostemp(name.data(), O_CLOEXEC));
  if (file.descriptor_ < 0) fail_with_errno("create a file in " + folder + " (set TMPDIR)");
  ::unlink(name.c_str());
  return file;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::int64_t File::size() const { return status_of(descriptor_).st_size; }

void File::read(std::int64_t offset, std::span<char> to) const {
  while (!to.empty()) {
    const ssize_t count = ::pread(descriptor_, to.data(), to.size(), offset);
    if (count == 0) fail(ErrorKind::Io, "the file shrank while it was read");
    if (count < 0 && errno != EINTR) fail_with_errno("read it");
    if (count < 0) continue;
    to = to.subspan(count);
    offset += count;
  }
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("write");
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace treefold
