#include "collective/message.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/memory.hpp"
#include "treefold/tensor.hpp"

namespace treefold::collective {
namespace {

// A range of a view's elements in row-major order is in general not a view itself: in a matrix, it
// is the end of one row, some whole rows, and the start of another. This visits such rectangular
// parts in order. The axes before `axis` have length 1.
template <typename Visit>
void for_each_box(const TensorView& view, int axis, std::int64_t first, std::int64_t count,
                  const Visit& visit) {
  if (count == view.size()) return visit(view);
  const std::int64_t inner = view.size() / view.shape[axis];
  for (const std::int64_t end = first + count; first < end;) {
    const std::int64_t index = first / inner;
    const std::int64_t skipped = first % inner;
    if (skipped == 0 && end - first >= inner) {
      visit(view.slice(axis, index, end / inner - index));
      first = end / inner * inner;
    } else {
      const std::int64_t taken = std::min(end - first, inner - skipped);
      for_each_box(view.slice(axis, index, 1), axis + 1, skipped, taken, visit);
      first += taken;
    }
  }
}

}  // namespace

Message::Message(std::span<const TensorView> tensors, Device device, Stream stream)
    : tensors_(tensors), device_(device), stream_(stream) {
  parts_.reserve(tensors.size());
  std::int64_t end = 0;
  for (const TensorView& tensor : tensors) {
    const std::int64_t begin = std::exchange(end, end + tensor.size());
    parts_.push_back(
        {begin, end, tensor.device == device && !tensor.byte_swapped && tensor.is_contiguous()});
  }
}

void* Message::dense(std::int64_t first, std::int64_t count) const {
  const std::size_t index = part_at(first);
  const Part& part = parts_[index];
  if (!part.is_dense || first + count > part.end) return nullptr;
  return advance(tensors_[index].data, (first - part.begin) * size_of(type()));
}

void Message::read(std::int64_t first, std::int64_t count, void* block) const {
  transfer(first, count, block, Way::ToBlock);
}

void Message::write(std::int64_t first, std::int64_t count, const void* block) const {
  transfer(first, count, const_cast<void*>(block), Way::FromBlock);
}

std::size_t Message::part_at(std::int64_t position) const {
  return std::ranges::upper_bound(parts_, position, {}, &Part::end) - parts_.begin();
}

void Message::transfer(std::int64_t first, std::int64_t count, void* block, Way way) const {
  const bool to_block = way == Way::ToBlock;
  const auto copy_box = [&](const TensorView& box) {
    const TensorView packed = TensorView::contiguous(block, box.dtype, box.shape, device_);
    copy(to_block ? box : packed, to_block ? packed : box, stream_);
    block = advance(block, box.spec().bytes());
  };
  for (const std::int64_t end = first + count; first < end;) {
    const std::size_t index = part_at(first);
    const Part& part = parts_[index];
    const std::int64_t taken = std::min(end, part.end) - first;
    if (part.is_dense && device_.kind == DeviceKind::Cpu) {
      void* const place = advance(tensors_[index].data, (first - part.begin) * size_of(type()));
      const std::int64_t bytes = taken * size_of(type());
      std::memcpy(to_block ? block : place, to_block ? place : block, bytes);
      block = advance(block, bytes);
    } else {
      const TensorView& tensor = tensors_[index];
      for_each_box(tensor.is_contiguous() ? tensor.reshape({tensor.size()}) : tensor, 0,
                   first - part.begin, taken, copy_box);
    }
    first += taken;
  }
}

}  // namespace treefold::collective
