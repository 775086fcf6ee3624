// Turns fusion groups into steps, and decides where each tensor lies: in an input, in an output, in
// the workspace, or as a view of another tensor.
#include "program/steps.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "core/memory.hpp"
#include "ops/call.hpp"
#include "program/checks.hpp"
#include "program/fusion/group_task.hpp"

namespace treefold::program {
namespace {

/// Keeps tensors of the workspace in cache lines of their own.
constexpr std::int64_t buffer_alignment = 256;

/// The same elements under another shape, if strides can describe that.
std::optional<TensorView> reshaped(const TensorView& view, const Dims& shape) {
  TensorView result = view;
  result.shape = shape;
  result.byte_strides = Dims::filled(shape.size(), 0);
  if (view.size() == 0) return result;
  // Works from the last axis. The old axes that were taken so far leave a run of `left` elements,
  // `stride` apart, for the next new axes to divide.
  std::int64_t left = 1;
  std::int64_t stride = 0;
  for (int to = shape.size() - 1, from = view.rank(); to >= 0; --to) {
    while (left % shape[to] != 0) {
      if (view.shape[--from] == 1) continue;
      if (left == 1) stride = view.byte_strides[from];
      if (view.byte_strides[from] != stride * left) return std::nullopt;
      left *= view.shape[from];
    }
    result.byte_strides[to] = stride;
    stride *= shape[to];
    left /= shape[to];
  }
  return result;
}

/// Where a tensor lies. The view's address is made up, but has the right alignment.
struct StoredView {
  Address address;
  TensorView view;
};

class StepPlanner {
 public:
  StepPlanner(const Module& module, std::span<const TensorView> inputs)
      : module_(module),
        first_output_(static_cast<int>(inputs.size())),
        workspace_(first_output_ + static_cast<int>(module.outputs.size())),
        stored_(module.values.size()) {
    for (int i = 0; i < first_output_; ++i) stored_[module.inputs[i]] = {{i}, inputs[i]};
    claim_outputs();
  }

  ProgramSteps run(bool fuse) {
    for (const FusionGroup& group : find_groups(module_, fuse)) {
      group.is_graph ? add_graph(group) : add_statement(group.members[0].statement);
    }
    for (int buffer = first_output_; buffer < workspace_; ++buffer) {
      const ValueId value = module_.outputs[buffer - first_output_];
      if (stored_[value].address.buffer == buffer) continue;
      add_copy(value, {{buffer}, stand_in(module_.values[value].spec)});
    }
    const std::int64_t bytes = pack_workspace();
    return {std::move(steps_), bytes};
  }

 private:
  /// Has each output written straight to its buffer. If it is a reshape, that holds for the
  /// tensor behind it.
  void claim_outputs() {
    std::vector<ValueId> origin(module_.values.size());
    std::iota(origin.begin(), origin.end(), 0);
    for (const Statement& statement : module_.statements) {
      if (statement.opcode() != Opcode::Reshape) continue;
      origin[statement.results[0]] = origin[*statement.tensor("x")];
    }
    for (int buffer = first_output_; buffer < workspace_; ++buffer) {
      output_buffers_.try_emplace(origin[module_.outputs[buffer - first_output_]], buffer);
    }
  }

  /// Until `pack_workspace`, each temporary is a buffer of its own.
  StoredView temporary(const TensorSpec& spec) {
    const std::int64_t padded = add_bytes(spec.bytes(), buffer_alignment - 1);
    temporary_bytes_.push_back(padded - padded % buffer_alignment);
    return {{workspace_ + static_cast<int>(temporary_bytes_.size()) - 1}, stand_in(spec)};
  }

  const StoredView& allocate(ValueId value) {
    const TensorSpec& spec = module_.values[value].spec;
    const auto claimed = output_buffers_.find(value);
    const bool is_output = claimed != output_buffers_.end();
    return stored_[value] =
               is_output ? StoredView{{claimed->second}, stand_in(spec)} : temporary(spec);
  }

  StoredView add_copy(ValueId value, const StoredView& to) {
    const StoredView& from = stored_[value];
    steps_.push_back(
        {make_copy_task(from.view, to.view), {from.address, to.address}, {}, {value}, {value}});
    return to;
  }

  StoredView dense(ValueId value) {
    const TensorView& view = stored_[value].view;
    const bool is_ready =
        view.is_contiguous() && !view.byte_swapped && alignment_of(view.data) == max_alignment;
    return is_ready ? stored_[value] : add_copy(value, temporary(view.spec()));
  }

  void add_graph(const FusionGroup& group) {
    Step step;
    std::vector<TensorView> views;
    const auto add = [&](const StoredView& stored) {
      step.operands.push_back(stored.address);
      views.push_back(stored.view);
    };
    for (const TensorUse& use : group.loads) add(stored_[step.reads.emplace_back(use.value)]);
    for (const TensorUse& use : group.stores) add(allocate(step.writes.emplace_back(use.value)));
    for (const Member& member : group.members) step.statements.push_back(member.statement);
    step.task = make_task(module_, group, views);
    steps_.push_back(std::move(step));
  }

  void add_statement(int index) {
    const Statement& statement = module_.statements[index];
    const ValueId x = *statement.tensor("x");
    if (statement.opcode() == Opcode::Slice) return add_slice(statement, stored_[x]);
    if (statement.opcode() == Opcode::Reshape) return add_reshape(statement.results[0], x);

    Step step{.statements = {index}, .reads = {x}, .writes = statement.results};
    if (statement.opcode() == Opcode::Reduce) {
      ReduceOptions options = reduce_options(module_, statement);
      const Reduction op = statement.function->reduction;
      step.operands = {stored_[x].address};
      for_each_tensor_option(options, [&](const OptionInfo& option, TensorView& view) {
        const StoredView& stored =
            stored_[step.reads.emplace_back(*statement.tensor(option.program_name))];
        step.operands.push_back(stored.address);
        view = stored.view;
      });
      step.task = ops::make_task(ops::check_call(op, stored_[x].view, options), options);
    } else {
      step.task = AllReduceTask{index};
      step.operands = {dense(x).address};
    }
    for (const ValueId result : step.writes) step.operands.push_back(allocate(result).address);
    steps_.push_back(std::move(step));
  }

  void add_slice(const Statement& statement, const StoredView& whole) {
    const auto [axis, start, length] = slice_range(module_, statement);
    StoredView& part = stored_[statement.results[0]] = whole;
    part.view.shape[axis] = length;
    if (part.view.size() == 0) return;
    const std::int64_t offset = start * whole.view.byte_strides[axis];
    part.address.offset += offset;
    part.view.data = advance(whole.view.data, offset);
  }

  void add_reshape(ValueId result, ValueId source) {
    const Dims& shape = module_.shape_of(result);
    const StoredView from = reshaped(stored_[source].view, shape) ? stored_[source] : dense(source);
    stored_[result] = {from.address, reshaped(from.view, shape).value()};
  }

  /// Gives each temporary the smallest free block that holds it, and returns the bytes used.
  std::int64_t pack_workspace() {
    std::vector<int> uses_left(temporary_bytes_.size());
    for (const Step& step : steps_) {
      for (const Address& operand : step.operands) {
        if (operand.buffer >= workspace_) ++uses_left[operand.buffer - workspace_];
      }
    }
    using Block = std::pair<std::int64_t, std::int64_t>;  // A size and an offset.
    std::vector<std::optional<Block>> blocks(temporary_bytes_.size());
    std::multimap<std::int64_t, std::int64_t> free;
    std::int64_t end = 0;
    const auto take = [&](std::int64_t bytes) -> Block {
      if (const auto fit = free.lower_bound(bytes); fit != free.end()) {
        const auto node = free.extract(fit);
        return {node.key(), node.mapped()};
      }
      return {bytes, std::exchange(end, add_bytes(end, bytes))};
    };
    for (Step& step : steps_) {
      std::vector<Block> released;
      for (Address& operand : step.operands) {
        const int id = operand.buffer - workspace_;
        if (id < 0) continue;
        if (!blocks[id]) blocks[id] = take(temporary_bytes_[id]);
        operand = {workspace_, operand.offset + blocks[id]->second};
        if (--uses_left[id] == 0) released.push_back(*blocks[id]);
      }
      free.insert(released.begin(), released.end());
    }
    return end;
  }

  const Module& module_;
  int first_output_;  ///< These two are numbers of buffers; see `runtime::Address`.
  int workspace_;
  std::vector<StoredView> stored_;
  std::map<ValueId, int> output_buffers_;
  std::vector<std::int64_t> temporary_bytes_;
  std::vector<Step> steps_;
};

}  // namespace

std::int64_t add_bytes(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorKind::OutOfMemory, "the program's tensors need more than 2^63 bytes");
  }
  return sum;
}

ProgramSteps plan_steps(const Module& module, std::span<const TensorView> inputs, bool fuse) {
  return StepPlanner(module, inputs).run(fuse);
}

}  // namespace treefold::program
