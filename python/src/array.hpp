// Arrays of any Python library, as views.
#pragma once

#include <cstdint>

#include "destination.hpp"

namespace treefold::python {

enum class Access : std::uint8_t { Read, Write };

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
  explicit Array(nb::handle object, Access access = Access::Read);

  const TensorView& view() const { return view_; }

  /// The stream that work on this array must be queued on.
  Stream stream() const { return destination_.stream; }

  /// Where the results of a call on this array go.
  const Destination& destination() const { return destination_; }

  /// Another argument of the same call. Throws if its work could be on another stream.
  Array operand(nb::handle object, Access access = Access::Read) const;

  /// A dense, uninitialised array of this one's library and device.
  Array empty(const TensorSpec& spec) const;

  /// What to return for an array that came from `empty` or was an `out` argument, once its work is
  /// queued.
  Any finish() const;

 private:
  Array() = default;

  nb::object object_;   ///< What the caller gave. Null for an array that came from `empty`.
  nb::object owner_;    ///< Keeps the memory of `object_` alive.
  nb::object library_;  ///< The `treefold._libraries.Library` that read it, or null for NumPy.
  std::shared_ptr<void> new_memory_;  ///< Of an array that came from `empty`.
  TensorView view_;
  Destination destination_;
};

}  // namespace treefold::python
