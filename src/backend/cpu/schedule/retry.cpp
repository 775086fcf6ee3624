#include "backend/cpu/schedule/retry.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/rare_rows.hpp"

namespace treefold::cpu {
namespace {

using backend::Executable;

class Retry final : public Executable {
 public:
  Retry(std::unique_ptr<Executable> usual, std::unique_ptr<Executable> full, int flag)
      : usual_(std::move(usual)), full_(std::move(full)), flag_(flag) {}

  backend::Schedule schedule() const override { return usual_->schedule(); }

  std::string source() const override {
    return usual_->source() + "after an alarm:\n" + full_->source();
  }

  std::size_t workspace_bytes() const override {
    return std::max(usual_->workspace_bytes(), full_->workspace_bytes());
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::uint32_t alarm = 0;
    std::array<void*, graph::max_operands + 1> with_flag{};
    std::ranges::copy(operands.first(flag_), with_flag.begin());
    with_flag[flag_] = &alarm;
    std::ranges::copy(operands.subspan(flag_), with_flag.begin() + flag_ + 1);
    usual_->run(std::span(with_flag).first(operands.size() + 1), workspace, stream);
    if (alarm != 0) full_->run(operands, workspace, stream);
  }

 private:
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

}  // namespace

std::unique_ptr<Executable> with_retry(const graph::FoldTask& task, const CompileFold& compile) {
  std::optional<graph::FoldTask> usual = graph::usual_task(task);
  if (!usual || task.graph.operand_count() > graph::max_operands) return compile(task);
  const int flag = add_flag(*usual);
  return std::make_unique<Retry>(compile(*usual), compile(task), flag);
}

}  // namespace treefold::cpu
