// NumPy's names for element types, as the `descr` of an .npy header gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/formats.hpp"

namespace treefold::io {

/// The three fields of an .npy header.
struct NpyDict {
  std::string_view descr;
  bool fortran_order = false;
  Dims shape;
};

/// The array that `dict` describes. If its type does not tell the size of an element, as with
/// pickled objects, it is taken to fill all the `room` bytes that follow the header.
Entry npy_entry(const NpyDict& dict, std::int64_t room, std::optional<DType> void_dtype);

/// "<f4". NumPy lacks bfloat16 and float8, so they get what the ml_dtypes package writes.
std::string npy_descr(DType type);

}  // namespace treefold::io
