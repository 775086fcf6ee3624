#include "destination.hpp"

#include <nanobind/stl/string_view.h>

#include <array>
#include <utility>

#include "dlpack.hpp"
#include "numpy.hpp"
#include "treefold/error.hpp"

namespace treefold::python {
namespace {

/// From this size, fresh pages cost about as much as the work, so host results reuse Treefold's.
constexpr std::int64_t large_result_bytes = std::int64_t{4} << 20;

/// The deleter of a tensor whose memory is that of a Python array. `wrap` knows one by it.
struct ReleaseArray {
  void operator()(void* array) const {
    with_gil([&] { Py_DECREF(static_cast<PyObject*>(array)); });
  }
};

Tensor tensor_in(nb::object array, const TensorView& view) {
  return {std::shared_ptr<void>(array.release().ptr(), ReleaseArray{}), view};
}

/// The array behind a tensor from `tensor_in`, or null.
nb::object array_behind(const Tensor& tensor) {
  if (std::get_deleter<ReleaseArray>(tensor.owner()) == nullptr) return {};
  return nb::borrow(static_cast<PyObject*>(tensor.owner().get()));
}

nb::handle name_of(DType type) {
  static std::array<nb::handle, all_dtypes.size()> names;
  nb::handle& name = names[static_cast<int>(type)];
  if (!name.is_valid()) name = nb::cast(to_string(type)).release();
  return name;
}

/// How `treefold._libraries` names a device: by its CUDA index, or -1 for the host.
int number_of(Device device) { return device.kind == DeviceKind::Cpu ? -1 : device.index; }

/// The library's `Results.allocator`. The last answer is remembered, since asking takes a tenth of
/// a small call, and most calls are like the one before.
nb::object allocator_for(nb::handle library, Device device, const TensorSpec& spec) {
  struct Answer {
    nb::object library;
    Device device;
    TensorSpec spec;
    nb::object allocator;
  };
  static auto* const last = new Answer;  // Never destroyed, as Python may be gone by then.
  if (last->library.is(library) && last->device == device && last->spec == spec) {
    return last->allocator;
  }
  static const nb::handle name = intern("allocator");
  const nb::tuple shape = to_tuple(spec.shape);
  nb::object allocator =
      in_python([&] { return library.attr(name)(number_of(device), shape, name_of(spec.dtype)); });
  // Letting go of the old answer may run Python code, so that waits until the new one is whole.
  const Answer old = std::exchange(*last, {nb::borrow(library), device, spec, allocator});
  return allocator;
}

/// The array for a tensor in Treefold's memory, which the array keeps alive.
nb::object adopt(nb::handle library, const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (!library.is_valid()) return wrap_as_numpy(tensor, owner);
  static const nb::handle adopts_numpy = intern("adopts_numpy");
  static const nb::handle name = intern("adopt");
  const nb::object exported = nb::cast<bool>(library.attr(adopts_numpy))
                                  ? wrap_as_numpy(tensor, owner)
                                  : export_dlpack(tensor, owner);
  return in_python([&] { return library.attr(name)(exported, name_of(tensor.dtype())); });
}

}  // namespace

void check_has_memory(const TensorView& view, nb::handle array) {
  if (view.data == nullptr && view.size() != 0) {
    throw Error(ErrorKind::InvalidType, "this " + name_of_type(array) + " has no memory");
  }
}

Destination Destination::now() const {
  if (!library.is_valid()) return *this;
  const nb::object current =
      in_python([&] { return library.attr("current_stream")(number_of(device)); });
  return {library, device, {to_address(current[0])}, current[1], shares_stream};
}

Tensor Destination::empty(const TensorSpec& spec) const {
  if (device.kind == DeviceKind::Cpu && spec.bytes() >= large_result_bytes) {
    return Tensor::empty(spec);
  }
  TensorView view = TensorView::contiguous(nullptr, spec.dtype, spec.shape, device);
  if (!library.is_valid()) {
    nb::object array = new_numpy(view);
    return tensor_in(std::move(array), view);
  }
  const nb::object allocator = allocator_for(library, device, spec);
  if (allocator.is_none()) return Tensor::empty(spec, device, stream);

  const auto functions = nb::borrow<nb::tuple>(allocator);
  const nb::handle make = functions[0];
  const nb::handle address_of = functions[1];
  nb::object array = in_python([&] { return make(); });
  view.data = to_address(in_python([&] { return address_of(array); }));
  check_has_memory(view, array);
  return tensor_in(std::move(array), view);
}

Any Destination::wrap(const Tensor& tensor) const {
  nb::object array = array_behind(tensor);
  // A library frees GPU memory in the order of its streams only if that memory is its own.
  const bool needs_own_memory = device.kind != DeviceKind::Cpu && shares_stream;
  if (!array.is_valid() && (needs_own_memory || tensor.device() != device)) {
    const Tensor moved = empty(tensor.view().spec());
    without_gil([&] { copy(tensor, moved, stream); });
    if (!needs_own_memory) return wrap(moved);
    array = array_behind(moved);
  }
  hand_back();
  if (!array.is_valid()) array = adopt(library, tensor);
  return library.is_valid() ? std::move(array) : scalar_if_no_axes(std::move(array));
}

Any Destination::wrap(std::span<const Tensor> results) const {
  return one_or_tuple(results.size(), [&](std::size_t i) { return wrap(results[i]); });
}

void Destination::hand_back() const {
  if (!shares_stream) without_gil([&] { synchronize(device, stream); });
}

Allocator Lender::allocator() {
  return [this](std::span<const TensorSpec> results, std::size_t workspace_bytes) {
    CallMemory memory;
    if (results.empty() && workspace_bytes == 0) return memory;
    with_gil([&] {
      memory.results.reserve(results.size());
      for (const TensorSpec& spec : results) memory.results.push_back(destination_.empty(spec));
      if (workspace_bytes == 0) return;
      const TensorSpec workspace{DType::UInt8, {static_cast<std::int64_t>(workspace_bytes)}};
      const bool on_host = destination_.device.kind == DeviceKind::Cpu;
      memory.workspace = on_host ? Tensor::empty(workspace) : destination_.empty(workspace);
    });
    workspace_ = memory.workspace.owner();
    return memory;
  };
}

}  // namespace treefold::python
