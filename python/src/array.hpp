// Arrays of any Python library, as views.
#pragma once

#include <cstdint>

#include "destination.hpp"

namespace treefold::python {

enum class Access : std::uint8_t {
  Read,
  Write,
  Offer,      ///< Read, unless the array's library wants to make the whole call itself.
  Operator,   ///< Read, on behalf of that library: its autograd and tracers have seen the call.
  ShapeOnly,  ///< The object is a pair of a shape and a dtype.
};

/// A view of a Python array's memory, which it keeps alive. All but `view` and `stream` need the
/// GIL, destruction included. A binding goes:
///
///     const Array x(object);
///     const Array out = x.empty(spec);
///     without_gil([&] { work(x.view(), out.view(), x.stream()); });
///     return out.finish();
class Array {
 public:
  /// Takes an array of NumPy, PyTorch, JAX or CuPy, any other DLPack or buffer object, a list or a
  /// scalar. Throws where a view would lose its meaning, as for a tensor that needs a gradient.
  /// With `Access::Offer`, `op` is the name of the function that was called.
  explicit Array(nb::handle object, Access access = Access::Read, nb::handle op = {});

  /// The library that took up an offer, or null. If there is one, the array has no view.
  nb::handle taker() const { return owner_.ptr() == Py_NotImplemented ? library_.ptr() : nullptr; }

  const TensorView& view() const { return view_; }

  /// The stream that work on this array must be queued on.
  Stream stream() const { return destination_.stream; }

  /// Where the results of a call on this array go.
  const Destination& destination() const { return destination_; }

  /// Another argument of the same call. Throws if its work could be on another stream.
  Array operand(nb::handle object, Access access = Access::Read, nb::handle op = {}) const;

  /// A dense, uninitialised array of this one's library and device.
  Array empty(const TensorSpec& spec) const;

  /// What to return for an array that came from `empty` or was an `out` argument, once its work is
  /// queued.
  Any finish() const;

 private:
  Array() = default;

  nb::object object_;   ///< What the caller gave. Null for an array that came from `empty`.
  nb::object owner_;    ///< Keeps the memory of `object_` alive.
  nb::object library_;  ///< The Python `Library` that read it, or null for NumPy.
  std::shared_ptr<void> new_memory_;  ///< Of an array that came from `empty`.
  TensorView view_;
  Destination destination_;
};

}  // namespace treefold::python
