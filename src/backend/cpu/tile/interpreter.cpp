#include "backend/cpu/tile/interpreter.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/schedule/policy.hpp"

namespace treefold::cpu {

Interpreter::Interpreter(const TileCode& code, std::span<void* const> operands, void* workspace)
    : Interpreter(code, thread_scratch(code.scratch_bytes)) {
  operands_ = operands;
  workspace_ = static_cast<std::byte*>(workspace);
}

Interpreter::Interpreter(const TileCode& code, TileSource& source, std::byte* scratch)
    : Interpreter(code, scratch) {
  source_ = &source;
}

Interpreter::Interpreter(const TileCode& code, std::byte* scratch)
    : code_(code),
      tiling_(code.tiling),
      scratch_(scratch),
      views_(reinterpret_cast<TileView*>(scratch_)),
      stacks_(code, scratch_) {
  if (tiling_.streaming == Streaming::Pixels || tiling_.streaming == Streaming::Planes) {
    prefetcher_.copy_lead = stream_policy.lead_bytes;
  }
  for (int slot = 0; slot < std::ssize(code.slots); ++slot) views_[slot] = home(slot);
}

// Only this fence orders streaming stores before whatever tells another thread of them.
Interpreter::~Interpreter() {
  if (has_streamed_) hwy::FlushStream();
}

bool Interpreter::bypasses_cache(int operand) const {
  const Bypass bypass = code_.bypasses[operand];
  return bypass == Bypass::ByCopy ||
         (bypass == Bypass::IfAligned && code_.operands[operand].is_aligned(base(operand)));
}

void Interpreter::prefetch(int operand, const Tile& tile) {
  if (!bypasses_cache(operand)) {
    code_.operands[operand].prefetch(base(operand), tile, prefetcher_);
  }
}

TileView Interpreter::home(int slot) const {
  const Slot& found = code_.slots[slot];
  // No step writes to a constant.
  auto* constants = const_cast<std::byte*>(code_.constants.front().bytes.data());
  std::byte* area = found.storage == Slot::Storage::Constant ? constants : scratch_;
  return {area + found.offset, found.line, found.repeats};
}

// ---- Blocks and pieces ----

void Interpreter::run_blocks(Range blocks, bool goes_on) {
  const std::int64_t horizon = goes_on ? tiling_.blocks : blocks.end();
  next_ = {tiling_.block(blocks.first), {0, code_.length}};
  for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
    rows_ = next_.rows;
    next_.rows = block + 1 < horizon ? tiling_.block(block + 1) : Range{};
    const bool looks_ahead = ((block - blocks.first) & (tiling_.prefetch_tiles - 1)) == 0;
    if (tiling_.prefetches && code_.is_one_tile() && looks_ahead) {
      look_ahead({block, std::min(tiling_.prefetch_tiles, blocks.end() - block)}, horizon);
    }
    for (const Pass& pass : code_.passes) {
      run_row_steps(pass);
      run_tiles(pass, {0, code_.length});
    }
  }
}

void Interpreter::run_part(int pass, std::int64_t block, std::int64_t part, bool goes_on,
                           std::atomic<std::int64_t>* first_settled) {
  first_settled_ = first_settled;
  rows_ = split_block_ = tiling_.block(block);
  if (goes_on && tiling_.prefetches) {
    const bool is_last = part + 1 == tiling_.pieces;
    next_ = {is_last ? tiling_.block(block + 1) : rows_, positions_of(is_last ? 0 : part + 1)};
  }
  stores_rows_ = part == 0;
  for (int earlier = 0; earlier < pass; ++earlier) {
    run_row_steps(code_.passes[earlier]);
    for (const int stack : code_.passes[earlier].stacks) {
      stacks_.restore(stack, rows_, states_of(0));
    }
  }
  const Pass& current = code_.passes[pass];
  run_row_steps(current);
  if (current.tile_steps.empty()) return;
  if (!tiling_.input_transpose) return run_piece(current, part);
  tiling_.input_transpose->for_each_piece(
      base(code_.main), rows_.first, part, scratch_ + code_.panel_offset,
      [this, &current](std::int64_t piece, std::byte* elements) {
        transposed_piece_ = elements;
        run_piece(current, piece);
      });
}

Range Interpreter::positions_of(std::int64_t piece) const {
  const std::int64_t first = piece * tiling_.piece;
  return {first, std::min(tiling_.piece, code_.length - first)};
}

void Interpreter::run_piece(const Pass& pass, std::int64_t piece) {
  Range positions = positions_of(piece);
  // It still needs some state.
  if (follows_settled_piece(positions.first)) positions.count = std::min(positions.count, packet);
  if (run_tiles(pass, positions) && !follows_settled_piece(positions.first)) {
    // A race may leave a later piece here, which only costs time.
    first_settled_->store(piece, std::memory_order_relaxed);
  }
  for (const int stack : pass.stacks) stacks_.save(stack, rows_, states_of(piece));
}

bool Interpreter::follows_settled_piece(std::int64_t position) const {
  return first_settled_ != nullptr &&
         first_settled_->load(std::memory_order_relaxed) < position / tiling_.piece;
}

bool Interpreter::try_first_positions() {
  rows_ = tiling_.block(0);
  run_row_steps(code_.passes[0]);
  const std::int64_t count = std::min(code_policy.trial_positions, tiling_.positions);
  if (!run_tiles(code_.passes[0], {0, count})) return false;
  run_row_steps(code_.passes[1]);
  return true;
}

void Interpreter::merge_pieces(int pass, std::int64_t block, std::int64_t part,
                               std::int64_t width) {
  split_block_ = tiling_.block(block);
  rows_ = {split_block_.first + part * width, std::min(width, split_block_.count - part * width)};
  if (rows_.count <= 0) return;
  for (const int stack : code_.passes[pass].stacks) {
    for (std::int64_t piece = 0; piece < tiling_.pieces; ++piece) {
      stacks_.restore(stack, rows_, states_of(piece));
      stacks_.push(stack, rows_.count, positions_of(piece).count);
    }
    stacks_.collapse(stack, rows_.count);
    stacks_.save(stack, rows_, states_of(0));
  }
}

// ---- Rows from a source ----

void Interpreter::fold_subtree(std::int64_t rows, Range positions) {
  rows_ = {0, rows};
  run_row_steps(code_.passes[0]);
  run_tiles(code_.passes[0], positions);
}

void Interpreter::save_state(std::byte* to) const {
  for (const int stack : code_.passes[0].stacks) stacks_.save(stack, rows_, {to, rows_});
}

void Interpreter::append_state(std::int64_t rows, const std::byte* from, std::int64_t length) {
  rows_ = {0, rows};
  run_row_steps(code_.passes[0]);
  for (const int stack : code_.passes[0].stacks) {
    stacks_.restore(stack, rows_, {const_cast<std::byte*>(from), rows_});
    stacks_.push(stack, rows_.count, length);
  }
}

void Interpreter::finish_rows() {
  for (const int stack : code_.passes[0].stacks) stacks_.collapse(stack, rows_.count);
  run_row_steps(code_.passes[1]);
}

// ---- Tiles ----

void Interpreter::run_row_steps(const Pass& pass) { run(pass.row_steps, {rows_, {0, 1}, false}); }

bool Interpreter::run_tiles(const Pass& pass, Range positions) {
  if (pass.tile_steps.empty()) return false;
  bool settled = false;
  std::int64_t index = 0;
  for (std::int64_t first = positions.first; first < positions.end(); first += tiling_.positions) {
    const Tile tile{
        rows_, {first, std::min(tiling_.positions, positions.end() - first)}, tiling_.along};
    for (const int kept : code_.kept_slots) {
      views_[kept].data = home(kept).data + index * code_.slots[kept].bytes;
    }
    const bool looks_ahead = (index++ & (tiling_.prefetch_tiles - 1)) == 0;
    if (tiling_.prefetches && !code_.is_one_tile() && looks_ahead) {
      look_ahead(pass, first, positions.end());
    }
    run(pass.tile_steps, tile, pass.can_settle && tiling_.along);
    if (!pass.can_settle) continue;
    settled = std::ranges::all_of(
        pass.stacks, [&](int stack) { return stacks_.is_settled(stack, rows_.count); });
    if (settled || follows_settled_piece(first)) break;
  }
  for (const int stack : pass.stacks) stacks_.collapse(stack, rows_.count);
  return settled;
}

/// Where each block is one tile: queues those that follow `blocks` for prefetching, up to block
/// `horizon`.
void Interpreter::look_ahead(Range blocks, std::int64_t horizon) {
  prefetcher_.clear();
  if (blocks.end() == horizon) return;
  const std::int64_t first = tiling_.block(blocks.end()).first;
  const std::int64_t last = std::min(blocks.end() + tiling_.prefetch_tiles, horizon) - 1;
  const Range rows{first, tiling_.block(last).end() - first};
  for (const int operand : code_.streams) prefetch(operand, {rows, {0, code_.length}});
  prefetcher_.ration(blocks.count);
}

/// Where a block has several tiles: queues those that follow the ones that start at position
/// `first`. An input that stays in cache for several passes needs no fetching after the first pass.
/// For that, a part of the next block is queued instead, so that memory is busy during all the
/// passes.
void Interpreter::look_ahead(const Pass& pass, std::int64_t first, std::int64_t end) {
  prefetcher_.clear();
  const std::int64_t distance = tiling_.prefetch_tiles * tiling_.positions;
  const std::int64_t after = std::min(first + distance, end);
  const bool by_block = tiling_.stays_in_cache && pass.weight < 1;
  if (by_block) {
    const auto due = [&](std::int64_t position) {
      const double part =
          pass.start * static_cast<double>(end) + pass.weight * static_cast<double>(position);
      return static_cast<std::int64_t>(part);
    };
    const Tile part{next_.rows, {due(first), due(after) - due(first)}};
    for (const int operand : code_.passes.front().streams) prefetch(operand, part);
  }
  Tile next = after == end ? next_ : Tile{rows_, {after, end - after}};
  next.positions.count = std::min(next.positions.count, distance);
  for (const int operand : pass.streams) {
    const bool is_queued =
        by_block && std::ranges::count(code_.passes.front().streams, operand) > 0;
    if (!is_queued) prefetch(operand, next);
  }
  prefetcher_.ration(ceil_div(after - first, tiling_.positions));
}

// ---- Steps ----

/// If folds `may_skip` the rest of a line, they prefetch only as much as they read.
void Interpreter::run(const std::vector<Step>& steps, const Tile& tile, bool may_skip) {
  for (const Step& step : steps) {
    if (step.share > 0) prefetcher_.allow(step.share, tile.rows.count * tile.positions.count);
    execute(step, tile);
    if (step.share > 0 && !(may_skip && step.action == Step::Action::Fold)) prefetcher_.flush();
  }
}

inline void Interpreter::execute(const Step& step, const Tile& tile) {
  TileView& out = views_[step.out];
  const auto& [a, b, c] = step.in;
  switch (step.action) {
    case Step::Action::Load: return load(step, tile);
    case Step::Action::Fold: return fold(step, tile);
    case Step::Action::Scan:
      return code_.scans[step.index].scan(tile, views_[a], out, scratch_, workspace_, prefetcher_);
    case Step::Action::Map:
    case Step::Action::Chain: {
      const auto [lines, width] = tile.extent();
      const Extent extent{out.line == 0 ? 1 : lines, width};
      if (step.action == Step::Action::Chain) {
        return code_.isa->chain(step.links, views_, extent, prefetcher_);
      }
      return step.kernel(out, views_[a], views_[b], views_[c], extent, prefetcher_);
    }
    case Step::Action::Choose:
    case Step::Action::Pick: return select_by_line(step, tile);
    case Step::Action::BindOutput: return bind_output(step, tile);
    case Step::Action::Store: return store(step, tile);
    case Step::Action::Broadcast: {
      const int size = size_of(code_.slots[a].type);
      return code_.isa->copy(size)(out.data, views_[a].data, {packet, size, 0},
                                   {rows_.count, out.line, size}, prefetcher_);
    }
    case Step::Action::Alarm: return raise_alarm(step);
    case Step::Action::Position:
      if (tile.along) {
        return code_.isa->sequence(out.data, tile.positions.count, tile.positions.first, 1);
      }
      for (std::int64_t line = 0; line < tile.positions.count; ++line) {
        code_.isa->sequence(out.data + line * out.line, packet, tile.positions.first + line, 0);
      }
  }
}

/// The result may have the buffer of either choice.
void Interpreter::select_by_line(const Step& step, const Tile& tile) {
  const std::int64_t size = size_of(code_.slots[step.out].type);
  for (std::int64_t line = 0; line < tile.rows.count; ++line) {
    const auto line_of = [&](int slot) {
      TileView view = views_[slot];
      view.data += line * view.line;
      return view;
    };
    const TileView to = line_of(step.out);
    const auto copy = [&](const TileView& from) {
      if (from.data == to.data) return;
      step.kernel(to, from, from, from, {1, tile.positions.count}, prefetcher_);
    };
    const std::byte* condition = line_of(step.in[0]).data;
    if (step.action == Step::Action::Choose) {
      copy(line_of(step.in[*condition != std::byte{0} ? 1 : 2]));
      continue;
    }
    std::int64_t position = 0;
    std::memcpy(&position, condition, sizeof position);
    const bool is_here = position >= tile.positions.first && position < tile.positions.end();
    const std::int64_t offset = is_here ? (position - tile.positions.first) * size : 0;
    const TileView first = line_of(step.in[1]);
    std::uint64_t picked = 0;
    std::memcpy(&picked, first.data + (first.repeats ? 0 : offset), size);
    copy(line_of(step.in[2]));
    if (is_here) std::memcpy(to.data + offset, &picked, size);
  }
}

void Interpreter::raise_alarm(const Step& step) const {
  const TileView& conditions = views_[step.in[0]];
  const std::int64_t count = conditions.repeats ? 1 : rows_.count;
  // All are 0 if the first is, and each equals the next.
  const std::byte* data = conditions.data;
  if (data[0] == std::byte{0} && std::memcmp(data, data + 1, count - 1) == 0) return;
  std::atomic_ref(*reinterpret_cast<std::uint32_t*>(base(step.index)))
      .store(1, std::memory_order_relaxed);
}

void Interpreter::load(const Step& step, Tile tile) {
  if (source_ != nullptr) {
    views_[step.out] = source_->load(step.index, tile, home(step.out));
    return;
  }
  const Access& access = code_.operands[step.index];
  if (transposed_piece_ != nullptr && step.index == code_.main) {
    views_[step.out].data = transposed_piece_;
    return;
  }
  const TileView buffer = home(step.out);
  if (buffer.line == 0) (tile.along ? tile.rows : tile.positions).count = 1;
  if (buffer.repeats) {
    Range& line = tile.along ? tile.positions : tile.rows;
    line.count = std::min(line.count, packet);
    return access.load(base(step.index), tile, buffer, prefetcher_);
  }
  TileView& view = views_[step.out];
  if (tiling_.run > 0 && step.index == code_.main) {
    view = access.runs_in_place(base(step.index), tile).value_or(buffer);
    lies_in_runs_ = view.data != buffer.data;
  } else {
    view = access.in_place(base(step.index), tile, false).value_or(buffer);
  }
  if (view.data == buffer.data) access.load(base(step.index), tile, buffer, prefetcher_);
  if (buffer.line == 0) view.line = 0;
}

void Interpreter::bind_output(const Step& step, const Tile& tile) {
  std::optional<TileView> view;
  if (source_ == nullptr && stores(step.out)) {
    view = code_.operands[step.index].in_place(base(step.index), tile, true);
  }
  if (view && code_.bypasses[step.index] == Bypass::IfAligned) {
    view->streams = (reinterpret_cast<std::intptr_t>(view->data) | view->line) % cache_line == 0;
    has_streamed_ |= view->streams;
  }
  views_[step.out] = view.value_or(home(step.out));
}

void Interpreter::store(const Step& step, const Tile& tile) {
  const int slot = step.in[0];
  const TileView& view = views_[slot];
  if (source_ != nullptr) return source_->store(step.index - code_.input_count, view.data);
  if (view.data != home(slot).data || !stores(slot)) return;
  const Access& output = code_.operands[step.index];
  if (code_.bypasses[step.index] != Bypass::ByCopy) {
    return output.store(base(step.index), tile, view, prefetcher_);
  }
  has_streamed_ = true;
  code_.isa->stream_lines(output.address(base(step.index), tile.rows.first, 0), view, tile.extent(),
                          output.size(), prefetcher_);
}

/// A fold of separated pixels reads a buffer. Memory would idle meanwhile, so its prefetches are
/// aimed at the pixels that follow the tile.
std::int64_t Interpreter::lead_of(const TileView& in, const Tile& tile) const {
  if (tiling_.streaming == Streaming::Rows) return stream_policy.lead_bytes;
  if (tiling_.streaming != Streaming::Pixels) return 0;
  const Access& main = code_.operands[code_.main];
  const std::byte* pixels = main.address(base(code_.main), tile.rows.first, tile.positions.first);
  return reinterpret_cast<std::intptr_t>(pixels) - reinterpret_cast<std::intptr_t>(in.data) +
         tile.rows.count * tile.positions.count * main.size();
}

/// Gives the kernel the tile's positions in as few ranges as it can take, and pushes each result.
void Interpreter::fold(const Step& step, const Tile& tile) {
  const Stack& stack = code_.stacks[step.index];
  const FoldKernel& kernel = stack.fold.kernel;
  FoldArgs args{{views_[step.in[0]], views_[step.in[1]], views_[step.in[2]]},
                tile.extent(),
                tile.positions.first,
                stack.fold.ranking,
                stack.fold.test};
  args.lead = stack.fold.is_slight ? 0 : lead_of(args.in[0], tile);
  std::int64_t& count = tile.along ? args.extent.width : args.extent.lines;
  while (!stacks_.is_settled(step.index, rows_.count)) {
    count = std::min(kernel.max_length, tile.positions.end() - args.position);
    if (kernel.ranges == FoldRanges::FullSubtrees) count = floor_pow2(count);
    const int depth = stacks_.depth(step.index);
    args.resumes = kernel.ranges == FoldRanges::Following && depth > 0;
    const States states = stacks_.level(step.index, args.resumes ? 0 : depth);
    lies_in_runs_ ? fold_runs(stack.fold, states, args) : kernel.fold(states, args, prefetcher_);
    if (!args.resumes) stacks_.push(step.index, rows_.count, count);
    args.position += count;
    if (args.position == tile.positions.end()) return;
    for (std::size_t i = 0; i < stack.fold.sources.size(); ++i) {
      TileView& in = args.in[i];
      in.data += count * (tile.along ? size_of(code_.slots[step.in[i]].type) : in.line);
    }
  }
}

/// Folds columns that lie in several runs, one run at a time. What a kernel writes past the states
/// of one run, the next run overwrites.
void Interpreter::fold_runs(const FoldChoice& fold, States states, FoldArgs args) {
  const std::int64_t stride = code_.operands[code_.main].kept().before_last().stride;
  const std::int64_t rows = std::exchange(args.extent.width, tiling_.run);
  for (std::int64_t row = 0; row < rows; row += tiling_.run) {
    if (row > 0) args.in[0].data += stride;
    fold.kernel.fold(states, args, prefetcher_);
    for (std::size_t i = 0; i < fold.fields.size(); ++i) {
      states[i] += tiling_.run * size_of(fold.fields[i]);
    }
  }
}

/// The workspace holds blocks, which hold pieces.
SavedStates Interpreter::states_of(std::int64_t piece) const {
  const auto [first, count] = split_block_;
  return {workspace_ + (first * tiling_.pieces + piece * count) * code_.state_bytes, split_block_};
}

}  // namespace treefold::cpu
