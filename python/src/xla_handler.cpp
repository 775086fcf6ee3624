// The function that XLA calls for each Treefold call of a compiled JAX program, with its own
// buffers and stream. It runs on XLA's threads, and never touches Python.
//
// treefold/_jax_operators.py describes a call by these attributes:
//
//   op         the op's name
//   operands   a name for each argument buffer, between commas: "x", a tensor option, "offsets",
//              "incoming0", "incoming1", "result0" or "result1"
//   wrt        only in a backward pass: the names of the tensors whose gradients are the results
//   segments   only in a call of `segment_reduce`: their number
//   others     the options that are no tensors, by their names in the table
#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "treefold/gradient.hpp"
#include "treefold/reduce.hpp"
#include "treefold/tuning.hpp"
#include "xla_abi.hpp"

namespace treefold::python {
namespace {

namespace nb = nanobind;

DType from_xla(xla::DataType type) {
  using enum xla::DataType;
  switch (type) {
    case Pred: return DType::Bool;
    case S8: return DType::Int8;
    case S16: return DType::Int16;
    case S32: return DType::Int32;
    case S64: return DType::Int64;
    case U8: return DType::UInt8;
    case U16: return DType::UInt16;
    case U32: return DType::UInt32;
    case U64: return DType::UInt64;
    case F16: return DType::Float16;
    case F32: return DType::Float32;
    case F64: return DType::Float64;
    case Bf16: return DType::BFloat16;
    case F8E5M2: return DType::Float8E5M2;
    case F8E4M3Fn: return DType::Float8E4M3FN;
  }
  throw Error(ErrorKind::InvalidType,
              "unsupported element type of XLA code " + std::to_string(static_cast<int>(type)));
}

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

// Each reads an attribute, which has the XLA type that Python gives to that kind of option.
template <typename Value>
Value scalar_at(const void* attribute) {
  return *static_cast<const Value*>(static_cast<const xla::Scalar*>(attribute)->value);
}
std::string_view text_at(const void* attribute) {
  return static_cast<const xla::Text*>(attribute)->view();
}
void decode(const void* from, bool& to) { to = scalar_at<bool>(from); }
void decode(const void* from, int& to) { to = static_cast<int>(scalar_at<std::int64_t>(from)); }
void decode(const void* from, std::int64_t& to) { to = scalar_at<std::int64_t>(from); }
void decode(const void* from, double& to) { to = scalar_at<double>(from); }
void decode(const void* from, DType& to) { to = parse_dtype(text_at(from)); }
void decode(const void* from, Device& to) { to = parse_device(text_at(from)); }
void decode(const void* from, ReduceStrategy& to) { to = parse_strategy(text_at(from)); }
void decode(const void* from, TuneMode& to) { to = parse_tune_mode(text_at(from)); }
void decode(const void* from, Axes& to) {
  const auto* axes = static_cast<const xla::Array*>(from);
  to = Dims(std::span(static_cast<const std::int64_t*>(axes->data), axes->size));
}

template <typename Value>
void decode(const void* from, std::optional<Value>& to) {
  Value value{};
  decode(from, value);
  to = value;
}

class XlaCall {
 public:
  XlaCall(const xla::CallFrame& frame, DeviceKind kind) : frame_(frame), device_{kind} {
    if (kind == DeviceKind::Cpu) return;
    xla::GetDevice device{.context = frame.context};
    check(frame.api->get_device(&device), ErrorKind::Backend, "XLA gave no device");
    device_.index = device.ordinal;
    xla::GetStream stream{.context = frame.context};
    check(frame.api->get_stream(&stream), ErrorKind::Backend, "XLA gave no stream");
    stream_ = {stream.stream};
  }

  void run() const {
    const Reduction op = parse_reduction(text("op"));
    const std::optional<Segments> segments = read_segments();
    ReduceOptions options = read_options();
    if (segments) options.ids.reset();
    const std::optional<TensorView> x = operand("x");
    if (attribute("wrt") == nullptr) {
      if (segments) {
        segment_reduce(op, x.value(), *segments, options, allocator());
      } else {
        reduce(op, x.value(), options, allocator());
      }
      return;
    }
    Backward backward{.incoming = {operand("incoming0")},
                      .wrt = split_at_commas(text("wrt")),
                      .segments = segments};
    if (const auto second = operand("incoming1")) backward.incoming.push_back(second);
    for (const std::string_view name : {"result0", "result1"}) {
      if (const auto result = operand(name)) backward.results.push_back(*result);
    }
    // An input that the pass does not read has the type and shape of its gradient.
    TensorView unread = options.out.at(0);
    unread.data = nullptr;
    gradients(op, x.value_or(unread), options, backward, allocator());
  }

 private:
  void check(xla::Failure* failure, ErrorKind kind, const std::string& message) const {
    if (failure == nullptr) return;
    xla::DestroyFailure destroy{.failure = failure};
    frame_.api->destroy_failure(&destroy);
    throw Error(kind, message);
  }

  const void* attribute(std::string_view name) const {
    for (std::int64_t i = 0; i < frame_.attributes.size; ++i) {
      if (frame_.attributes.names[i]->view() == name) return frame_.attributes.values[i];
    }
    return nullptr;
  }

  std::string_view text(std::string_view name) const {
    const void* found = attribute(name);
    return found == nullptr ? "" : text_at(found);
  }

  TensorView view_of(const xla::Buffer& buffer) const {
    return TensorView::contiguous(buffer.data, from_xla(buffer.type),
                                  Dims(std::span(buffer.lengths, buffer.rank)), device_);
  }

  std::optional<TensorView> operand(std::string_view name) const {
    const auto found = std::ranges::find(operands_, name);
    if (found == operands_.end()) return std::nullopt;
    return view_of(*frame_.arguments.buffers[found - operands_.begin()]);
  }

  std::optional<Segments> read_segments() const {
    if (const auto offsets = operand("offsets")) return Segments::from_offsets(*offsets);
    const void* count = attribute("segments");
    if (count == nullptr) return std::nullopt;
    return Segments::from_ids(operand("ids").value(), scalar_at<std::int64_t>(count));
  }

  ReduceOptions read_options() const {
    ReduceOptions options{.stream = stream_};
    const auto read = [&]<typename Field>(const OptionInfo& option, Field& field) {
      if constexpr (std::is_same_v<Field, std::optional<TensorView>>) {
        field = operand(option.name);
      } else if (const void* given = attribute(option.name)) {
        decode(given, field);
      }
    };
    for_each_option(options, read);
    for_each_execution_option(options, read);
    for (const xla::Buffer* buffer : std::span(frame_.results.buffers, frame_.results.size)) {
      options.out.push_back(view_of(*buffer));
    }
    return options;
  }

  /// On a GPU, the workspace comes from XLA's pool, which reuses memory in the order of the stream.
  Allocator allocator() const {
    if (device_.kind == DeviceKind::Cpu) return {};
    return [this](std::span<const TensorSpec> /*results*/, std::size_t bytes) {
      if (bytes == 0) return CallMemory{};
      xla::Allocate block{.context = frame_.context, .bytes = bytes, .alignment = 16};
      check(frame_.api->allocate(&block), ErrorKind::OutOfMemory,
            "XLA has no room for a workspace of " + std::to_string(bytes) + " bytes");
      const auto release = [api = frame_.api, context = frame_.context, bytes](void* data) {
        xla::Free free{.context = context, .bytes = bytes, .data = data};
        xla::DestroyFailure destroy{.failure = api->free(&free)};
        if (destroy.failure != nullptr) api->destroy_failure(&destroy);
      };
      const Dims shape{static_cast<std::int64_t>(bytes)};
      return CallMemory{
          .workspace = {std::shared_ptr<void>(block.data, release),
                        TensorView::contiguous(block.data, DType::UInt8, shape, device_)}};
    };
  }

  const xla::CallFrame& frame_;
  Device device_;
  Stream stream_;
  std::vector<std::string_view> operands_ = split_at_commas(text("operands"));
};

xla::Failure* to_failure(const xla::CallFrame& frame, xla::ErrorCode code, const char* message) {
  xla::MakeFailure failure{.message = message, .code = code};
  return frame.api->make_failure(&failure);
}

template <DeviceKind kind>
xla::Failure* handle(xla::CallFrame* frame) noexcept try {
  // When a handler is registered, XLA calls it once to ask for its version.
  xla::Extension* extension = frame->header.extension;
  if (extension != nullptr && extension->type == xla::ExtensionType::Metadata) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(extension)->metadata;
    metadata.version = {{sizeof(xla::Version)}, xla::api_major, xla::api_minor};
    metadata.traits = 0;
    return nullptr;
  }
  XlaCall(*frame, kind).run();
  return nullptr;
} catch (const Error& error) {
  using enum xla::ErrorCode;
  const bool is_memory = error.kind() == ErrorKind::OutOfMemory;
  return to_failure(*frame, is_memory ? ResourceExhausted : InvalidArgument, error.what());
} catch (const std::exception& error) {
  return to_failure(*frame, xla::ErrorCode::Internal, error.what());
}

}  // namespace

void bind_xla(nb::module_ module) {
  module.def("handler", [](bool is_cuda) -> nb::object {
    const auto function = is_cuda ? handle<DeviceKind::Cuda> : handle<DeviceKind::Cpu>;
    return nb::capsule(reinterpret_cast<const void*>(function));
  });
}

}  // namespace treefold::python
