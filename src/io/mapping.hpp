// Files as memory. A mapping costs address space only; what becomes resident is the pages that were
// read, until they are released.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/file.hpp"
#include "treefold/view.hpp"

namespace treefold::io {

struct Bytes {
  std::shared_ptr<void> owner;
  std::string_view view;
};

/// The whole file, read-only. The file need not stay open.
Bytes map_file(const File& file);

/// Drops the pages of these bytes from the resident set, if `map_file` mapped them; other memory is
/// left alone. They stay readable.
void release(std::string_view bytes);
void release(const TensorView& view);

}  // namespace treefold::io
