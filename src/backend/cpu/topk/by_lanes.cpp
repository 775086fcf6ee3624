// Top-k of many rows at once. Each lane keeps the best k of its row in order, and every element is
// put in its place among them as in an insertion sort, without a branch for any one row. That is
// O(n k), but a vector of elements that outrank none of their rows' best costs only a comparison.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/traits.hpp"
#include "backend/cpu/topk/methods.hpp"
#include "backend/cpu/topk/operands.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

struct ByLanesPolicy {
  std::int64_t max_k = 128;
  std::int64_t tile_bytes = 16'384;
  std::int64_t leader_bytes = 16'384;  ///< With a tile, they stay in the first-level cache.
  std::int64_t max_rows = 16 * packet;
  std::int64_t batches_per_thread = 8;
  double cycles_per_vector = 14;  ///< To transpose it, and to compare it with the last place.
  double cycles_per_place = 2.5;
  double cycles_per_result = 8;
};
constexpr ByLanesPolicy lanes_policy{};

class TopKByLanes final : public backend::Executable {
 public:
  TopKByLanes(const graph::TopKTask& task, const backend::TuningConfig& config,
              const InstructionSet& isa)
      : task_(task),
        operands_(task, isa),
        size_(size_of(task.type)),
        threads_(useful_threads(config, cycles_by_lanes(task, isa))) {
    // Columns are read in long lines. Rows are too, which leaves room for few of them.
    const std::int64_t length = operands_.input().has_dense_lines(false) ? 1 : task.layout.length;
    const std::int64_t rows = std::min(
        {lanes_policy.tile_bytes / size_ / length, lanes_policy.leader_bytes / (2 * size_ * task.k),
         lanes_policy.max_rows, ceil_div(task.layout.rows, threads_)});
    rows_ = std::max(rows / packet * packet, packet);
    positions_ = std::min(task.layout.length, lanes_policy.tile_bytes / size_ / rows_);
    blocks_ = ceil_div(task.layout.rows, rows_);
  }

  backend::Schedule schedule() const override {
    return {.strategy = {.use_planes = false, .shared = false},
            .description =
                fmt::format("short-top-k tile={}x{} threads={}", rows_, positions_, threads_)};
  }

  std::string source() const override {
    return fmt::format("for each tile:\n  insert each element among the best {} so far\n", task_.k);
  }

  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const std::int64_t batches = std::min(blocks_, lanes_policy.batches_per_thread * threads_);
    const std::int64_t line = rows_ * size_;
    const std::int64_t field_bytes = task_.k * line;
    parallel_for(batches, threads_, [&](std::int64_t batch) {
      std::byte* scratch = thread_scratch(2 * field_bytes + positions_ * line);
      const Leaders leaders{scratch, scratch + field_bytes, line, task_.k};
      const Range blocks = part_of(blocks_, batches, batch);
      for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
        select(operands, block, leaders, {scratch + 2 * field_bytes, line, false});
        write(operands, tile_at(block, 0).rows, leaders);
      }
    });
  }

 private:
  Tile tile_at(std::int64_t block, std::int64_t position) const {
    return {{block * rows_, std::min(rows_, task_.layout.rows - block * rows_)},
            {position, std::min(positions_, task_.layout.length - position)}};
  }

  void select(std::span<void* const> operands, std::int64_t block, const Leaders& leaders,
              const TileView& buffer) const {
    Prefetcher prefetcher;
    for (std::int64_t position = 0; position < task_.layout.length; position += positions_) {
      const Tile tile = tile_at(block, position);
      const bool is_last = tile.positions.end() == task_.layout.length;
      prefetcher.clear();
      if (!is_last || block + 1 < blocks_) {
        const Tile next = is_last ? tile_at(block + 1, 0) : tile_at(block, tile.positions.end());
        operands_.input().prefetch(static_cast<std::byte*>(operands[0]), next, prefetcher);
      }
      const TileView in = operands_.read(operands, tile, buffer, prefetcher);
      prefetcher.allow(Prefetcher::whole, tile.rows.count * tile.positions.count);
      operands_.kernels().insert(leaders, {{in}, tile.extent(), position, operands_.ranking(), {}},
                                 prefetcher);
      prefetcher.flush();
    }
  }

  void write(std::span<void* const> operands, Range rows, const Leaders& leaders) const {
    std::array<std::int64_t, TopKOperands::most_written> positions;
    const std::int64_t k = task_.k;
    const std::uint64_t mask = std::numeric_limits<std::uint64_t>::max() >> (64 - 8 * size_);
    for (std::int64_t done = 0; done < rows.count;) {
      const std::int64_t count = std::min(rows.count - done, TopKOperands::most_written / k);
      for (std::int64_t rank = 0; rank < k; ++rank) {
        const std::byte* from = leaders.positions + rank * leaders.line + done * size_;
        for (std::int64_t i = 0; i < count; ++i) {
          // Little-endian: a word starts with its low bytes. The tile's buffer follows the last.
          std::uint64_t word = 0;
          std::memcpy(&word, from + i * size_, sizeof word);
          positions[i * k + rank] = static_cast<std::int64_t>(word & mask);
        }
      }
      operands_.write(operands, {rows.first + done, count}, {0, k}, positions.data());
      done += count;
    }
  }

  graph::TopKTask task_;
  TopKOperands operands_;
  std::int64_t size_;
  int threads_;
  std::int64_t rows_;       ///< In a block.
  std::int64_t positions_;  ///< In a tile.
  std::int64_t blocks_;
};

}  // namespace

double cycles_by_lanes(const graph::TopKTask& task, const InstructionSet& isa) {
  const int size = size_of(task.type);
  // A position must fit a lane.
  if (task.k > lanes_policy.max_k || ceil_log2(task.layout.length) > 8 * size) {
    return std::numeric_limits<double>::infinity();
  }
  const std::int64_t lanes = std::clamp<std::int64_t>(isa.vector_bytes / size, 1, packet);
  const auto length = static_cast<double>(task.layout.length);
  const auto k = static_cast<double>(task.k);
  // In random order, element i is among the best so far with a chance of k / i in each lane.
  const double sure = std::min(length, k * static_cast<double>(lanes));
  const double insertions = sure * (1 + std::log(length / sure));
  return static_cast<double>(ceil_div(task.layout.rows, lanes)) *
             (length * lanes_policy.cycles_per_vector +
              insertions * k * lanes_policy.cycles_per_place) +
         static_cast<double>(task.layout.rows) * k * lanes_policy.cycles_per_result;
}

std::unique_ptr<backend::Executable> top_k_by_lanes(const graph::TopKTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  return std::make_unique<TopKByLanes>(task, config, isa);
}

}  // namespace treefold::cpu
