#include "support/program_arguments.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "support/console.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {
namespace {

/// Stops once the text is too long to be a program, since a pipe or device may never end.
std::string read_text(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      path == "-" ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  std::FILE* const file = path == "-" ? stdin : opened.get();
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (file != nullptr && text.size() <= Program::max_text_bytes) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file);
    text.append(chunk.data(), count);
    if (count < chunk.size()) break;
  }
  if (file == nullptr || std::ferror(file) != 0) {
    throw Error(ErrorKind::Io, std::generic_category().message(errno));
  }
  return text;
}

}  // namespace

void ProgramArguments::declare(Arguments& arguments) {
  arguments.positional("PROGRAM", "A .fold file, or - for standard input", file_);
  arguments.option("--split", "N", "First split the program's matmuls over N chips", split_);
  arguments.option("--order", "chain|tree", "How --split adds the partials (chain)", order_);
  arguments.flag("--no-fuse", "Give each statement a kernel of its own", fuse_, false);
}

Program ProgramArguments::load() const {
  if (order_ && !split_) refuse("--order needs --split");
  const FoldOrder order = parse_fold_order(order_.value_or("chain"));
  try {
    const Program program = Program::parse(read_text(file_));
    return split_ ? split_program(program, *split_, order) : program;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", file_, error.what()));
  }
}

}  // namespace treefold::cli
