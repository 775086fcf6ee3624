#include "support/tensor_text.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/console.hpp"
#include "support/text.hpp"
#include "treefold/reduce.hpp"

namespace treefold::cli {
namespace {

constexpr std::int64_t summary_threshold = 1000;
constexpr std::int64_t edge_items = 3;
constexpr std::size_t line_width = 100;

/// The same values on the host, in a type that C++ has.
Tensor readable(const TensorView& tensor) {
  const bool direct = tensor.device == Device{} && !tensor.byte_swapped;
  Tensor host = direct ? Tensor(nullptr, tensor) : copy_to(tensor, Device{});
  if (!is_float(tensor.dtype) || size_of(tensor.dtype) >= 4) return host;
  return sum(host, {.axes = Axes::none(), .dtype = DType::Float32});
}

template <typename Float>
std::string number_text(Float value, bool json) {
  return json && !std::isfinite(value) ? fmt::format("\"{}\"", non_finite_name(value))
                                       : float_text(value);
}

/// Of the element of a readable tensor at `address`.
std::string element_text(DType type, const char* address, bool json) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  if (type == DType::Float64) return number_text(std::bit_cast<double>(bits), json);
  if (is_float(type))
    return number_text(std::bit_cast<float>(static_cast<std::uint32_t>(bits)), json);
  if (!is_integer(type)) return bits != 0 ? "true" : "false";
  if (!is_signed_integer(type)) return std::to_string(bits);
  const int spare_bits = 64 - 8 * size_of(type);  // Shifting up and back extends the sign.
  return std::to_string(static_cast<std::int64_t>(bits << spare_bits) >> spare_bits);
}

void print_nested_json(const TensorView& view, int axis, const char* address) {
  if (axis == view.rank()) return print_text(element_text(view.dtype, address, true));
  print_text("[");
  for (std::int64_t i = 0; i < view.shape[axis]; ++i) {
    if (i > 0) print_text(", ");
    print_nested_json(view, axis + 1, address + i * view.byte_strides[axis]);
  }
  print_text("]");
}

/// Walks the tensor twice: in silence to find its widest element, and then to print it.
class Printer {
 public:
  Printer(const TensorView& view, bool summarise) : view_(view), summarise_(summarise) {}

  void print() {
    for (const bool silent : {true, false}) {
      silent_ = silent;
      column_ = 0;
      write(0, static_cast<const char*>(view_.data));
    }
    print_line();
  }

 private:
  void put(std::string_view text) {
    if (!silent_) print_text(text);
    column_ += text.size();
  }

  void write(int axis, const char* address) {
    if (axis == view_.rank()) {
      const std::string element = element_text(view_.dtype, address, false);
      width_ = std::max(width_, element.size());
      return put(std::string(width_ - element.size(), ' ') + element);
    }
    const std::int64_t length = view_.shape[axis];
    put("[");
    for (std::int64_t i = 0; i < length; ++i) {
      if (i > 0) separate(axis);
      if (summarise_ && i == edge_items && length > 2 * edge_items) {
        put("...");
        i = length - edge_items - 1;
      } else {
        write(axis + 1, address + i * view_.byte_strides[axis]);
      }
    }
    put("]");
  }

  void separate(int axis) {
    const int inner_axes = view_.rank() - axis - 1;
    if (inner_axes == 0 && column_ + width_ + 3 <= line_width) return put(", ");
    put(inner_axes > 1 ? ",\n\n" : ",\n");
    column_ = 0;
    put(std::string(axis + 1, ' '));
  }

  TensorView view_;
  bool summarise_;
  bool silent_ = true;
  std::size_t column_ = 0;
  std::size_t width_ = 0;
};

}  // namespace

std::string spec_text(const TensorSpec& spec) {
  return std::string(to_string(spec.dtype)) + " " + to_string(spec.shape);
}

void print_tensor(const TensorView& tensor, bool full) {
  if (tensor.size() == 0) return print_line("[]");
  Printer(readable(tensor), !full && tensor.size() > summary_threshold).print();
}

void print_json_elements(const TensorView& tensor) {
  if (tensor.size() == 0) return print_text("[]");  // Its other axes may be of any length.
  const Tensor host = readable(tensor);
  print_nested_json(host, 0, host.data<const char>());
}

}  // namespace treefold::cli
