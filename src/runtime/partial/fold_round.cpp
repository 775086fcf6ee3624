#include "runtime/partial/fold_round.hpp"

#include <atomic>
#include <limits>
#include <utility>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "graph/split.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold::runtime {
namespace {

/// With more rows, a task's vectors make up for the cost of running it.
constexpr std::int64_t most_rows_joined_on_host = 256;

/// A range has up to two subtrees for each bit of its length.
constexpr std::int64_t greatest_block_bytes = std::numeric_limits<std::int64_t>::max() / 256;

std::atomic<std::uint64_t> next_round_id{0};

template <typename Views>
void extend(std::vector<TensorView>& operands, const Views& more) {
  operands.insert(operands.end(), more.begin(), more.end());
}

/// One task for each subtree of a range.
struct SubtreeTasks : std::vector<PreparedTask> {
  bool is_provisional() const { return std::ranges::any_of(*this, &PreparedTask::is_provisional); }
};

struct FinishTask : PreparedTask {
  using PreparedTask::PreparedTask;
  std::vector<DType> results;
};

}  // namespace

FoldRound::FoldRound(const graph::Graph& graph, const Dims& shape, AxisSet reduced, int round)
    : id_(next_round_id.fetch_add(1, std::memory_order_relaxed)),
      graph_(graph.pruned()),
      rows_(reduced_shape(shape, reduced, /*keepdims=*/true)),
      reduced_(reduced),
      round_(round),
      rounds_(graph_.rounds()),
      is_associative_(graph_.is_associative(round)),
      types_(graph::state_types(graph_, round)) {
  for (graph::Value value = 0; value < graph_.size(); ++value) {
    reads_positions_ |= graph_[value].op == graph::Op::Position;
  }
  for (const DType type : types_) {
    const std::int64_t bytes = TensorSpec{type, rows_}.bytes();
    if (bytes > greatest_block_bytes - block_bytes_) {
      fail(ErrorKind::InvalidArgument, "the state of shape {} is too large", to_string(rows_));
    }
    offsets_.push_back(block_bytes_);
    block_bytes_ += round_up(bytes, max_alignment);
  }
  if (element_count(rows_) > most_rows_joined_on_host) return;
  auto offset = offsets_.begin();
  for (const graph::Value fold : graph_.folds()) {
    const graph::Node& node = graph_[fold];
    if (node.round != round) continue;
    HostJoin& added = host_joins_.emplace_back(
        HostJoin{host_join_kernel(node.combiner(), node.type), element_count(rows_), {}});
    for (int i = 0; i < numerics::field_count(node.combiner()); ++i) added.offsets[i] = *offset++;
  }
}

std::vector<TensorView> FoldRound::fields(const void* block, Device device) const {
  std::vector<TensorView> views;
  views.reserve(types_.size());
  for (std::size_t field = 0; field < types_.size(); ++field) {
    views.push_back(
        TensorView::contiguous(advance(block, offsets_[field]), types_[field], rows_, device));
  }
  return views;
}

void FoldRound::add_fields(std::vector<void*>& pointers, const void* block) const {
  for (const std::int64_t offset : offsets_) pointers.push_back(advance(block, offset));
}

std::int64_t FoldRound::count_subtrees(const PieceRange& range) const {
  std::int64_t count = 0;
  for_each_subtree(range, [&](graph::Window /*subtree*/) { ++count; });
  return count;
}

void FoldRound::fold(const PieceRange& range, const Dims& shape, std::int64_t skipped,
                     std::span<const TensorView> inputs, std::span<const Tensor> earlier,
                     void* blocks, const ExecutionOptions& execution) const {
  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::Piece);
    key.add(id_);
    // Pieces that are cut alike share their tasks, unless these need to know where they lie.
    key.add(count_subtrees(range));
    for_each_subtree(range, [&](graph::Window subtree) { key.add(subtree.length); });
    key.add(reads_positions_ ? range.first : 0);
    key.add(skipped);
    key.add(range.total);
    key.add(shape);
    key.add(execution);
    for (const TensorView& input : inputs) key.add(input);
    for (const Tensor& state : earlier) key.add(alignment_of(state.data()));
  };
  const auto tasks = PlanCache::of_this_thread().get(write_key, [&] {
    std::vector<TensorView> operands(inputs.begin(), inputs.end());
    extend(operands, earlier);
    extend(operands, fields(blocks, execution.device));
    auto made = std::make_shared<SubtreeTasks>();
    for_each_subtree(range, [&](graph::Window subtree) {
      // A part of the domain runs as a window, which keeps the reduced axes in their order. The
      // whole needs none, and its axes may then be sorted if the fold allows it.
      std::optional<graph::Window> window;
      if (subtree.length < positions_in(shape)) {
        window = {skipped + (subtree.first - range.first), subtree.length};
      }
      const graph::Graph part =
          graph::graph_for_piece(graph_, round_, subtree.first, range.total.value_or(-1));
      made->emplace_back(graph::make_fold_task(part, shape, reduced_, operands, window), execution);
    });
    return made;
  });

  std::vector<void*> pointers;
  pointers.reserve(inputs.size() + earlier.size() + offsets_.size());
  for (const TensorView& input : inputs) pointers.push_back(input.data);
  for (const Tensor& state : earlier) pointers.push_back(state.data());
  for (const PreparedTask& task : *tasks) {
    pointers.resize(inputs.size() + earlier.size());
    add_fields(pointers, std::exchange(blocks, advance(blocks, block_bytes_)));
    task.run(pointers, execution.stream);
  }
}

void FoldRound::join(const void* pair, void* parent, const ExecutionOptions& execution) const {
  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::Join);
    key.add(id_);
    key.add(execution);
  };
  const auto task = PlanCache::of_this_thread().get(write_key, [&] {
    const std::int64_t rows = element_count(rows_);
    std::vector<TensorView> operands;
    for (const TensorView& field : fields(pair, execution.device)) {
      operands.push_back(TensorView::strided(field.data, field.dtype, {2, rows},
                                             {block_bytes_ / size_of(field.dtype), 1},
                                             field.device));
    }
    for (const TensorView& field : fields(parent, execution.device)) {
      operands.push_back(field.reshape({1, rows}));
    }
    const graph::Graph merge = graph::graph_for_merge(graph_, round_);
    return std::make_shared<PreparedTask>(
        graph::make_fold_task(merge, {2, rows}, AxisSet(1), operands), execution);
  });
  std::vector<void*> pointers;
  add_fields(pointers, pair);
  add_fields(pointers, parent);
  task->run(pointers, execution.stream);
}

std::vector<Tensor> FoldRound::finish(std::int64_t length, std::span<const TensorView> inputs,
                                      std::span<const Tensor> earlier, const void* block,
                                      const ExecutionOptions& execution) const {
  const int input_count = static_cast<int>(graph_.inputs().size());
  const auto is_read = [&](int input) { return graph_.operand_scope(input) == graph::Scope::Row; };
  std::vector<void*> pointers;
  pointers.reserve(input_count + earlier.size() + offsets_.size() + graph_.outputs().size());
  for (int input = 0; input < input_count; ++input) {
    ensure(!is_read(input) || std::cmp_less(input, inputs.size()), "a row's input is given");
    pointers.push_back(is_read(input) ? inputs[input].data : nullptr);
  }
  if (length > 0) {
    for (const Tensor& state : earlier) pointers.push_back(state.data());
    add_fields(pointers, block);
  }

  const auto write_key = [&](PlanKey& key) {
    key.add(PlanOf::Finish);
    key.add(id_);
    key.add(length);
    key.add(execution);
    for (int input = 0; input < input_count; ++input) {
      if (is_read(input)) key.add(inputs[input]);
    }
    for (const Tensor& state : earlier) key.add(alignment_of(state.data()));
  };
  const auto task = PlanCache::of_this_thread().get(write_key, [&] {
    const auto dense = [&](DType type, const Dims& shape) {
      return TensorView::contiguous(nullptr, type, shape, execution.device);
    };
    std::vector<TensorView> operands;
    for (int input = 0; input < input_count; ++input) {
      operands.push_back(is_read(input) ? inputs[input] : dense(graph_.operand_type(input), {}));
    }
    if (length > 0) {
      extend(operands, earlier);
      extend(operands, fields(block, execution.device));
    }
    const graph::Graph rest = length > 0
                                  ? graph::graph_for_finish(graph_, graph::Scope::Row, length)
                                  : graph::without_positions(graph_);
    std::vector<DType> types;
    for (const graph::Graph::Output& output : rest.outputs()) {
      operands.push_back(dense(types.emplace_back(rest[output.value].type), rows_));
    }
    auto made = std::make_shared<FinishTask>(graph::make_fold_task(rest, rows_, reduced_, operands),
                                             execution);
    made->results = std::move(types);
    return made;
  });

  std::vector<Tensor> results;
  results.reserve(task->results.size());
  for (const DType type : task->results) {
    results.push_back(Tensor::empty({type, rows_}, execution.device, execution.stream));
    pointers.push_back(results.back().data());
  }
  task->run(pointers, execution.stream);
  return results;
}

}  // namespace treefold::runtime
