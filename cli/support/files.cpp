#include "support/files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "support/console.hpp"
#include "support/text.hpp"
#include "treefold/io.hpp"

namespace treefold::cli {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_text(const std::string& path, std::size_t max_bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  std::FILE* const file = path == "-" ? stdin : opened.get();
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (file != nullptr && text.size() <= max_bytes) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file);
    text.append(chunk.data(), count);
    if (count < chunk.size()) break;
  }
  if (file == nullptr || std::ferror(file) != 0) refuse("cannot read {}: {}", path, last_error());
  if (text.size() > max_bytes) {
    refuse("{} is longer than the limit of {}", path,
           bytes_text(static_cast<std::int64_t>(max_bytes)));
  }
  return text;
}

bool is_standard_output(const std::filesystem::path& path) {
  struct stat file{};
  struct stat output{};
  return ::stat(path.c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino && path != "/dev/null";
}

void check_outputs(std::span<const std::filesystem::path> outputs,
                   std::span<const std::filesystem::path> inputs, bool json) {
  for (const std::filesystem::path& output : outputs) {
    if (output == "-") refuse("'-' is no file to write; for standard output, name /dev/stdout");
    if (json && is_standard_output(output)) {
      refuse("{}: it is standard output, which --json prints to", output.native());
    }
  }
  io::check_outputs(outputs, inputs);
}

}  // namespace treefold::cli
