// Allocates tensors, and copies them within and between devices.
#include "runtime/transfer.hpp"

#include <bit>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "runtime/devices.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold {
namespace {

using backend::Direction;
using runtime::copy_bytes;
using runtime::require_address;

/// A view goes to another device with its gaps, which saves packing it, unless its range of bytes
/// is more than this many times its elements.
constexpr std::int64_t max_range_ratio = 2;

bool is_dense_and_native(const TensorView& view) {
  return view.is_contiguous() && !view.byte_swapped;
}

/// Copies between views on one device. Moved as integers, NaNs keep their payloads.
void rearrange(TensorView from, TensorView to, Stream stream) {
  from.dtype = to.dtype = numerics::unsigned_type(from.dtype);
  graph::Graph graph;
  graph.output(graph.input(from.dtype));
  runtime::run_graph(graph, from.shape, {}, std::array{from, to},
                     {.device = to.device, .stream = stream, .tune = TuneMode::Off});
}

}  // namespace

void runtime::require_address(const TensorView& view) {
  if (view.data != nullptr || view.size() == 0) return;
  fail(ErrorKind::InvalidArgument, "a tensor of shape {} has elements, but its address is null",
       to_string(view.shape));
}

void runtime::copy_bytes(void* to, Device to_device, const void* from, Device from_device,
                         std::int64_t bytes, Stream stream) {
  if (bytes == 0) return;
  const Device host;
  const auto move = [&](Device device, void* target, const void* source, Direction direction) {
    backend_for(device).memory().copy(target, source, bytes, direction, stream);
  };
  if (to_device == from_device) return move(to_device, to, from, Direction::OnDevice);
  if (from_device == host) return move(to_device, to, from, Direction::ToDevice);
  if (to_device == host) return move(from_device, to, from, Direction::ToHost);
  const Tensor staging = Tensor::empty({DType::UInt8, {bytes}});
  move(from_device, staging.data(), from, Direction::ToHost);
  move(to_device, to, staging.data(), Direction::ToDevice);
}

std::shared_ptr<void> runtime::allocate_bytes(std::int64_t bytes, Device device, Stream stream) {
  return backend_for(device).memory().allocate(std::max<std::int64_t>(bytes, 1), stream);
}

Tensor Tensor::empty(const TensorSpec& spec, Device device, Stream stream) {
  std::shared_ptr<void> memory = runtime::allocate_bytes(spec.bytes(), device, stream);
  const TensorView view = TensorView::contiguous(memory.get(), spec.dtype, spec.shape, device);
  return {std::move(memory), view};
}

void copy(const TensorView& from, const TensorView& to, Stream stream) {
  if (from.spec() != to.spec()) {
    fail(ErrorKind::InvalidArgument, "copy: cannot copy {} {} to {} {}", to_string(from.dtype),
         to_string(from.shape), to_string(to.dtype), to_string(to.shape));
  }
  if (to.byte_swapped || may_overlap_itself(to)) {
    fail(ErrorKind::InvalidArgument,
         "copy: the target must have the native byte order, and no elements that share memory");
  }
  require_address(from);
  require_address(to);
  if (from.size() == 0) return;
  if (may_overlap(from, to)) return copy(copy_to(from, from.device, stream), to, stream);
  if (is_dense_and_native(from) && is_dense_and_native(to)) {
    return copy_bytes(to.data, to.device, from.data, from.device, from.spec().bytes(), stream);
  }
  if (from.device == to.device) return rearrange(from, to, stream);
  // Only dense tensors cross between devices: pack at the source, or unpack at the target.
  copy(copy_to(from, is_dense_and_native(from) ? to.device : from.device, stream), to, stream);
}

Tensor copy_to(const TensorView& from, Device device, Stream stream) {
  Tensor result = Tensor::empty(from.spec(), device, stream);
  copy(from, result, stream);
  return result;
}

Tensor runtime::bring_to(const TensorView& view, Device device, Stream stream) {
  if (view.device == device) return {nullptr, view};
  require_address(view);
  const ByteRange range = byte_range(view);
  TensorView distinct = view;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.byte_strides[axis] == 0 && view.shape[axis] > 1) distinct.shape[axis] = 1;
  }
  if (range.size() == 0 || range.size() / max_range_ratio > distinct.spec().bytes()) {
    const Tensor packed = copy_to(distinct, device, stream);
    return {packed.owner(), packed.view().broadcast_to(view.shape)};
  }
  const void* first = advance(view.data, range.begin);
  const auto misalignment = static_cast<int>(std::bit_cast<std::uintptr_t>(first) % max_alignment);
  const Tensor bytes = Tensor::empty({DType::UInt8, {misalignment + range.size()}}, device, stream);
  copy_bytes(advance(bytes.data(), misalignment), device, first, view.device, range.size(), stream);
  TensorView moved = view;
  moved.data = advance(bytes.data(), misalignment - range.begin);
  moved.device = device;
  return {bytes.owner(), moved};
}

}  // namespace treefold
