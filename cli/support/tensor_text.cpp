#include "support/tensor_text.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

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

/// Calls `use` with the element of a readable tensor at `address`.
auto visit_element(DType type, const char* address, const auto& use) {
  const auto read = [&](auto value) {
    std::memcpy(&value, address, sizeof value);
    return use(value);
  };
  switch (type) {
    case DType::Float64: return read(double{});
    case DType::Float32: return read(float{});
    case DType::Int8: return read(std::int8_t{});
    case DType::Int16: return read(std::int16_t{});
    case DType::Int32: return read(std::int32_t{});
    case DType::Int64: return read(std::int64_t{});
    case DType::UInt8: return read(std::uint8_t{});
    case DType::UInt16: return read(std::uint16_t{});
    case DType::UInt32: return read(std::uint32_t{});
    case DType::UInt64: return read(std::uint64_t{});
    default: return use(*address != 0);
  }
}

Json nested_json(const TensorView& view, int axis, const char* address) {
  if (axis == view.rank()) {
    return visit_element(view.dtype, address, [](auto value) { return Json(value); });
  }
  Json items = Json::array();
  for (std::int64_t i = 0; i < view.shape[axis]; ++i) {
    items.push(nested_json(view, axis + 1, address + i * view.byte_strides[axis]));
  }
  return items;
}

class Printer {
 public:
  Printer(const TensorView& view, bool summarise) : view_(view), summarise_(summarise) {}

  std::string text() {
    write(0, static_cast<const char*>(view_.data));  // The first pass finds the width.
    text_.clear();
    line_start_ = 0;
    write(0, static_cast<const char*>(view_.data));
    return std::move(text_);
  }

 private:
  void write(int axis, const char* address) {
    if (axis == view_.rank()) return write_element(address);
    const std::int64_t length = view_.shape[axis];
    text_ += '[';
    for (std::int64_t i = 0; i < length; ++i) {
      if (i > 0) separate(axis);
      if (summarise_ && i == edge_items && length > 2 * edge_items) {
        text_ += "...";
        i = length - edge_items - 1;
      } else {
        write(axis + 1, address + i * view_.byte_strides[axis]);
      }
    }
    text_ += ']';
  }

  void write_element(const char* address) {
    const std::string element = visit_element(view_.dtype, address, []<typename T>(T value) {
      if constexpr (std::is_floating_point_v<T>) {
        return float_text(value);
      } else {
        return Json(value).text();
      }
    });
    width_ = std::max(width_, element.size());
    text_.append(width_ - element.size(), ' ').append(element);
  }

  void separate(int axis) {
    const int inner_axes = view_.rank() - axis - 1;
    if (inner_axes == 0 && text_.size() - line_start_ + width_ + 3 <= line_width) {
      text_ += ", ";
    } else {
      text_ += inner_axes > 1 ? ",\n\n" : ",\n";
      line_start_ = text_.size();
      text_.append(axis + 1, ' ');
    }
  }

  TensorView view_;
  bool summarise_;
  std::string text_;
  std::size_t line_start_ = 0;
  std::size_t width_ = 0;
};

}  // namespace

std::string spec_text(const TensorSpec& spec) {
  return std::string(to_string(spec.dtype)) + " " + to_string(spec.shape);
}

std::string tensor_text(const TensorView& tensor, bool full) {
  if (tensor.size() == 0) return "[]";
  return Printer(readable(tensor), !full && tensor.size() > summary_threshold).text();
}

Json spec_json(const TensorSpec& spec) {
  return Json::object({{"dtype", to_string(spec.dtype)}, {"shape", spec.shape}});
}

Json elements_json(const TensorView& tensor) {
  if (tensor.size() == 0) return Json::array();  // Its other axes may be of any length.
  const Tensor host = readable(tensor);
  return nested_json(host, 0, host.data<const char>());
}

}  // namespace treefold::cli
