#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <string>

#include "treefold/error.hpp"

namespace treefold::python {
namespace {

namespace dl = nb::dlpack;

/// The layout of `DLPackExchangeAPI` in DLPack 1.3, which nanobind does not declare.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* previous_api;
  void* allocate;
  void* managed_tensor_from_object;
  void* managed_tensor_to_object;
  int (*tensor_from_object)(void* object, dl::dltensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** out);
};

/// The start of `DLManagedTensorVersioned`.
struct ManagedTensorHeader {
  static constexpr std::uint64_t is_copied = 2;  ///< A flag.

  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* manager;
  void* deleter;
  std::uint64_t flags;
};

/// DLPack has a code for each kind of element, and one more for each float that is not IEEE's.
dl::dtype_code code_of(DType type) {
  using enum dl::dtype_code;
  if (type == DType::BFloat16) return Bfloat;
  if (type == DType::Float8E4M3FN) return Float8_E4M3FN;
  if (type == DType::Float8E5M2) return Float8_E5M2;
  if (is_float(type)) return Float;
  if (is_integer(type)) return is_signed_integer(type) ? Int : UInt;
  return Bool;
}

dl::dtype to_dlpack(DType type) {
  return {static_cast<std::uint8_t>(code_of(type)), static_cast<std::uint8_t>(8 * size_of(type)),
          1};
}

DType from_dlpack(dl::dtype type) {
  const auto* found = std::ranges::find(all_dtypes, type, to_dlpack);
  if (found != all_dtypes.end()) return *found;
  const bool is_complex = type.code == static_cast<int>(dl::dtype_code::Complex);
  throw Error(ErrorKind::InvalidType,
              "unsupported element type " +
                  (is_complex ? "complex" : "of DLPack code " + std::to_string(type.code)) + " (" +
                  std::to_string(type.bits * type.lanes) + " bits)");
}

Device from_dlpack(dl::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return {DeviceKind::Cuda, device.device_id};
    default:
      throw Error(ErrorKind::Unavailable, "the array is on DLPack device type " +
                                              std::to_string(device.device_type) +
                                              "; move it to the CPU or a CUDA device");
  }
}

Dims read_dims(const std::int64_t* values, std::size_t rank) {
  return Dims(std::span(values, rank));
}

template <typename... Constraints>
Source consume(nb::handle capsule) {
  nb::ndarray<Constraints...> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    throw Error(ErrorKind::InvalidArgument, "the array is read-only, or not valid DLPack");
  }
  const Device device = from_dlpack(dl::device{array.device_type(), array.device_id()});
  const TensorView view = TensorView::strided(array.data(), from_dlpack(array.dtype()),
                                              read_dims(array.shape_ptr(), array.ndim()),
                                              read_dims(array.stride_ptr(), array.ndim()), device);
  using Held = decltype(array);
  return {.owner = nb::capsule(new Held(std::move(array)),
                               [](void* held) noexcept { delete static_cast<Held*>(held); }),
          .view = view};
}

[[noreturn]] void refuse(nb::handle array) {
  const nb::python_error cause;
  const std::string text = nb::str(cause.value()).c_str();
  // PyTorch follows its message with a C++ backtrace.
  throw Error(ErrorKind::InvalidType,
              "cannot read this " + name_of_type(array) + ": " + text.substr(0, text.find('\n')));
}

const ExchangeApi* exchange_api_of(nb::handle array) {
  static const nb::handle name = intern("__dlpack_c_exchange_api__");
  const nb::object table = array.type().attr(name);
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
  if (api == nullptr) nb::raise_python_error();
  if (api->major_version != 1 || api->tensor_from_object == nullptr) {
    throw Error(ErrorKind::Unavailable, name_of_type(array) + " offers no DLPack 1 exchange API");
  }
  return api;
}

TensorView view_of(const dl::dltensor& tensor) {
  return TensorView::strided(static_cast<char*>(tensor.data) + tensor.byte_offset,
                             from_dlpack(tensor.dtype), read_dims(tensor.shape, tensor.ndim),
                             read_dims(tensor.strides, tensor.ndim), from_dlpack(tensor.device));
}

}  // namespace

Source read_by_exchange_api(nb::handle array) {
  const ExchangeApi* api = exchange_api_of(array);
  dl::dltensor tensor;
  if (api->tensor_from_object(array.ptr(), &tensor) != 0) refuse(array);
  Source source{.owner = nb::borrow(array), .view = view_of(tensor)};
  if (source.view.device.kind == DeviceKind::Cuda &&
      api->current_stream(tensor.device.device_type, tensor.device.device_id,
                          &source.stream.handle) != 0) {
    nb::raise_python_error();
  }
  return source;
}

std::vector<TensorView> read_all_by_exchange_api(const nb::tuple& arrays) {
  const ExchangeApi* api = exchange_api_of(arrays[0]);
  std::vector<TensorView> views;
  views.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    dl::dltensor tensor;
    if (api->tensor_from_object(array.ptr(), &tensor) != 0) refuse(array);
    views.push_back(view_of(tensor));
  }
  return views;
}

Source read_capsule(nb::handle capsule, Access access) {
  return access == Access::Write ? consume<>(capsule) : consume<nb::ro>(capsule);
}

bool is_marked_as_copy(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return false;
  const auto* header = static_cast<ManagedTensorHeader*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return (header->flags & ManagedTensorHeader::is_copied) != 0;
}

nb::object export_dlpack(const TensorView& view, nb::handle owner) {
  std::array<std::size_t, max_rank> shape{};
  std::ranges::copy(view.shape, shape.begin());
  Dims strides = view.byte_strides;
  for (std::int64_t& stride : strides) stride /= size_of(view.dtype);
  const int device_type =
      view.device.kind == DeviceKind::Cuda ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::cast(nb::ndarray<nb::array_api>(view.data, view.rank(), shape.data(), owner,
                                             strides.begin(), to_dlpack(view.dtype), device_type,
                                             view.device.index));
}

}  // namespace treefold::python
