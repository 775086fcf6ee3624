#include "backend/cpu/schedule/retry.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/rare_rows.hpp"

namespace treefold::cpu {
namespace {

using backend::Executable;

/// The part of an alarm that is the same in every row, such as a test of a weight. It is a task of
/// one row, on the same inputs, whose output is a bool.
struct SharedAlarm {
  std::unique_ptr<Executable> executable;
  std::vector<std::int64_t> offsets;  ///< To add to the address of each input.

  bool is_raised(std::span<void* const> operands, void* workspace, Stream stream) const {
    std::array<void*, graph::max_operands> own{};
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      own[i] = static_cast<std::byte*>(operands[i]) + offsets[i];
    }
    bool raised = false;
    own[offsets.size()] = &raised;
    executable->run(std::span(own).first(offsets.size() + 1), workspace, stream);
    return raised;
  }
};

class Retry final : public Executable {
 public:
  Retry(std::optional<SharedAlarm> shared, std::unique_ptr<Executable> usual,
        std::unique_ptr<Executable> full, int flag)
      : shared_(std::move(shared)), usual_(std::move(usual)), full_(std::move(full)), flag_(flag) {}

  backend::Schedule schedule() const override { return usual_->schedule(); }

  std::string source() const override {
    return usual_->source() + "after an alarm:\n" + full_->source();
  }

  std::size_t workspace_bytes() const override {
    return std::max({usual_->workspace_bytes(), full_->workspace_bytes(),
                     shared_ ? shared_->executable->workspace_bytes() : 0});
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::uint32_t alarm = shared_ && shared_->is_raised(operands, workspace, stream) ? 1 : 0;
    std::array<void*, graph::max_operands + 1> with_flag{};
    std::ranges::copy(operands.first(flag_), with_flag.begin());
    with_flag[flag_] = &alarm;
    std::ranges::copy(operands.subspan(flag_), with_flag.begin() + flag_ + 1);
    if (alarm == 0) usual_->run(std::span(with_flag).first(operands.size() + 1), workspace, stream);
    if (alarm != 0) full_->run(operands, workspace, stream);
  }

 private:
  std::optional<SharedAlarm> shared_;
  std::unique_ptr<Executable> usual_;
  std::unique_ptr<Executable> full_;
  int flag_;
};

/// Gives the alarm its flag as a last input, and returns that input's number. Every executable
/// hands its inputs on to those that it is made of, so the flag reaches whichever finishes the
/// rows.
int add_flag(graph::FoldTask& task) {
  auto& [graph, layout] = task;
  const auto flag = static_cast<int>(graph.inputs().size());
  graph.input(DType::UInt32, graph::Scope::Row);
  graph.set_alarm({graph.alarm()->condition, flag});
  layout.operands.insert(layout.operands.begin() + flag,
                         {.alignment = size_of(DType::UInt32),
                          .kept_strides = Dims::filled(layout.kept.size(), 0),
                          .reduced_strides = Dims::filled(layout.reduced.size(), 0)});
  if (layout.main >= flag) ++layout.main;
  return flag;
}

bool is_same_in_every_row(const graph::FoldTask& task, graph::Value value) {
  const std::vector<bool> needed = task.graph.needed_by(std::array{value}, true);
  for (std::size_t i = 0; i < task.graph.inputs().size(); ++i) {
    const Dims& strides = task.layout.operands[i].kept_strides;
    if (needed[task.graph.inputs()[i]] && strides != Dims::filled(strides.size(), 0)) return false;
  }
  return true;
}

/// Takes the alarm's last condition out of the task, if one row can answer it for all.
std::optional<SharedAlarm> take_shared_alarm(graph::FoldTask& task, const CompileFold& compile) {
  constexpr std::int64_t fewest_rows = 4;  // That repay a second run of the interpreter.
  const graph::Node either = task.graph[task.graph.alarm()->condition];
  if (task.layout.rows < fewest_rows || task.layout.is_window() || either.op != graph::Op::Max ||
      !is_same_in_every_row(task, either.args[1])) {
    return std::nullopt;
  }
  graph::Graph one_row;
  std::vector<graph::Value> copies = one_row.copy_inputs(task.graph);
  one_row.output(one_row.import(task.graph, either.args[1], copies));

  const graph::TaskInfo info = task.info();
  Dims shape = info.shape;
  for (int axis = 0; axis < shape.size(); ++axis)
    shape[axis] = info.reduced[axis] ? shape[axis] : 1;
  SharedAlarm shared;
  std::vector<TensorView> views;
  for (const graph::TaskOperand& input : std::span(info.operands).first(info.inputs)) {
    TensorView& view = views.emplace_back(input.view);
    for (int axis = 0; axis < shape.size(); ++axis) {
      view.shape[axis] = std::min(view.shape[axis], shape[axis]);
    }
    shared.offsets.push_back(input.offset);
  }
  views.push_back(TensorView::contiguous(nullptr, DType::Bool, {}));
  shared.executable = compile(graph::make_fold_task(one_row, shape, info.reduced, views));

  task.graph.set_alarm({either.args[0]});
  task.graph = task.graph.pruned();
  return shared;
}

}  // namespace

std::unique_ptr<Executable> with_retry(const graph::FoldTask& task, const CompileFold& compile) {
  std::optional<graph::FoldTask> usual = graph::usual_task(task);
  if (!usual || task.graph.operand_count() > graph::max_operands) return compile(task);
  std::optional<SharedAlarm> shared = take_shared_alarm(*usual, compile);
  const int flag = add_flag(*usual);
  return std::make_unique<Retry>(std::move(shared), compile(*usual), compile(task), flag);
}

}  // namespace treefold::cpu
