// Feeds the rows of an exact sum to its kernels, a tile at a time.
//
// Each line of a tile is a dense part of one row, so columns are transposed as they are loaded.
// Only the rows of the current tile have an accumulator. Where there are too few rows for the
// threads, each row is cut into pieces, whose states meet in the workspace.
#include "backend/cpu/exact/exact_sum.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cpu/exact/kernels.hpp"
#include "backend/cpu/layout/access.hpp"
#include "backend/cpu/matmul/conversion.hpp"
#include "backend/cpu/platform/memory.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "backend/cpu/schedule/traits.hpp"
#include "core/float_environment.hpp"

namespace treefold::cpu {
namespace {

using graph::ExactSumSpec;
using graph::ExactSumTask;
using numerics::ExactAccumulator;

constexpr std::int64_t max_tile_rows = 64;
constexpr std::int64_t column_tile_bytes = 64 << 10;
constexpr std::int64_t column_run_bytes = 256;  ///< Of neighbouring columns that are read together.
constexpr std::int64_t items_per_thread = 8;
constexpr std::int64_t min_tiles_per_piece = 4;
constexpr double cycles_per_term = 1;
constexpr double cycles_per_row = 100;
constexpr double cycles_per_state = 60;

/// The type in which kernels take the terms.
DType kernel_type(DType type) {
  if (size_of(type) == 8) return type;
  return is_float(type) || size_of(type) < 4 ? DType::Float32 : DType::Float64;
}

std::byte* bytes_at(void* address) { return static_cast<std::byte*>(address); }

/// Writes the task's results or states.
class SumWriter {
 public:
  SumWriter(const ExactSumTask& task, const InstructionSet& isa)
      : access_(task.layout, static_cast<int>(task.layout.operands.size()) - 1,
                task.spec.operand_types().back(), isa),
        format_(task.spec.format()),
        target_(task.spec.target()) {}

  numerics::ExactFormat format() const { return format_; }

  /// Leaves `sum` empty.
  void write(ExactAccumulator& sum, void* output, std::int64_t row) const {
    std::byte* const to = access_.address(bytes_at(output), row, 0);
    target_.kind == numerics::TF_TO_STATE ? sum.take_state(to, format_)
                                          : sum.take_result(to, target_);
  }

 private:
  Access access_;
  numerics::ExactFormat format_;
  numerics::ExactTarget target_;
};

class ExactMerge final : public backend::Executable {
 public:
  ExactMerge(const ExactSumTask& task, const backend::TuningConfig& config,
             const InstructionSet& isa)
      : states_(task.layout, 0, DType::UInt32, isa),
        writer_(task, isa),
        rows_(task.layout.rows),
        length_(task.layout.length),
        threads_(useful_threads(config, cycles_per_state * static_cast<double>(rows_ * length_))) {}

  backend::Schedule schedule() const override {
    return {.strategy = {}, .description = fmt::format("exact merge threads={}", threads_)};
  }
  std::string source() const override { return "for each row:\n  add its states\n"; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    const std::int64_t batches = std::min<std::int64_t>(rows_, threads_);
    parallel_for(batches, threads_, [&](std::int64_t batch) {
      ExactAccumulator sum;
      const Range rows = part_of(rows_, batches, batch);
      for (std::int64_t row = rows.first; row < rows.end(); ++row) {
        for (std::int64_t i = 0; i < length_; ++i) {
          sum.add_state(states_.address(bytes_at(operands[0]), row, i), writer_.format());
        }
        writer_.write(sum, operands[1], row);
      }
    });
  }

 private:
  Access states_;
  SumWriter writer_;
  std::int64_t rows_;
  std::int64_t length_;
  int threads_;
};

class ExactTerms final : public backend::Executable {
 public:
  ExactTerms(const ExactSumTask& task, const backend::TuningConfig& config,
             const InstructionSet& isa)
      : spec_(task.spec),
        kernels_(exact_kernels(isa, kernel_type(spec_.type))),
        writer_(task, isa),
        rows_(task.layout.rows),
        length_(task.layout.length) {
    const std::vector<DType> types = spec_.operand_types();
    for (int i = 0; i + 1 < std::ssize(types); ++i) {
      const DType wanted = spec_.has_mask && i == 1 ? DType::Bool : kernel_type(types[i]);
      inputs_.push_back({Access(task.layout, i, types[i], isa),
                         Conversion(types[i], wanted, task.layout.operands[i].byte_swapped, isa)});
    }
    choose_tile(task.layout.kind == graph::LayoutClass::Columns);
    const double row_cycles = cycles_per_row + cycles_per_term * static_cast<double>(length_);
    threads_ = useful_threads(config, static_cast<double>(rows_) * row_cycles);

    const std::int64_t items = threads_ == 1 ? 1 : items_per_thread * threads_;
    batches_ = std::min(ceil_div(rows_, tile_rows_), items);
    const bool may_share = !config.strategy || config.strategy->shared;
    const std::int64_t most = may_share ? length_ / (min_tiles_per_piece * tile_positions_) : 1;
    pieces_ = std::max<std::int64_t>(std::min({items / batches_, most, task.most_pieces()}), 1);
  }

  backend::Schedule schedule() const override {
    return {.strategy = {.use_planes = true, .shared = pieces_ > 1},
            .description = fmt::format("exact tile={}x{} pieces={} threads={}", tile_rows_,
                                       tile_positions_, pieces_, threads_)};
  }

  std::string source() const override {
    return "for each line of each tile:\n  add it to its row's exact sum\nround each sum once\n";
  }

  std::size_t workspace_bytes() const override {
    return pieces_ == 1 ? 0 : rows_ * pieces_ * writer_.format().state_bytes();
  }

  void run(std::span<void* const> operands, void* workspace, Stream /*stream*/) const override {
    const DefaultFloatEnvironment environment;
    const numerics::ExactFormat format = writer_.format();
    const auto state_of = [&](std::int64_t row, std::int64_t piece) {
      return bytes_at(workspace) + (row * pieces_ + piece) * format.state_bytes();
    };
    parallel_for(batches_ * pieces_, threads_, [&](std::int64_t item) {
      const std::int64_t piece = item % pieces_;
      add_rows(operands, whole_tiles(rows_, tile_rows_, batches_, item / pieces_),
               whole_tiles(length_, tile_positions_, pieces_, piece),
               [&](ExactAccumulator& sum, std::int64_t row) {
                 if (pieces_ == 1) return writer_.write(sum, operands.back(), row);
                 sum.take_state(state_of(row, piece), format);
               });
    });
    if (pieces_ == 1) return;
    ExactAccumulator sum;
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t i = 0; i < pieces_; ++i) sum.add_state(state_of(row, i), format);
      writer_.write(sum, operands.back(), row);
    }
  }

 private:
  struct Input {
    Access access;
    Conversion conversion;
  };

  /// For each input. It has room for a tile as it is loaded, and for one line as kernels take it.
  struct Buffer {
    TileView tile;
    std::byte* line;
  };
  using Buffers = std::array<Buffer, 3>;

  /// One of `parts` ranges of `count`, cut at multiples of `tile`.
  static Range whole_tiles(std::int64_t count, std::int64_t tile, std::int64_t parts,
                           std::int64_t index) {
    if (parts == 1) return {0, count};
    const Range tiles = part_of(ceil_div(count, tile), parts, index);
    return {tiles.first * tile, std::min(tiles.count * tile, count - tiles.first * tile)};
  }

  void choose_tile(bool is_columns) {
    const std::int64_t size = size_of(spec_.type);
    const std::int64_t padded =
        round_up(std::clamp<std::int64_t>(length_, 1, ExactKernels::max_terms), packet);
    const std::int64_t rows =
        is_columns ? column_run_bytes / size : ExactKernels::max_terms / padded;
    tile_rows_ = std::min({rows, rows_, max_tile_rows});
    tile_positions_ = std::min(padded, floor_pow2(column_tile_bytes / size / tile_rows_));
  }

  std::int64_t buffer_bytes() const {
    return (8 + tile_rows_ * size_of(spec_.type)) * tile_positions_;
  }

  /// Calls `finish(sum, row)` for each row, which must leave `sum` empty.
  template <typename Finish>
  void add_rows(std::span<void* const> operands, Range rows, Range positions, Finish finish) const {
    // Rows that end within one tile can take turns with one accumulator.
    const bool is_one_tile = positions.count <= tile_positions_;
    ExactAccumulator only;
    std::vector<ExactAccumulator> sums(is_one_tile ? 0 : tile_rows_);
    std::byte* const scratch = thread_scratch(inputs_.size() * buffer_bytes());

    for (std::int64_t first = rows.first; first < rows.end(); first += tile_rows_) {
      Tile tile = tile_at(rows, positions, first, positions.first);
      for (bool is_last = false; !is_last;) {
        is_last = tile.positions.end() == positions.end();
        const Tile next = is_last ? tile_at(rows, positions, tile.rows.end(), positions.first)
                                  : tile_at(rows, positions, first, tile.positions.end());
        Prefetcher prefetcher;
        const Buffers buffers = load(operands, tile, next, scratch, prefetcher);
        for (std::int64_t line = 0; line < tile.rows.count; ++line) {
          ExactAccumulator& sum = is_one_tile ? only : sums[line];
          add_line(sum, buffers, line, tile.positions.count, prefetcher);
          if (is_last) finish(sum, first + line);
        }
        tile = next;
      }
    }
  }

  Tile tile_at(Range rows, Range positions, std::int64_t row, std::int64_t position) const {
    return {{row, std::min(tile_rows_, rows.end() - row)},
            {position, std::min(tile_positions_, positions.end() - position)},
            true};
  }

  /// Also queues the memory of the next tile.
  Buffers load(std::span<void* const> operands, const Tile& tile, const Tile& next,
               std::byte* scratch, Prefetcher& prefetcher) const {
    Buffers buffers{};
    if (length_ == 0) return buffers;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Access& access = inputs_[i].access;
      std::byte* const base = bytes_at(operands[i]);
      std::byte* const line = scratch + i * buffer_bytes();
      const TileView copy{line + tile_positions_ * 8, tile_positions_ * access.size(), false};
      buffers[i] = {access.in_place(base, tile, false).value_or(copy), line};
      if (buffers[i].tile.data == copy.data) access.load(base, tile, copy, prefetcher);
      access.prefetch(base, next, prefetcher);
    }
    prefetcher.allow(Prefetcher::whole, 2 * tile.rows.count * tile.positions.count);
    return buffers;
  }

  void add_line(ExactAccumulator& sum, const Buffers& buffers, std::int64_t line,
                std::int64_t count, Prefetcher& prefetcher) const {
    if (count == 0) return;
    const auto line_of = [&](std::size_t input) {
      return buffers[input].tile.data + line * buffers[input].tile.line;
    };
    const std::byte* const mask = spec_.has_mask ? line_of(1) : nullptr;
    std::int64_t kept = count;
    const auto terms_of = [&](std::size_t input) {
      std::byte* terms = line_of(input);
      std::byte* const own = buffers[input].line;
      const Conversion& conversion = inputs_[input].conversion;
      if (conversion.is_needed()) conversion.run(own, std::exchange(terms, own), count);
      if (mask == nullptr && !spec_.skips_nan) return terms;
      kept = kernels_.select(own, terms, mask, spec_.skips_nan, count);
      return own;
    };
    if (spec_.has_factor) {
      kernels_.add_products(sum, terms_of(0), terms_of(inputs_.size() - 1), count, prefetcher);
    } else {
      kernels_.add(sum, terms_of(0), count, prefetcher);
    }
    sum.count_terms(kept);
  }

  ExactSumSpec spec_;
  ExactKernels kernels_;
  std::vector<Input> inputs_;
  SumWriter writer_;
  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_positions_ = 1;
  int threads_ = 1;
  std::int64_t batches_ = 1;  ///< Of rows.
  std::int64_t pieces_ = 1;   ///< Of each row.
};

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const ExactSumTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& isa) {
  if (task.spec.reads_states) return std::make_unique<ExactMerge>(task, config, isa);
  return std::make_unique<ExactTerms>(task, config, isa);
}

}  // namespace treefold::cpu
