// Each reader of untrusted bytes, with what must hold of whatever it accepts. A reader may throw
// `treefold::Error`; anything else is a bug.
#pragma once

#include <span>
#include <string_view>

namespace treefold::fuzz {

struct Reader {
  std::string_view name;  ///< Also the folder of its seeds, in corpus/.
  void (*read)(std::string_view bytes);
};

std::span<const Reader> readers();

/// Whether the reader accepts the bytes.
bool accepts(const Reader& reader, std::string_view bytes);

}  // namespace treefold::fuzz
