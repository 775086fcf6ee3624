// The entry point of libFuzzer, for the reader that TREEFOLD_READER names.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "readers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using treefold::fuzz::Reader;
  static const Reader& reader =
      *std::ranges::find(treefold::fuzz::readers(), TREEFOLD_READER, &Reader::name);
  treefold::fuzz::accepts(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}
