#include "runtime/partial/partial_fold.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "graph/rare_rows.hpp"
#include "graph/split.hpp"

namespace treefold::runtime {
namespace {

template <typename Views>
void extend(std::vector<TensorView>& operands, const Views& more) {
  operands.insert(operands.end(), more.begin(), more.end());
}

}  // namespace

PartialFold::PartialFold(const graph::Graph& graph, const Dims& shape, AxisSet reduced,
                         const ExecutionOptions& execution, Extent extent, int round,
                         std::vector<Tensor> earlier)
    : graph_(std::make_shared<const graph::Graph>(graph.pruned())),
      rows_(reduced_shape(shape, reduced, /*keepdims=*/true)),
      reduced_(reduced),
      execution_(execution),
      end_(extent.first),
      total_(extent.total),
      round_(round),
      earlier_(std::move(earlier)),
      associative_(graph_->is_associative(round)),
      types_(graph::state_types(*graph_, round)) {
  for (const DType type : types_) {
    const std::int64_t bytes = TensorSpec{type, rows_}.bytes();
    if (bytes > std::numeric_limits<std::int64_t>::max() / 2 - block_bytes_) {
      fail(ErrorKind::InvalidArgument, "the state of shape {} is too large", to_string(rows_));
    }
    offsets_.push_back(block_bytes_);
    block_bytes_ += round_up(bytes, max_alignment);
  }
}

PartialFold PartialFold::restarted(std::int64_t first) const {
  PartialFold fold = *this;
  fold.subtrees_.clear();
  fold.end_ = first;
  return fold;
}

void PartialFold::append(const Dims& shape, std::span<const TensorView> inputs,
                         std::optional<graph::Window> window) {
  const graph::Window piece = window.value_or(graph::Window{0, reduced_length(shape, reduced_)});
  const std::int64_t start = end_;
  for (const graph::Window range : cut({start, piece.length})) {
    Tensor block = new_block();
    std::vector<TensorView> operands(inputs.begin(), inputs.end());
    extend(operands, earlier_);
    extend(operands, fields(block));
    // Any part of the piece runs as a window, which keeps the reduced axes in their order. A whole
    // piece needs none, and its axes may then be sorted if the fold allows it.
    std::optional<graph::Window> part = window;
    if (range.length < piece.length) part = {piece.first + (range.first - start), range.length};
    run_graph(graph::graph_for_piece(*graph_, round_, range.first, total_.value_or(-1)), shape,
              reduced_, operands, execution_, part);
    append({range, std::move(block)});
  }
}

void PartialFold::append(Subtree subtree) {
  ensure(subtree.range.first == end_, "a subtree must start where the range ends");
  end_ += subtree.range.length;
  subtrees_.push_back(std::move(subtree));
  join_siblings();
}

std::vector<Tensor> PartialFold::states() const {
  PartialFold whole = *this;
  whole.total_ = end_;
  whole.join_siblings();
  ensure(whole.subtrees_.size() == 1 && whole.subtrees_[0].range.first == 0,
         "only a whole row has a finished state");
  const Tensor& block = whole.subtrees_[0].block;
  std::vector<Tensor> list;
  for (const TensorView& field : fields(block)) list.emplace_back(block.owner(), field);
  return list;
}

std::vector<Tensor> PartialFold::finish(std::span<const TensorView> inputs) const {
  std::vector<TensorView> operands;
  for (int input = 0; std::cmp_less(input, graph_->inputs().size()); ++input) {
    const TensorView unread =
        TensorView::contiguous(nullptr, graph_->operand_type(input), {}, execution_.device);
    const bool is_read = graph_->operand_scope(input) == graph::Scope::Row;
    ensure(!is_read || std::cmp_less(input, inputs.size()), "an input of row scope is missing");
    operands.push_back(is_read ? inputs[input] : unread);
  }

  const bool is_empty = end_ == 0;
  const graph::Graph rest = is_empty ? graph::without_positions(*graph_)
                                     : graph::graph_for_finish(*graph_, graph::Scope::Row, end_);
  const std::vector<Tensor> last = is_empty ? std::vector<Tensor>{} : states();
  if (!is_empty) extend(operands, earlier_);
  extend(operands, last);

  std::vector<Tensor> results;
  for (const graph::Graph::Output& output : rest.outputs()) {
    results.push_back(
        Tensor::empty({rest[output.value].type, rows_}, execution_.device, execution_.stream));
  }
  extend(operands, results);
  run_graph(rest, rows_, reduced_, operands, execution_);
  return results;
}

std::vector<graph::Window> PartialFold::cut(graph::Window range) const {
  std::vector<graph::Window> ranges;
  const std::int64_t end = range.first + range.length;
  for (std::int64_t first = range.first; first < end; first += ranges.back().length) {
    ranges.push_back({first, longest_subtree(first, end)});
  }
  return ranges;
}

Tensor PartialFold::new_block() const {
  return Tensor::empty({DType::UInt8, {block_bytes_}}, execution_.device, execution_.stream);
}

std::vector<TensorView> PartialFold::fields(const TensorView& block) const {
  std::vector<TensorView> views;
  views.reserve(types_.size());
  for (std::size_t field = 0; field < types_.size(); ++field) {
    views.push_back(TensorView::contiguous(advance(block.data, offsets_[field]), types_[field],
                                           rows_, block.device));
  }
  return views;
}

// The length of the longest subtree that starts at `first` and ends by `end`. A subtree's width is
// a power of two that divides its start, and only the end of the row can cut it short.
std::int64_t PartialFold::longest_subtree(std::int64_t first, std::int64_t end) const {
  const std::int64_t room = end - first;
  if (associative_) return room;
  const std::int64_t fitting = end == total_ ? room : floor_pow2(room);
  return first == 0 ? fitting : std::min(fitting, first & -first);
}

// Two adjacent subtrees that together make a subtree are its children.
void PartialFold::join_siblings() {
  while (subtrees_.size() > 1) {
    Subtree& left = subtrees_[subtrees_.size() - 2];
    const std::int64_t length = end_ - left.range.first;
    if (longest_subtree(left.range.first, end_) != length) return;
    left = {{left.range.first, length}, combine(left.block, subtrees_.back().block)};
    subtrees_.pop_back();
  }
}

Tensor PartialFold::combine(const Tensor& left, const Tensor& right) {
  Tensor parent = new_block();
  if (block_bytes_ == 0) return parent;
  const Tensor pair =
      Tensor::empty({DType::UInt8, {2 * block_bytes_}}, execution_.device, execution_.stream);
  copy(left, pair.view().slice(0, 0, block_bytes_), execution_.stream);
  copy(right, pair.view().slice(0, block_bytes_, block_bytes_), execution_.stream);

  const std::int64_t rows = element_count(rows_);
  std::vector<TensorView> operands;
  for (const TensorView& field : fields(pair)) {
    operands.push_back(TensorView::strided(field.data, field.dtype, {2, rows},
                                           {block_bytes_ / size_of(field.dtype), 1}, field.device));
  }
  for (const TensorView& field : fields(parent)) operands.push_back(field.reshape({1, rows}));

  if (!combine_) {
    const AxisSet first_axis(1);
    combine_.emplace(graph::make_fold_task(graph::graph_for_merge(*graph_, round_), {2, rows},
                                           first_axis, operands),
                     execution_);
  }
  std::vector<void*> pointers(operands.size());
  std::ranges::transform(operands, pointers.begin(), &TensorView::data);
  combine_->run(pointers, execution_.stream);
  return parent;
}

std::vector<Tensor> run_usual_graph_first(
    const graph::Graph& full, Stream stream,
    const std::function<std::vector<Tensor>(const graph::Graph&)>& run) {
  const std::optional<graph::Graph> usual = graph::usual_graph(full);
  if (!usual) return run(full);
  std::vector<Tensor> results = run(*usual);
  const Tensor alarms = copy_to(results.back(), Device{}, stream);
  const std::span<const char> rows(alarms.data<char>(), alarms.view().size());
  if (std::ranges::count(rows, 0) < std::ssize(rows)) return run(full);
  results.pop_back();
  return results;
}

}  // namespace treefold::runtime
