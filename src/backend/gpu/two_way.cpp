// Runs a two-way task as two folds. The first is the rows' own, whose blocks also leave the column
// sums of their rows in the workspace (kernels/column_sums.cl). The second merges those.
#include "backend/gpu/two_way.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backend/gpu/fold.hpp"
#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/traits.hpp"
#include "core/memory.hpp"

namespace treefold::gpu {
namespace {

/// The most turns that shared memory has room for, as long as the blocks still fill the device
/// evenly. Each halving doubles the sums that go through memory.
int choose_turn_levels(const TaskTraits& traits, const Schedule& s) {
  const TwoWayPolicy& policy = two_way_policy;
  const std::int64_t slots = std::int64_t{traits.units} * s.resident_blocks;
  const std::int64_t room = policy.shared_bytes / s.resident_blocks - policy.other_shared_bytes;
  int best = 0;
  double least = policy.max_cost;
  for (Schedule trial = s; trial.counter_bytes() <= room; ++trial.turn_levels) {
    const auto blocks = static_cast<double>(trial.blocks(traits.layout));
    const double waves = blocks / static_cast<double>(slots);
    const double sums_cost =
        policy.sum_bytes * s.sums / (3.0 * traits.size) / (s.groups_per_block << trial.turn_levels);
    const double cost = std::ceil(waves) / waves * (1 + sums_cost);
    if (cost < least) std::tie(best, least) = std::pair(trial.turn_levels, cost);
  }
  return best;
}

std::optional<Schedule> schedule_turns(const TaskTraits& traits, int sums) {
  const TwoWayPolicy& policy = two_way_policy;
  const bool is_light = sums == 1 && traits.size == 2;
  const int threads = is_light ? 2 * policy.threads : policy.threads;
  Schedule s{.depth = vector_bytes / traits.size,
             .loads = is_light ? policy.loads / 2 : policy.loads,
             .sums = sums};
  const std::int64_t row_threads = ceil_pow2(traits.layout.length / (s.depth * s.loads));
  s.lanes = static_cast<int>(std::clamp<std::int64_t>(row_threads * max_lanes / threads,
                                                      policy.least_positions / s.depth, max_lanes));
  s.groups_per_block = max_lanes / s.lanes;
  // A plane's lanes shuffle their terms, so all or none of them must have a pack.
  if (traits.position_step != traits.size || traits.layout.length % (s.depth * s.lanes) != 0 ||
      traits.chunks(s) * max_lanes > threads) {
    return std::nullopt;
  }
  s.workers = static_cast<int>(traits.chunks(s));
  s.resident_blocks = std::min(threads / s.threads(), rows_policy.max_resident_blocks);
  s.turn_levels = choose_turn_levels(traits, s);
  if (s.turn_levels == 0) return std::nullopt;
  return s;
}

std::optional<Launches> plan_turns(const Driver& driver, const graph::TwoWayTask& task) {
  if (!driver.capabilities().has_wgmma) return std::nullopt;
  const Target target{driver.info(), driver.capabilities()};
  const backend::TuningConfig untuned;
  const auto sums = static_cast<int>(task.sum_types.size());
  const auto schedule = schedule_turns(TaskTraits(task.rows, untuned, target, false), sums);
  if (!schedule || task.rows.graph.rounds() == 0) return std::nullopt;
  for (int i = 0; i < task.rows.graph.operand_count(); ++i) {
    const bool is_output = i >= std::ssize(task.rows.graph.inputs());
    const Access a = access_of(task.rows, i, *schedule);
    // Narrow stores are slow, and shared memory has no room for outboxes.
    if (is_output && a.run * a.size == vector_bytes && a.alignment < outbox_policy.direct_alignment)
      return std::nullopt;
  }
  return plan_one_launch(task.rows, *schedule, target);
}

/// Sums the blocks' lines. Its operands are a matrix for each sum, and then the results.
graph::FoldTask merge_task(const graph::TwoWayTask& task, std::int64_t blocks) {
  const std::int64_t length = task.rows.layout.length;
  graph::Graph graph;
  std::vector<TensorView> operands(
      task.sum_types.size(), TensorView::contiguous(nullptr, DType::Float32, {blocks, length}));
  for (const DType type : task.sum_types) {
    graph.output(graph.cast(graph.fold(graph::Combiner::Add, graph.input(DType::Float32)), type));
    operands.push_back(TensorView::contiguous(nullptr, type, {1, length}));
  }
  return graph::make_fold_task(graph, {blocks, length}, AxisSet().set(0), operands);
}

class TwoWay final : public backend::Executable {
 public:
  TwoWay(Driver& driver, const graph::TwoWayTask& task, const Launches& launches)
      : sums_(std::ssize(task.sum_types)), rows_(compile_launches(driver, launches)) {
    const std::int64_t blocks = launches.specs[0].schedule.blocks(task.rows.layout);
    matrix_bytes_ = blocks * task.rows.layout.length * size_of(DType::Float32);
    merge_ = compile_task(driver, merge_task(task, blocks), {});
  }

  backend::Schedule schedule() const override {
    backend::Schedule both = rows_->schedule();
    both.launches += merge_->schedule().launches;
    return both;
  }
  std::string source() const override { return rows_->source(); }
  std::size_t workspace_bytes() const override {
    return sums_ * matrix_bytes_ + merge_->workspace_bytes();
  }

  void run(std::span<void* const> operands, void* workspace, Stream stream) const override {
    std::array<void*, graph::max_operands> of_rows{};
    std::array<void*, graph::max_operands> of_merge{};
    std::ranges::copy(operands, of_rows.begin());
    for (std::int64_t i = 0; i < sums_; ++i) {
      of_merge[i] = advance(workspace, i * matrix_bytes_);
      of_merge[sums_ + i] = std::exchange(of_rows[operands.size() - sums_ + i], of_merge[i]);
    }
    rows_->run(std::span(of_rows).first(operands.size()), nullptr, stream);
    merge_->run(std::span(of_merge).first(2 * sums_), advance(workspace, sums_ * matrix_bytes_),
                stream);
  }

 private:
  std::int64_t sums_;
  std::int64_t matrix_bytes_ = 0;
  std::unique_ptr<backend::Executable> rows_;
  std::unique_ptr<backend::Executable> merge_;
};

}  // namespace

std::optional<backend::Schedule> schedule_task(const Driver& driver, const graph::TwoWayTask& task,
                                               const backend::TuningConfig& config) {
  const std::optional<Launches> launches = plan_turns(driver, task);
  if (!launches || config != backend::TuningConfig{}) return std::nullopt;
  return backend::Schedule{.description = to_string(launches->specs[0].schedule)};
}

std::unique_ptr<backend::Executable> compile_task(Driver& driver, const graph::TwoWayTask& task,
                                                  const backend::TuningConfig& /*config*/) {
  return std::make_unique<TwoWay>(driver, task, plan_turns(driver, task).value());
}

}  // namespace treefold::gpu
