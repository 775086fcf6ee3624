#include "support/console.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/text.hpp"

namespace treefold::cli {
namespace {

void check_output() {
  if (std::ferror(stdout) != 0) {
    throw Error(ErrorKind::Io,
                "cannot write the output: " + std::generic_category().message(errno));
  }
}

}  // namespace

void print_text(std::string_view text) {
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
  check_output();
}

void print_line(std::string_view text) {
  print_text(text);
  print_text("\n");
}

void report(std::string_view message) {
  std::fflush(stdout);
  std::fprintf(stderr, "treefold: %s\n", printable(message).c_str());
}

void flush_output() {
  std::fflush(stdout);
  check_output();
}

}  // namespace treefold::cli
