#include "support/text_file.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

#include "support/console.hpp"
#include "support/text.hpp"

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

void write_text(const std::string& path, const std::string& text) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (exists(target, error) && !is_regular_file(target, error)) {
    refuse("cannot write {}: it is not a regular file", path);
  }
  const std::string draft = fmt::format("{}.{}.part", target.string(), getpid());
  std::ofstream file(draft, std::ios::binary);
  file << text;
  file.close();
  if (file && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const std::string cause = last_error();
  std::filesystem::remove(draft, error);
  refuse("cannot write {}: {}", path, cause);
}

}  // namespace treefold::cli
