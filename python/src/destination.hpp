// Results, as arrays of the caller's library.
#pragma once

#include <span>

#include "conversions.hpp"
#include "treefold/allocator.hpp"

namespace treefold::python {

/// `result(0)` if `count` is 1, or else a tuple of `result(i)`.
template <typename Result>
Any one_or_tuple(std::size_t count, const Result& result) {
  if (count == 1) return result(0);
  auto tuple = nb::steal<Any>(PyTuple_New(static_cast<Py_ssize_t>(count)));
  if (!tuple.is_valid()) nb::raise_python_error();
  for (std::size_t i = 0; i < count; ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, result(i).release().ptr());
  return tuple;
}

/// Throws if `view`, which is of the Python array `array`, has elements but no address.
void check_has_memory(const TensorView& view, nb::handle array);

/// Where the results of a call go: an array library, a device and a stream. It holds no array, so
/// it may be kept for as long as results are due. Its methods need the GIL.
struct Destination {
  nb::object library;  ///< A `treefold._libraries.interface.Results`, or null for NumPy.
  Device device;
  Stream stream;
  nb::object stream_owner;    ///< Keeps `stream` alive, where its library would destroy it.
  bool shares_stream = true;  ///< Whether the library orders its own work on `stream`.

  /// The same library and device, with the stream that is current there. Throws if the library
  /// could not use a result made now, as while it traces.
  Destination now() const;

  /// A dense, uninitialised tensor. Its memory is the library's own, if that lends any.
  Tensor empty(const TensorSpec& spec) const;

  /// The library's array for a tensor whose work is queued on `stream`. One that came from `empty`
  /// is not copied. As in NumPy, a NumPy result with no axes becomes a scalar.
  Any wrap(const Tensor& tensor) const;

  /// The one result of a reduction, or a tuple of its several.
  Any wrap(std::span<const Tensor> results) const;

  /// Makes the work queued so far visible to the library. That takes a wait only if the library
  /// does not share its stream, as JAX does not. `wrap` does it too.
  void hand_back() const;
};

/// Lends one call its results and workspace from a destination. That is what lets PyTorch and CuPy
/// account for the memory, and capture the call in a CUDA graph.
class Lender {
 public:
  explicit Lender(const Destination& destination) : destination_(destination) {}

  /// It may be called inside `without_gil`.
  Allocator allocator();

 private:
  const Destination& destination_;
  /// The call lets go of its workspace without the GIL. Holding it here saves taking the GIL then.
  std::shared_ptr<void> workspace_;
};

}  // namespace treefold::python
