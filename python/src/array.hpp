// Arrays of any Python library, as views; and results, as arrays of the caller's library.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "treefold/tensor.hpp"

namespace treefold::python {

namespace nb = nanobind;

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
  Stream stream() const { return stream_; }

  /// Another argument of the same call. Throws if its work could be on another stream.
  Array operand(nb::handle object, Access access = Access::Read) const;

  /// A dense, uninitialised array of this one's library and device.
  Array empty(const TensorSpec& spec) const;

  /// Scratch memory on this array's device, for work on its stream.
  Array scratch(std::size_t bytes) const;

  /// What to return for an array that came from `empty` or was an `out` argument, once its work is
  /// queued. As in NumPy, a new NumPy result with no axes becomes a scalar.
  nb::object finish() const;

  /// `tensor`, whose work is queued on `stream()`, as a result in this array's library. It must be
  /// on this array's device.
  nb::object wrap(const Tensor& tensor) const;

  /// Call after queueing work that reads this array but makes no result: `finish` and `wrap` do so
  /// themselves. It waits only for a library that does not share its stream, such as JAX.
  void release_to_owner() const;

 private:
  Array() = default;

  /// An array like this one in memory of Treefold's own.
  Array own_memory(const TensorSpec& spec) const;

  nb::object object_;   ///< What the caller gave or will get.
  nb::object source_;   ///< What keeps the memory alive.
  nb::object library_;  ///< A `treefold._libraries.Library`, or null for NumPy.
  std::shared_ptr<void> tensor_;
  TensorView view_;
  Stream stream_;
  bool shares_stream_ = true;  ///< Whether the library orders its own work on `stream_`.
  bool is_out_ = false;
  bool awaits_wrapping_ = false;  ///< `view_` is of `tensor_`, to be returned like `object_`.
};

/// Runs `work` while other Python threads run.
template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

}  // namespace treefold::python
