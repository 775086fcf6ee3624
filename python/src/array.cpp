#include "array.hpp"

#include <nanobind/stl/string_view.h>

#include <string>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "numpy.hpp"
#include "treefold/error.hpp"

namespace treefold::python {
namespace {

/// From this size, fresh pages cost about as much as the work, so host results reuse Treefold's.
constexpr std::int64_t large_result_bytes = std::int64_t{4} << 20;

/// A name that is looked up on every call. It lives as long as the process.
nb::handle intern(const char* name) { return PyUnicode_InternFromString(name); }

nb::object library_of(nb::handle object) {
  static constinit LibraryHelper lookup("library_of");
  return lookup(object.type());
}

void* to_address(nb::handle number) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only integers for addresses.
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(number));
}

/// Reads a `treefold._libraries.Fields`.
Source read_fields(nb::handle fields) {
  Source source{.owner = nb::borrow(fields)};
  source.view.data = to_address(fields[1]);
  source.view.dtype = to_dtype(fields[2]);
  source.view.shape = to_dims(fields[3]);
  source.view.byte_strides = to_dims(fields[4]);
  if (const int index = nb::cast<int>(fields[5]); index >= 0) {
    source.view.device = {DeviceKind::Cuda, index};
  }
  source.stream = {to_address(fields[6])};
  return source;
}

/// Reads what `Library.source` gives, a NumPy array apart.
Source read_source(nb::handle object, Access access) {
  if (PyTuple_Check(object.ptr())) return read_fields(object);
  if (PyCapsule_CheckExact(object.ptr())) return read_capsule(object, access);
  return read_by_exchange_api(object);
}

/// PyTorch has tensors that are a shape alone.
void check_has_memory(const TensorView& view, nb::handle object) {
  if (view.data == nullptr && view.size() != 0) {
    throw Error(ErrorKind::InvalidType, "this " + name_of_type(object) + " has no memory");
  }
}

}  // namespace

Array::Array(nb::handle object, Access access)
    : object_(nb::borrow(object)), source_(object_), is_out_(access == Access::Write) {
  if (!is_numpy_array(object)) {
    static const nb::handle source_name = intern("source");
    library_ = library_of(object);
    source_ = library_.attr(source_name)(object, is_out_);
  }
  if (is_numpy_array(source_)) {
    library_.reset();
    view_ = read_numpy(source_, access);
    return;
  }
  Source source = read_source(source_, access);
  check_has_memory(source.view, object);
  source_ = std::move(source.owner);
  view_ = source.view;
  stream_ = source.stream;
  shares_stream_ = source.shares_stream;
}

Array Array::operand(nb::handle object, Access access) const {
  Array other(object, access);
  if (other.view_.device.kind == DeviceKind::Cpu) return other;
  if (other.view_.device != view_.device) {
    throw Error(ErrorKind::InvalidArgument, "the input is on " + to_string(view_.device) +
                                                ", but another argument is on " +
                                                to_string(other.view_.device));
  }
  if (!other.library_.type().is(library_.type())) {
    throw Error(ErrorKind::InvalidType, "the GPU arrays of one call must be of one library, not " +
                                            name_of_type(object_) + " and " + name_of_type(object) +
                                            "; convert one with from_dlpack");
  }
  return other;
}

Array Array::own_memory(const TensorSpec& spec) const {
  const Tensor tensor = Tensor::empty(spec, view_.device, stream_);
  Array result = *this;
  result.awaits_wrapping_ = true;
  result.tensor_ = tensor.owner();
  result.view_ = tensor.view();
  return result;
}

Array Array::empty(const TensorSpec& spec) const {
  if (view_.device.kind == DeviceKind::Cpu && spec.bytes() >= large_result_bytes) {
    return own_memory(spec);
  }
  Array result;
  result.view_ = TensorView::contiguous(nullptr, spec.dtype, spec.shape, view_.device);
  result.stream_ = stream_;
  result.library_ = library_;
  if (!library_.is_valid()) {
    result.object_ = new_numpy(result.view_);
    return result;
  }
  static const nb::handle allocator_name = intern("allocator");
  const int device = view_.device.kind == DeviceKind::Cpu ? -1 : view_.device.index;
  const nb::object allocator =
      library_.attr(allocator_name)(device, to_tuple(spec.shape), to_string(spec.dtype));
  if (allocator.is_none()) return own_memory(spec);
  const auto functions = nb::borrow<nb::tuple>(allocator);
  result.object_ = functions[0]();
  result.view_.data = to_address(functions[1](result.object_));
  check_has_memory(result.view_, result.object_);
  return result;
}

Array Array::scratch(std::size_t bytes) const {
  if (bytes == 0) return {};
  const TensorSpec spec{DType::UInt8, {static_cast<std::int64_t>(bytes)}};
  return view_.device.kind == DeviceKind::Cpu ? own_memory(spec) : empty(spec);
}

void Array::release_to_owner() const {
  if (!shares_stream_) without_gil([&] { synchronize(view_.device, stream_); });
}

nb::object Array::finish() const {
  if (awaits_wrapping_) return wrap(Tensor(tensor_, view_));
  release_to_owner();
  if (!library_.is_valid()) return is_out_ ? object_ : scalar_if_no_axes(object_);
  if (is_out_) library_.attr("note_write")(object_);
  return object_;
}

nb::object Array::wrap(const Tensor& tensor) const {
  release_to_owner();
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (!library_.is_valid()) return scalar_if_no_axes(wrap_as_numpy(tensor, owner));
  return library_.attr("adopt")(object_, export_dlpack(tensor, owner), to_string(tensor.dtype()));
}

}  // namespace treefold::python
