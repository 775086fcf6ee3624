#include "backend/cpu/machine.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/memory.hpp"

namespace treefold::cpu {

using Action = Step::Action;

Machine::Machine(const Program& program, std::span<void* const> operands, void* workspace)
    : program_(program),
      tiling_(program.tiling),
      operands_(operands),
      workspace_(static_cast<std::byte*>(workspace)),
      scratch_(thread_scratch(program.scratch_bytes)),
      strips_(reinterpret_cast<Strip*>(scratch_)),
      levels_(reinterpret_cast<Levels*>(scratch_ + program.levels_offset)) {
  for (int stack = 0; stack < std::ssize(program.stacks); ++stack) levels_[stack].depth = 0;
  for (int slot = 0; slot < std::ssize(program.slots); ++slot) strips_[slot] = home(slot);
  // Folds along lines leave a chunk's other lanes alone, and stale ones could be slow subnormals.
  // That matters only where they are a large part of a block.
  if (tiling_.along && tiling_.rows <= 2 * chunk) {
    std::memset(scratch_ + program.stack_area.first, 0, program.stack_area.count);
  }
}

// Only this fence orders streaming stores before whatever tells another thread of them.
Machine::~Machine() {
  if (has_streamed_) hwy::FlushStream();
}

bool Machine::bypasses_cache(int operand) const {
  return program_.bypasses_cache[operand] && program_.operands[operand].is_aligned(base(operand));
}

void Machine::prefetch(int operand, const Tile& tile) {
  if (!bypasses_cache(operand)) {
    program_.operands[operand].prefetch(base(operand), tile, prefetcher_);
  }
}

Strip Machine::home(int slot) const {
  const Slot& found = program_.slots[slot];
  // No step writes to a constant.
  auto* constants = const_cast<std::byte*>(program_.constants.front().bytes.data());
  std::byte* area = found.place == Slot::Place::Constant ? constants : scratch_;
  return {area + found.offset, found.line, found.repeats};
}

// ---- Blocks and pieces ----

void Machine::run_blocks(Range blocks, bool goes_on) {
  const std::int64_t horizon = goes_on ? tiling_.blocks : blocks.end();
  next_ = {tiling_.block(blocks.first), {0, program_.length}};
  for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
    rows_ = next_.rows;
    next_.rows = block + 1 < horizon ? tiling_.block(block + 1) : Range{};
    const bool starts_span = ((block - blocks.first) & (tiling_.span - 1)) == 0;
    if (tiling_.prefetches && program_.is_one_tile() && starts_span) {
      look_ahead({block, std::min(tiling_.span, blocks.end() - block)}, horizon);
    }
    for (const Pass& pass : program_.passes) {
      run_row_steps(pass);
      run_tiles(pass, {0, program_.length});
    }
  }
}

void Machine::run_part(int pass, std::int64_t block, std::int64_t part, bool goes_on) {
  rows_ = split_block_ = tiling_.block(block);
  if (goes_on && tiling_.prefetches) {
    const bool is_last = part + 1 == tiling_.pieces;
    next_ = {is_last ? tiling_.block(block + 1) : rows_, positions_of(is_last ? 0 : part + 1)};
  }
  stores_rows_ = part == 0;
  for (int earlier = 0; earlier < pass; ++earlier) {
    run_row_steps(program_.passes[earlier]);
    for (const int stack : program_.passes[earlier].stacks) transfer(stack, 0, 0, false);
  }
  const Pass& current = program_.passes[pass];
  run_row_steps(current);
  if (current.tile_steps.empty()) return;
  if (!tiling_.panels) return run_piece(current, part);
  tiling_.panels->for_each_piece(base(program_.main), rows_.first, part,
                                 scratch_ + program_.panel_offset,
                                 [this, &current](std::int64_t piece, std::byte* elements) {
                                   staged_ = elements;
                                   run_piece(current, piece);
                                 });
}

Range Machine::positions_of(std::int64_t piece) const {
  const std::int64_t first = piece * tiling_.piece;
  return {first, std::min(tiling_.piece, program_.length - first)};
}

void Machine::run_piece(const Pass& pass, std::int64_t piece) {
  run_tiles(pass, positions_of(piece));
  for (const int stack : pass.stacks) transfer(stack, 0, piece, true);
}

void Machine::merge_pieces(int pass, std::int64_t block, std::int64_t part, std::int64_t width) {
  split_block_ = tiling_.block(block);
  rows_ = {split_block_.first + part * width, std::min(width, split_block_.count - part * width)};
  if (rows_.count <= 0) return;
  for (const int stack : program_.passes[pass].stacks) {
    for (std::int64_t piece = 0; piece < tiling_.pieces; ++piece) {
      transfer(stack, levels_[stack].depth, piece, false);
      push(stack, positions_of(piece).count);
    }
    collapse(stack);
    transfer(stack, 0, 0, true);
  }
}

// ---- Tiles ----

void Machine::run_row_steps(const Pass& pass) { run(pass.row_steps, {rows_, {0, 1}, false}); }

void Machine::run_tiles(const Pass& pass, Range positions) {
  if (pass.tile_steps.empty()) return;
  std::int64_t index = 0;
  for (std::int64_t first = positions.first; first < positions.end(); first += tiling_.positions) {
    const Tile tile{
        rows_, {first, std::min(tiling_.positions, positions.end() - first)}, tiling_.along};
    for (const int kept : program_.kept_slots) {
      strips_[kept].data = home(kept).data + index * program_.slots[kept].bytes;
    }
    const bool starts_span = (index++ & (tiling_.span - 1)) == 0;
    if (tiling_.prefetches && !program_.is_one_tile() && starts_span) {
      look_ahead(pass, first, positions.end());
    }
    run(pass.tile_steps, tile);
  }
  for (const int stack : pass.stacks) collapse(stack);
}

/// Queues the span after `blocks`, each of which is one tile, as far as block `horizon`.
void Machine::look_ahead(Range blocks, std::int64_t horizon) {
  prefetcher_.clear();
  if (blocks.end() == horizon) return;
  const std::int64_t first = tiling_.block(blocks.end()).first;
  const std::int64_t last = std::min(blocks.end() + tiling_.span, horizon) - 1;
  const Range rows{first, tiling_.block(last).end() - first};
  for (const int operand : program_.streams) prefetch(operand, {rows, {0, program_.length}});
  prefetcher_.ration(blocks.count);
}

/// Queues each stream's span after the one that starts at `first`. Of an input that stays in cache
/// for several passes, it queues a part of the next block instead, so that memory is busy during
/// all of them.
void Machine::look_ahead(const Pass& pass, std::int64_t first, std::int64_t end) {
  prefetcher_.clear();
  const std::int64_t span = tiling_.span * tiling_.positions;
  const std::int64_t after = std::min(first + span, end);
  const bool by_block = tiling_.stays_in_cache && pass.weight < 1;
  if (by_block) {
    const auto due = [&](std::int64_t position) {
      const double part =
          pass.start * static_cast<double>(end) + pass.weight * static_cast<double>(position);
      return static_cast<std::int64_t>(part);
    };
    const Tile part{next_.rows, {due(first), due(after) - due(first)}};
    for (const int operand : program_.passes.front().streams) prefetch(operand, part);
  }
  Tile next = after == end ? next_ : Tile{rows_, {after, end - after}};
  next.positions.count = std::min(next.positions.count, span);
  for (const int operand : pass.streams) {
    const bool is_queued =
        by_block && std::ranges::count(program_.passes.front().streams, operand) > 0;
    if (!is_queued) prefetch(operand, next);
  }
  prefetcher_.ration(ceil_div(after - first, tiling_.positions));
}

// ---- Steps ----

void Machine::run(const std::vector<Step>& steps, const Tile& tile) {
  for (const Step& step : steps) {
    if (step.share > 0) prefetcher_.allow(step.share, tile.rows.count * tile.positions.count);
    execute(step, tile);
    if (step.share > 0) prefetcher_.flush();
  }
}

inline void Machine::execute(const Step& step, const Tile& tile) {
  Strip& out = strips_[step.out];
  const auto& [a, b, c] = step.in;
  switch (step.action) {
    case Action::Load: return load(step, tile);
    case Action::Fold: return fold(step, tile);
    case Action::Map:
    case Action::Chain: {
      const auto [lines, width] = tile.extent();
      const Extent extent{out.line == 0 ? 1 : lines, width};
      if (step.action == Action::Chain) {
        return program_.isa->chain(step.links, strips_, extent, prefetcher_);
      }
      return step.kernel(out, strips_[a], strips_[b], strips_[c], extent, prefetcher_);
    }
    case Action::Aim: return aim(step, tile);
    case Action::Store:
      if (strips_[a].data != home(a).data || !stores(a)) return;
      return program_.operands[step.index].store(base(step.index), tile, strips_[a], prefetcher_);
    case Action::Spread: {
      const int size = size_of(program_.slots[a].type);
      return program_.isa->copy(size)(out.data, strips_[a].data, {chunk, size, 0},
                                      {rows_.count, out.line, size}, prefetcher_);
    }
    case Action::Position:
      if (tile.along) {
        return program_.isa->sequence(out.data, tile.positions.count, tile.positions.first, 1);
      }
      for (std::int64_t line = 0; line < tile.positions.count; ++line) {
        program_.isa->sequence(out.data + line * out.line, chunk, tile.positions.first + line, 0);
      }
  }
}

void Machine::load(const Step& step, Tile tile) {
  const Access& access = program_.operands[step.index];
  if (staged_ != nullptr && step.index == program_.main) {
    strips_[step.out].data = staged_;
    return;
  }
  const Strip buffer = home(step.out);
  if (buffer.line == 0) (tile.along ? tile.rows : tile.positions).count = 1;
  Strip& strip = strips_[step.out];
  if (tiling_.run > 0 && step.index == program_.main) {
    strip = access.runs_in_place(base(step.index), tile).value_or(buffer);
    lies_in_runs_ = strip.data != buffer.data;
  } else {
    strip = access.in_place(base(step.index), tile, false).value_or(buffer);
  }
  if (strip.data == buffer.data) access.load(base(step.index), tile, buffer, prefetcher_);
  if (buffer.line == 0) strip.line = 0;
}

void Machine::aim(const Step& step, const Tile& tile) {
  std::optional<Strip> strip;
  if (stores(step.out)) {
    strip = program_.operands[step.index].in_place(base(step.index), tile, true);
  }
  if (strip && program_.bypasses_cache[step.index]) {
    strip->streams = (reinterpret_cast<std::intptr_t>(strip->data) | strip->line) % cache_line == 0;
    has_streamed_ |= strip->streams;
  }
  strips_[step.out] = strip.value_or(home(step.out));
}

void Machine::fold(const Step& step, const Tile& tile) {
  const Stack& stack = program_.stacks[step.index];
  const FoldKernel& kernel = stack.fold.kernel;
  Block block{{strips_[step.in[0]], strips_[step.in[1]], strips_[step.in[2]]},
              tile.extent(),
              tile.positions.first,
              stack.fold.ranking};
  std::int64_t& count = tile.along ? block.extent.width : block.extent.lines;
  for (;;) {
    count = std::min(kernel.max_block, tile.positions.end() - block.position);
    // Along a line, a small excess is cheaper alone than carried up through every level.
    const bool has_excess = tile.along && count - floor_pow2(count) <= count / 16;
    if (kernel.blocks == Blocks::Subtrees && (count > kernel.max_ragged || has_excess)) {
      count = floor_pow2(count);
    }
    const int depth = levels_[step.index].depth;
    block.resumes = kernel.blocks == Blocks::Following && depth > 0;
    const States states = level(step.index, block.resumes ? 0 : depth);
    lies_in_runs_ ? fold_runs(stack.fold, states, block) : kernel.fold(states, block, prefetcher_);
    if (!block.resumes) push(step.index, count);
    block.position += count;
    if (block.position == tile.positions.end()) return;
    for (std::size_t i = 0; i < stack.fold.sources.size(); ++i) {
      Strip& in = block.in[i];
      in.data += count * (tile.along ? size_of(program_.slots[step.in[i]].type) : in.line);
    }
  }
}

/// What a kernel writes past the states of one run, the next run overwrites.
void Machine::fold_runs(const FoldChoice& fold, States states, Block block) {
  const std::int64_t stride = program_.operands[program_.main].kept().before_last().stride;
  const std::int64_t rows = std::exchange(block.extent.width, tiling_.run);
  for (std::int64_t row = 0; row < rows; row += tiling_.run) {
    if (row > 0) block.in[0].data += stride;
    fold.kernel.fold(states, block, prefetcher_);
    for (std::size_t i = 0; i < fold.fields.size(); ++i) {
      states[i] += tiling_.run * size_of(fold.fields[i]);
    }
  }
}

// ---- Stacks ----

States Machine::level(int stack, int index) const {
  const Stack& found = program_.stacks[stack];
  std::byte* data = scratch_ + found.offset + index * found.level_bytes;
  return {data, data + found.field_offsets[1], data + found.field_offsets[2]};
}

void Machine::push(int stack, std::int64_t length) {
  auto& [depth, lengths] = levels_[stack];
  lengths[depth++] = length;
  const bool any_length = program_.stacks[stack].fold.kernel.blocks != Blocks::Subtrees;
  while (depth > 1 && (any_length || lengths[depth - 2] == lengths[depth - 1])) merge_top(stack);
}

void Machine::merge_top(int stack) {
  const FoldChoice& fold = program_.stacks[stack].fold;
  auto& [depth, lengths] = levels_[stack];
  const int top = --depth;
  fold.kernel.merge(level(stack, top - 1), level(stack, top),
                    {rows_.count, lengths[top - 1], lengths[top], fold.ranking});
  lengths[top - 1] += lengths[top];
}

void Machine::collapse(int stack) {
  while (levels_[stack].depth > 1) merge_top(stack);
  levels_[stack].depth = 0;
}

/// The workspace holds blocks, which hold pieces, which hold one array for each field.
void Machine::transfer(int stack, int index, std::int64_t piece, bool saving) const {
  const Stack& found = program_.stacks[stack];
  const States states = level(stack, index);
  const auto [first, count] = split_block_;
  std::byte* array = workspace_ + (first * tiling_.pieces + piece * count) * program_.state_bytes +
                     found.saved_offset * count;
  for (std::size_t i = 0; i < found.fold.fields.size(); ++i) {
    const std::int64_t size = size_of(found.fold.fields[i]);
    std::byte* saved = array + (rows_.first - first) * size;
    std::memcpy(saving ? saved : states[i], saving ? states[i] : saved, rows_.count * size);
    array += count * size;
  }
}

}  // namespace treefold::cpu
