#include "runtime/partial/partial_fold.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/memory.hpp"
#include "graph/rare_rows.hpp"
#include "runtime/transfer.hpp"

namespace treefold::runtime {
namespace {

/// A stack that grows takes room for this much more, so that small blocks seldom move.
constexpr std::int64_t spare_stack_bytes = 512;

std::vector<FoldRound> rounds_of(const graph::Graph& graph, const Dims& shape, AxisSet reduced) {
  std::vector<FoldRound> rounds;
  for (int round = 1; round <= graph.rounds(); ++round) {
    rounds.emplace_back(graph, shape, reduced, round);
  }
  return rounds;
}

bool has_alarm(const Tensor& alarms, Stream stream) {
  if (alarms.device() != Device{}) return has_alarm(copy_to(alarms, Device{}, stream), stream);
  return std::ranges::any_of(std::span(alarms.data<char>(), alarms.view().size()),
                             [](char alarm) { return alarm != 0; });
}

}  // namespace

inline std::byte* PartialFold::block(std::int64_t index) const {
  return static_cast<std::byte*>(advance(memory_.get(), index * round_->block_bytes()));
}

inline bool PartialFold::joins_on_host() const {
  return execution_.device.kind == DeviceKind::Cpu && round_->has_few_rows();
}

void PartialFold::resize(std::int64_t capacity) {
  const Device device = execution_.device;
  const std::int64_t bytes = round_->block_bytes();
  std::shared_ptr<void> memory = allocate_bytes(capacity * bytes, device, execution_.stream);
  copy_bytes(memory.get(), device, memory_.get(), device, subtrees_ * bytes, execution_.stream);
  memory_ = std::move(memory);
  capacity_ = capacity;
}

inline void PartialFold::reserve(std::int64_t blocks) {
  if (blocks <= capacity_) return;
  resize(blocks + spare_stack_bytes / std::max<std::int64_t>(round_->block_bytes(), 1));
}

std::shared_ptr<void> PartialFold::take_blocks() && {
  const bool is_wasteful = (capacity_ - subtrees_) * round_->block_bytes() > spare_stack_bytes;
  if (is_wasteful || !memory_) resize(subtrees_);
  return std::move(memory_);
}

void* PartialFold::extend_empty(std::int64_t length) {
  range_.length = length;
  const std::int64_t subtrees = round_->count_subtrees(range_);
  resize(subtrees);
  subtrees_ = subtrees;
  return memory_.get();
}

void PartialFold::append(const Dims& shape, std::span<const TensorView> inputs,
                         std::optional<graph::Window> window) {
  const graph::Window piece = window.value_or(graph::Window{0, round_->positions_in(shape)});
  append_written(piece.length, [&](const PieceRange& range, void* blocks) {
    round_->fold(range, shape, piece.first, inputs, earlier_, blocks, execution_);
  });
}

// The subtree from `start` to the end of the range is a right child if it is as long as its start
// allows, or ends the row. Its sibling is then the subtree before it, if the range holds all of
// that. This gives the sibling's length, or else 0.
inline std::int64_t PartialFold::sibling_width(std::int64_t start) const {
  if (round_->is_associative()) return start - range_.first;
  const std::int64_t width = start & -start;
  const bool is_right_child = range_.end() - start == width || range_.end() == range_.total;
  return is_right_child && start - width >= range_.first ? width : 0;
}

// The last subtree begins at `start`.
inline void PartialFold::join_siblings(std::int64_t start) {
  for (std::int64_t width = 0; (width = sibling_width(start)) > 0; start -= width, --subtrees_) {
    if (joins_on_host()) {
      round_->join_on_host(block(subtrees_ - 2), block(subtrees_ - 1));
    } else {
      join_by_task();
    }
  }
}

void PartialFold::join_by_task() {
  reserve(subtrees_ + 1);  // A task cannot write over its input.
  round_->join(block(subtrees_ - 2), block(subtrees_), execution_);
  copy_bytes(block(subtrees_ - 2), execution_.device, block(subtrees_), execution_.device,
             round_->block_bytes(), execution_.stream);
}

void PartialFold::append_blocks(const void* blocks, Device device, std::int64_t length) {
  const DefaultFloatEnvironment environment;
  const std::int64_t bytes = round_->block_bytes();
  const bool is_direct = joins_on_host() && device.kind == DeviceKind::Cpu;
  round_->for_each_subtree(next_range(length), [&](graph::Window subtree) {
    const auto* next = static_cast<const std::byte*>(std::exchange(blocks, advance(blocks, bytes)));
    range_.length += subtree.length;
    const std::int64_t width = is_direct ? sibling_width(subtree.first) : 0;
    if (width > 0) {
      round_->join_on_host(block(subtrees_ - 1), next);
      return join_siblings(subtree.first - width);
    }
    reserve(subtrees_ + 1);
    std::byte* const top = block(subtrees_++);
    if (is_direct) {
      std::memcpy(top, next, bytes);
    } else {
      copy_bytes(top, execution_.device, next, device, bytes, execution_.stream);
      join_siblings(subtree.first);
    }
  });
}

void PartialFold::join_all() {
  ensure(range_.first == 0, "only a whole row has a finished state");
  if (subtrees_ <= 1) return;
  const DefaultFloatEnvironment environment;
  const std::int64_t end = range_.end();
  range_.total = end;
  join_siblings(end - (end & -end));
}

std::vector<Tensor> PartialFold::states() {
  join_all();
  std::vector<Tensor> list;
  for (const TensorView& field : round_->fields(blocks(), execution_.device)) {
    list.emplace_back(memory_, field);
  }
  return list;
}

std::vector<Tensor> PartialFold::finish(std::span<const TensorView> inputs) {
  join_all();
  return round_->finish(range_.length, inputs, earlier_, blocks(), execution_);
}

PiecewiseGraph::PiecewiseGraph(const graph::Graph& full, const Dims& shape, AxisSet reduced)
    : full_(rounds_of(full, shape, reduced)) {
  if (const auto usual = graph::usual_graph(full)) usual_ = rounds_of(*usual, shape, reduced);
}

std::vector<Tensor> PiecewiseGraph::run(std::span<const TensorView> inputs, Stream stream,
                                        const FoldAll& fold_all) const {
  const auto run_rounds = [&](std::span<const FoldRound> rounds) {
    std::vector<Tensor> earlier;
    for (const FoldRound& round : rounds.first(rounds.size() - 1)) {
      std::ranges::move(fold_all(round, earlier).states(), std::back_inserter(earlier));
    }
    return fold_all(rounds.back(), earlier).finish(inputs);
  };
  if (usual_.empty()) return run_rounds(full_);
  std::vector<Tensor> results = run_rounds(usual_);
  if (has_alarm(results.back(), stream)) return run_rounds(full_);
  results.pop_back();
  return results;
}

}  // namespace treefold::runtime
