// Top-k in one pass. Vectors discard what ranks below the k-th best so far; the rest gathers in a
// buffer that is cut back to k whenever it doubles, so the cost is O(n + k log k).
#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/tile_shape.hpp"
#include "backend/cpu/topk/methods.hpp"
#include "backend/cpu/topk/operands.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

struct ByFilterPolicy {
  std::int64_t slice = 256;  ///< The most elements between updates of the threshold.
  std::int64_t tile_bytes = 32'768;
  std::int64_t tile_candidates = 8192;  ///< The most that the rows of a tile hold between them.
  /// A large k needs more storage than this, which a thread should not hold on to.
  std::int64_t max_scratch_bytes = 8 * tile_bytes;
  double cycles_per_element = 0.4;
  double cycles_per_copied_element = 1.5;
  double cycles_per_candidate = 50;
  double cycles_per_row = 500;
  /// Each piece leaves k candidates, which must take less than this part of its bytes.
  std::int64_t workspace_divisor = 64;
  std::int64_t pieces_per_thread = 2;
  std::int64_t batches_per_thread = 8;
  std::int64_t max_unshared_results = 1024;  ///< So few are merged by the calling thread.
};
constexpr ByFilterPolicy filter_policy{};

struct Candidate {
  std::int64_t key;
  std::int64_t index;
};

constexpr auto is_better = [](const Candidate& a, const Candidate& b) {
  return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
};

/// The best `k` of a row so far, among others. Indices must be offered in rising order.
class Selection {
 public:
  Selection() = default;
  Selection(Candidate* storage, std::int64_t k) : candidates_(storage), k_(k) {}

  static std::int64_t capacity(std::int64_t k, std::int64_t length) {
    return std::min(length, 2 * k + 2 * filter_policy.slice);
  }

  /// The first slices are short, since nearly all their elements become candidates.
  std::int64_t next_slice() const { return std::clamp(seen_, packet, filter_policy.slice); }

  void offer(const TopKOperands& operands, const std::byte* data, Range positions) {
    seen_ += positions.count;
    // A later element displaces one only if it is strictly better.
    if (is_full_ && kth_ == std::numeric_limits<std::int64_t>::max()) return;
    std::array<std::int32_t, filter_policy.slice + 1> offsets;
    std::array<std::int64_t, filter_policy.slice + 1> keys;
    const std::int64_t found =
        operands.kernels().filter(data, positions.count, operands.ranking(),
                                  is_full_ ? kth_ + 1 : kth_, offsets.data(), keys.data());
    for (std::int64_t i = 0; i < found; ++i) {
      candidates_[size_++] = {keys[i], positions.first + offsets[i]};
    }
    if (size_ >= 2 * k_) trim();
  }

  /// In no order.
  std::span<Candidate> best() {
    if (size_ > k_) trim();
    return {candidates_, static_cast<std::size_t>(size_)};
  }

 private:
  void trim() {
    if (k_ == 1) {
      candidates_[0] = *std::min_element(candidates_, candidates_ + size_, is_better);
    } else {
      std::nth_element(candidates_, candidates_ + k_ - 1, candidates_ + size_, is_better);
    }
    size_ = k_;
    kth_ = candidates_[k_ - 1].key;
    is_full_ = true;
  }

  Candidate* candidates_ = nullptr;
  std::int64_t k_ = 0;
  std::int64_t seen_ = 0;
  std::int64_t size_ = 0;
  std::int64_t kth_ = std::numeric_limits<std::int64_t>::min();
  bool is_full_ = false;
};

class TopKByFilter final : public backend::Executable {
 public:
  TopKByFilter(const graph::TopKTask& task, const backend::TuningConfig& config,
               const InstructionSet& isa)
      : task_(task),
        operands_(task, isa),
        input_(operands_.input()),
        threads_(useful_threads(config, cycles_by_filter(task))) {
    const std::int64_t rows = task.layout.rows;
    const std::int64_t length = task.layout.length;
    const bool shares = config.strategy ? config.strategy->shared : rows < threads_;
    const std::int64_t shortest =
        filter_policy.workspace_divisor * task.k * std::int64_t{sizeof(Candidate)} / input_.size();
    const std::int64_t wanted =
        std::max<std::int64_t>(2, ceil_div(filter_policy.pieces_per_thread * threads_, rows));
    pieces_ = shares ? std::clamp<std::int64_t>(length / shortest, 1, wanted) : 1;
    capacity_ = Selection::capacity(task.k, length);
    together_ = std::clamp<std::int64_t>(filter_policy.tile_candidates / capacity_, 1,
                                         neighbouring_rows(input_));
    positions_ = std::min(round_up(length, packet),
                          floor_pow2(filter_policy.tile_bytes / input_.size() / together_));
  }

  backend::Schedule schedule() const override {
    return {.strategy = {.use_planes = true, .shared = pieces_ > 1},
            .description = fmt::format("top-k tile={}x{} pieces={} threads={}", together_,
                                       positions_, pieces_, threads_)};
  }

  std::string source() const override {
    return fmt::format(
        "for each tile:\n  keep what outranks the best {0} so far\nsort the best {0}\n", task_.k);
  }

  std::size_t workspace_bytes() const override {
    return pieces_ == 1 ? 0 : task_.layout.rows * pieces_ * task_.k * sizeof(Candidate);
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const std::int64_t rows = task_.layout.rows;
    const std::int64_t k = task_.k;
    const auto saved = [&](std::int64_t row, std::int64_t piece) {
      return static_cast<Candidate*>(workspace) + (row * pieces_ + piece) * k;
    };
    const std::int64_t batches = std::min<std::int64_t>(
        ceil_div(rows, together_), filter_policy.batches_per_thread * threads_);
    parallel_for(batches * pieces_, threads_, [&](std::int64_t item) {
      const std::int64_t piece = item % pieces_;
      select(operands, part_of(rows, batches, item / pieces_),
             part_of(task_.layout.length, pieces_, piece),
             [&](std::int64_t row, std::span<Candidate> best) {
               if (pieces_ == 1) return write(operands, row, best);
               std::ranges::copy(best, saved(row, piece));
             });
    });
    if (pieces_ == 1) return;
    parallel_for(
        rows, rows * k > filter_policy.max_unshared_results ? threads_ : 1, [&](std::int64_t row) {
          std::nth_element(saved(row, 0), saved(row, 1) - 1, saved(row, pieces_), is_better);
          write(operands, row, {saved(row, 0), saved(row, 1)});
        });
  }

 private:
  template <typename Consume>
  void select(std::span<void* const> operands, Range rows, Range positions, Consume consume) const {
    const std::int64_t storage_bytes = together_ * capacity_ * std::int64_t{sizeof(Candidate)};
    const bool is_large = storage_bytes > filter_policy.max_scratch_bytes;
    std::byte* scratch = thread_scratch(filter_policy.tile_bytes + (is_large ? 0 : storage_bytes));
    const std::shared_ptr<void> large =
        is_large ? host_memory().allocate(storage_bytes, {}) : nullptr;
    auto* storage =
        static_cast<Candidate*>(is_large ? large.get() : scratch + filter_policy.tile_bytes);

    std::array<Selection, packet> selections;
    for (std::int64_t first = rows.first; first < rows.end(); first += together_) {
      const Range block{first, std::min(together_, rows.end() - first)};
      for (std::int64_t i = 0; i < block.count; ++i) {
        selections[i] = {storage + i * capacity_, task_.k};
      }
      for (std::int64_t start = positions.first; start < positions.end(); start += positions_) {
        const Tile tile{block, {start, std::min(positions_, positions.end() - start)}, true};
        scan(operands, tile, scratch, selections);
      }
      for (std::int64_t i = 0; i < block.count; ++i) consume(first + i, selections[i].best());
    }
  }

  void scan(std::span<void* const> operands, const Tile& tile, std::byte* scratch,
            std::array<Selection, packet>& selections) const {
    Prefetcher prefetcher;
    const std::int64_t next = tile.positions.end();
    input_.prefetch(static_cast<std::byte*>(operands[0]),
                    {tile.rows, {next, std::min(positions_, task_.layout.length - next)}},
                    prefetcher);
    prefetcher.allow(Prefetcher::whole, tile.rows.count * tile.positions.count);

    const TileView buffer{scratch, positions_ * input_.size(), false};
    const TileView view = operands_.read(operands, tile, buffer, prefetcher);
    for (std::int64_t line = 0; line < tile.rows.count; ++line) {
      for (std::int64_t start = 0; start < tile.positions.count;) {
        const Range part{tile.positions.first + start,
                         std::min(selections[line].next_slice(), tile.positions.count - start)};
        prefetcher.pace(part.count);
        selections[line].offer(operands_, view.data + line * view.line + start * input_.size(),
                               part);
        start += part.count;
      }
    }
  }

  void write(std::span<void* const> operands, std::int64_t row, std::span<Candidate> best) const {
    std::ranges::sort(best, is_better);
    std::array<std::int64_t, TopKOperands::most_written> positions;
    for (std::int64_t first = 0; first < task_.k; first += std::ssize(positions)) {
      const Range ranks{first, std::min<std::int64_t>(std::ssize(positions), task_.k - first)};
      for (std::int64_t i = 0; i < ranks.count; ++i) positions[i] = best[first + i].index;
      operands_.write(operands, {row, 1}, ranks, positions.data());
    }
  }

  graph::TopKTask task_;
  TopKOperands operands_;
  const Access& input_;
  int threads_;
  std::int64_t pieces_;
  std::int64_t capacity_;
  std::int64_t together_;   ///< Rows in a tile.
  std::int64_t positions_;  ///< In a tile.
};

}  // namespace

double cycles_by_filter(const graph::TopKTask& task) {
  const auto length = static_cast<double>(task.layout.length);
  const auto k = static_cast<double>(task.k);
  // In random order, each doubling of the elements seen brings k more candidates.
  const double candidates = std::min(length, packet + k * (1 + std::log2(length / k)));
  const bool is_dense = task.layout.operands[0].reduced_strides.size() == 1 &&
                        task.layout.operands[0].reduced_strides[0] == size_of(task.type);
  return static_cast<double>(task.layout.rows) *
         (length * (is_dense ? filter_policy.cycles_per_element
                             : filter_policy.cycles_per_copied_element) +
          candidates * filter_policy.cycles_per_candidate + filter_policy.cycles_per_row);
}

std::unique_ptr<backend::Executable> top_k_by_filter(const graph::TopKTask& task,
                                                     const backend::TuningConfig& config,
                                                     const InstructionSet& isa) {
  return std::make_unique<TopKByFilter>(task, config, isa);
}

}  // namespace treefold::cpu
