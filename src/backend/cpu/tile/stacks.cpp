#include "backend/cpu/tile/stacks.hpp"

#include <cstring>

#include "backend/cpu/schedule/policy.hpp"

namespace treefold::cpu {

Stacks::Stacks(const TileCode& code, std::byte* scratch)
    : code_(code),
      scratch_(scratch),
      levels_(reinterpret_cast<Levels*>(scratch + code.levels_offset)) {
  for (int stack = 0; stack < std::ssize(code.stacks); ++stack) levels_[stack].depth = 0;
  // Folds along lines leave a packet's other lanes alone, and stale ones could be slow subnormals.
  // That matters only where they are a large part of a block.
  if (code.tiling.along && code.tiling.rows <= code_policy.max_cleared_rows) {
    std::memset(scratch + code.stack_area.first, 0, code.stack_area.count);
  }
}

States Stacks::level(int stack, int index) const {
  const Stack& found = code_.stacks[stack];
  std::byte* data = scratch_ + found.offset + index * found.level_bytes;
  return {data, data + found.field_offsets[1], data + found.field_offsets[2]};
}

void Stacks::push(int stack, std::int64_t rows, std::int64_t length) {
  auto& [depth, lengths] = levels_[stack];
  lengths[depth++] = length;
  const bool any_length = !code_.stacks[stack].fold.kernel.is_tree();
  while (depth > 1 && (any_length || lengths[depth - 2] == lengths[depth - 1])) {
    merge_top(stack, rows);
  }
}

void Stacks::merge_top(int stack, std::int64_t rows) {
  const FoldChoice& fold = code_.stacks[stack].fold;
  auto& [depth, lengths] = levels_[stack];
  const int top = --depth;
  fold.kernel.merge(level(stack, top - 1), level(stack, top),
                    {rows, lengths[top - 1], lengths[top], fold.ranking});
  lengths[top - 1] += lengths[top];
}

/// A stack that can be settled has at most one level.
bool Stacks::is_settled(int stack, std::int64_t rows) const {
  const FoldChoice& fold = code_.stacks[stack].fold;
  return fold.kernel.is_settled != nullptr && depth(stack) > 0 &&
         fold.kernel.is_settled(level(stack, 0), rows, fold.ranking);
}

void Stacks::collapse(int stack, std::int64_t rows) {
  while (depth(stack) > 1) merge_top(stack, rows);
  levels_[stack].depth = 0;
}

void Stacks::transfer(int stack, Range rows, SavedStates saved, bool saving) const {
  const Stack& found = code_.stacks[stack];
  const States states = level(stack, depth(stack));
  const auto [first, count] = saved.block;
  std::byte* array = saved.data + found.saved_offset * count;
  for (std::size_t i = 0; i < found.fold.fields.size(); ++i) {
    const std::int64_t size = size_of(found.fold.fields[i]);
    std::byte* part = array + (rows.first - first) * size;
    std::memcpy(saving ? part : states[i], saving ? states[i] : part, rows.count * size);
    array += count * size;
  }
}

}  // namespace treefold::cpu
