// Arrays in and out by DLPack.
#pragma once

#include <vector>

#include "array.hpp"

namespace treefold::python {

/// An array as its library describes it.
struct Source {
  nb::object owner;  ///< Keeps the memory alive.
  TensorView view;
  Stream stream;
  nb::object stream_owner;
};

/// Reads an array whose type has `__dlpack_c_exchange_api__`, and its library's current stream.
Source read_by_exchange_api(nb::handle array);

/// Reads many arrays for which the exchange API of the first one's type serves.
std::vector<TensorView> read_all_by_exchange_api(const nb::tuple& arrays);

/// Consumes a capsule. On CUDA it must have been made ready for the legacy default stream.
Source read_capsule(nb::handle capsule, Access access);

/// Whether the producer of a capsule, which is not yet consumed, says that it holds a copy.
bool is_marked_as_copy(nb::handle capsule);

/// An object with `__dlpack__`. It orders no streams, so the consumer must need none ordered.
nb::object export_dlpack(const TensorView& view, nb::handle owner);

}  // namespace treefold::python
