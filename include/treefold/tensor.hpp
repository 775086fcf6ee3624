#pragma once

#include <memory>
#include <utility>

#include "treefold/view.hpp"

namespace treefold {

/// A view that keeps its memory alive. Copies share the memory.
class Tensor {
 public:
  Tensor() = default;
  Tensor(std::shared_ptr<void> owner, const TensorView& view)
      : owner_(std::move(owner)), view_(view) {}

  /// Dense, row-major and uninitialised. On CUDA the memory is taken and later freed in the order
  /// of `stream`, which must outlive the tensor.
  static Tensor empty(const TensorSpec& spec, Device device = {}, Stream stream = {});

  const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }  // NOLINT(google-explicit-constructor)

  const std::shared_ptr<void>& owner() const { return owner_; }
  DType dtype() const { return view_.dtype; }
  const Dims& shape() const { return view_.shape; }
  Device device() const { return view_.device; }

  template <typename T = void>
  T* data() const {
    return static_cast<T*>(view_.data);
  }

 private:
  std::shared_ptr<void> owner_;
  TensorView view_;
};

/// Copies bits between views of one type and shape, on any two devices. When either is on the
/// host, its memory is ready to read or reuse on return.
void copy(const TensorView& from, const TensorView& to, Stream stream = {});

/// A dense, row-major copy on `device`.
Tensor copy_to(const TensorView& from, Device device, Stream stream = {});

}  // namespace treefold
