#include "array.hpp"

#include <string>
#include <utility>

#include "dlpack.hpp"
#include "numpy.hpp"
#include "treefold/error.hpp"

namespace treefold::python {
namespace {

/// The last answer is remembered, since most programs keep to one type of array.
nb::object library_of(nb::handle object) {
  static constinit LibraryHelper lookup("library_of");
  static PyObject* last_type = nullptr;
  static PyObject* last_library = nullptr;
  if (object.type().ptr() == last_type) return nb::borrow(last_library);
  nb::object library = lookup(object.type());
  const nb::object old_type = nb::steal(std::exchange(last_type, object.type().inc_ref().ptr()));
  const nb::object old_library = nb::steal(std::exchange(last_library, library.inc_ref().ptr()));
  return library;
}

nb::object source_of(nb::handle library, nb::handle object, Access access, nb::handle op = {}) {
  static const nb::handle source = intern("source");
  static const nb::handle offer = intern("offer");
  static const nb::handle memory = intern("memory");
  return in_python([&] {
    if (access == Access::Offer) return library.attr(offer)(object, op);
    return library.attr(access == Access::Operator ? memory : source)(object,
                                                                      access == Access::Write);
  });
}

/// Reads a `treefold._libraries.interface.Fields`.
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
  source.stream_owner = fields[7];
  return source;
}

/// Reads the capsule of an output. What is written to a copy would be lost, and not every producer
/// admits to making one. But a second copy, made while the first is alive, lies elsewhere.
Source read_output_capsule(nb::handle capsule, nb::handle library, nb::handle object) {
  const bool is_marked = is_marked_as_copy(capsule);
  Source source = read_capsule(capsule, Access::Write);
  const Source again = read_capsule(source_of(library, object, Access::Write), Access::Write);
  if (source.view.size() != 0 && (is_marked || again.view.data != source.view.data)) {
    throw Error(ErrorKind::InvalidArgument,
                "this " + name_of_type(object) +
                    " exports a copy of its elements, so it cannot be an output");
  }
  return source;
}

}  // namespace

Array::Array(nb::handle object, Access access, nb::handle op)
    : object_(nb::borrow(object)), owner_(object_) {
  if (access == Access::ShapeOnly) {
    view_ = TensorView::contiguous(nullptr, to_dtype(object[1]), to_dims(object[0]));
    return;
  }
  if (!is_numpy_array(object)) {
    library_ = library_of(object);
    owner_ = source_of(library_, object, access, op);
    if (taker()) return;
  }
  if (is_numpy_array(owner_)) {
    library_.reset();
    view_ = read_numpy(owner_, access);
    return;
  }

  const bool is_capsule = PyCapsule_CheckExact(owner_.ptr());
  Source source = [&] {
    if (PyTuple_Check(owner_.ptr())) return read_fields(owner_);
    if (!is_capsule) return read_by_exchange_api(owner_);
    return access == Access::Write ? read_output_capsule(owner_, library_, object)
                                   : read_capsule(owner_, access);
  }();
  check_has_memory(source.view, object);
  owner_ = std::move(source.owner);
  view_ = source.view;
  destination_ = {library_, view_.device, source.stream, std::move(source.stream_owner)};
  if (!is_capsule) return;

  // A capsule says nothing of its library's stream, nor of what kind of array it came from.
  destination_.shares_stream = view_.device.kind == DeviceKind::Cpu;
  static const nb::handle results_like = intern("results_like");
  destination_.library = in_python([&] { return library_.attr(results_like)(object); });
  if (destination_.library.is_none()) destination_.library.reset();
}

Array Array::operand(nb::handle object, Access access, nb::handle op) const {
  Array other(object, access, op);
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

Array Array::empty(const TensorSpec& spec) const {
  const Tensor tensor = destination_.empty(spec);
  Array result;
  result.new_memory_ = tensor.owner();
  result.view_ = tensor.view();
  result.destination_ = destination_;
  return result;
}

Any Array::finish() const {
  if (!object_.is_valid()) return destination_.wrap(Tensor(new_memory_, view_));
  destination_.hand_back();
  if (library_.is_valid()) in_python([&] { return library_.attr("note_write")(object_); });
  return object_;
}

}  // namespace treefold::python
