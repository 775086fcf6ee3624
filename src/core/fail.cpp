#include "core/fail.hpp"

#include <stdexcept>

namespace treefold {

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void ensure(bool invariant, std::string_view what) {
  if (!invariant) throw std::logic_error(fmt::format("a bug in Treefold: {}", what));
}

}  // namespace treefold
