// A tile's sums are a stack of subtrees, as in a binary counter: chain i runs at the level that
// counts the ones of i, and is then joined to one level below for each one that i ends with.
#include "backend/cpu/matmul/tile.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/platform/memory.hpp"

namespace treefold::cpu {
namespace {

using graph::MatrixOperand;

/// The rows of b that `StreamRows` reads side by side.
constexpr std::int64_t streams = 8;

std::byte* element(std::byte* matrix, const MatrixOperand& operand, std::int64_t row,
                   std::int64_t column) {
  return matrix + row * operand.row_stride + column * operand.column_stride;
}

void copy(const MatmulSetup::Mover& mover, std::byte* to, const std::byte* from, CopyAxis inner,
          CopyAxis outer) {
  Prefetcher idle;
  mover.copy(to, from, inner, outer, idle);
}

/// The greatest magnitude that becomes zero in a result of this type.
double vanishing(DType result, DType accumulator) {
  if (result == accumulator) return 0;
  return result == DType::Float16 ? 0x1p-25 : result == DType::BFloat16 ? 0x1p-134 : 0x1p-150;
}

MatmulSetup::Mover reader(const MatrixOperand& operand, DType accumulator,
                          const InstructionSet& isa) {
  const int size = size_of(operand.type);
  return {size, isa.copy(size), Conversion(operand.type, accumulator, operand.byte_swapped, isa)};
}

}  // namespace

MatmulSetup::MatmulSetup(const graph::MatmulTask& matmul, const MatmulTiling& chosen,
                         const MatmulKernels& found, const InstructionSet& isa)
    : task(matmul),
      tiling(chosen),
      kernels(found),
      a(reader(task.a, task.accumulator, isa)),
      b(reader(task.b, task.accumulator, isa)),
      bias(reader(task.bias.value_or(MatrixOperand{task.accumulator}), task.accumulator, isa)),
      result{size_of(task.result.type), isa.copy(size_of(task.result.type)),
             Conversion(task.accumulator, task.result.type, /*swaps_bytes=*/false, isa)} {}

TileMultiplier::TileMultiplier(const MatmulSetup& setup)
    : setup_(setup),
      task_(setup.task),
      kernels_(setup.kernels),
      size_(size_of(task_.accumulator)),
      // The extra elements keep neighbours out of the same sets of the caches.
      band_pitch_(setup.tiling.slice + cache_line / size_),
      panel_pitch_(round_up((setup.tiling.slice + 1) * kernels_.panel_width, packet)),
      sums_pitch_(round_up(setup.tiling.columns, packet) + cache_line / size_) {
  const MatmulTiling& tiling = setup.tiling;
  // If k is one slice, each band is finished before the next begins.
  sums_rows_ = task_.k <= std::min(tiling.slice, task_.block) ? tiling.band : tiling.rows;

  const auto bytes = [&](std::int64_t count) { return round_up(count, packet) * size_; };
  const std::int64_t panels = tiling.route == MatmulRoute::Packed
                                  ? tiling.columns / kernels_.panel_width
                                  : 1;  // for the columns that fill no panel
  const std::int64_t band_bytes = bytes(tiling.band * band_pitch_);
  const std::int64_t panels_bytes = bytes(panels * panel_pitch_);
  const std::int64_t row_bytes = bytes(sums_pitch_);
  const std::int64_t unconverted_bytes = std::max({band_bytes, panels_bytes, row_bytes});
  if (kernels_.find_exponents != nullptr) exponents_ = band_bytes + panels_bytes;

  band_ = thread_scratch(band_bytes + panels_bytes + exponents_ + unconverted_bytes + row_bytes +
                         bytes(tiling.levels * sums_rows_ * sums_pitch_));
  panels_ = band_ + band_bytes;
  unconverted_ = panels_ + panels_bytes + exponents_;
  bias_ = unconverted_ + unconverted_bytes;
  sums_ = bias_ + row_bytes;
}

void TileMultiplier::run(const Matrices& matrices, Range rows, Range columns, std::int64_t depth) {
  matrices_ = matrices;
  rows_ = rows;
  columns_ = columns;
  depth_ = depth;
  for (std::int64_t row = 0; depth == 0 && row < rows.count; ++row) {
    std::memset(sums_, 0, columns.count * size_);
    write_band({row, 1});
  }
  for (std::int64_t chain = 0; chain * task_.block < depth; ++chain) {
    const std::int64_t first = chain * task_.block;
    const std::int64_t end = first + std::min(task_.block, depth - first);
    for (std::int64_t k = first; k < end; k += setup_.tiling.slice) {
      add_slice(chain, {k, std::min(setup_.tiling.slice, end - k)});
    }
  }
}

/// Whether the kernel's sums are the results, and can go straight from registers to their place.
bool TileMultiplier::can_write_at_once() const {
  return depth_ <= std::min(setup_.tiling.slice, task_.block) && !task_.bias &&
         task_.step != graph::MatmulStep::Group && setup_.tiling.route == MatmulRoute::Packed &&
         !setup_.result.conversion.is_needed() && task_.result.column_stride == size_ &&
         columns_.count % kernels_.panel_width == 0;
}

void TileMultiplier::add_slice(std::int64_t chain, Range terms) {
  const std::int64_t panels = ceil_div(columns_.count, kernels_.panel_width);
  for (std::int64_t first = 0; first < rows_.count; first += setup_.tiling.band) {
    const Range band{first, std::min(setup_.tiling.band, rows_.count - first)};
    pack_band({rows_.first + first, band.count}, terms);
    Product product{.sums = sums_of(std::popcount(static_cast<std::uint64_t>(chain)), band),
                    .a = {band_, band_pitch_ * size_},
                    .rows = band.count,
                    .depth = terms.count,
                    .resumes = terms.first != chain * task_.block,
                    .exponents = exponents_,
                    .finishes = can_write_at_once()};
    if (product.finishes) {
      product.sums = {element(matrices_.result, task_.result, rows_.first + first, columns_.first),
                      task_.result.row_stride};
    }
    const std::int64_t streamed = stream(product, terms);
    if (streamed < panels) {
      multiply_panels(product, terms, {streamed, panels - streamed}, first == 0);
    }
    if (product.finishes) continue;
    if (terms.end() % task_.block == 0 || terms.end() == depth_) join_subtrees(chain, band);
    if (terms.end() == depth_) write_band(band);
  }
}

/// Returns how many panels it has done.
std::int64_t TileMultiplier::stream(Product product, Range terms) {
  if (setup_.tiling.route == MatmulRoute::Packed) return 0;
  product.panels = columns_.count / kernels_.panel_width;
  product.b.data = element(matrices_.b, task_.b, terms.first, columns_.first);
  if (setup_.tiling.route == MatmulRoute::StreamColumns) {
    product.b.stride = task_.b.column_stride;
    kernels_.multiply_transposed(product);
    return product.panels;
  }
  product.panel_stride = kernels_.panel_width * size_;
  for (std::int64_t k = 0; k < terms.count; k += streams) {
    product.a.data = band_ + k * size_;
    product.b = {element(matrices_.b, task_.b, terms.first + k, columns_.first),
                 task_.b.row_stride};
    product.depth = std::min(streams, terms.count - k);
    kernels_.multiply(product, prefetcher_);
    product.resumes = true;
  }
  return product.panels;
}

/// The first band packs the panels, and later ones find them packed.
void TileMultiplier::multiply_panels(Product product, Range terms, Range panels, bool packs) {
  // If b is dense along k, each panel is packed as it is needed, while the next is on its way.
  const bool one_by_one = packs && std::abs(task_.b.row_stride) < std::abs(task_.b.column_stride);
  const bool are_kept = product.rows < rows_.count;
  std::byte* const sums = product.sums.data;
  product.panels = one_by_one ? 1 : panels.count;
  product.panel_stride = panel_pitch_ * size_;
  for (std::int64_t panel = panels.first; panel < panels.end(); panel += product.panels) {
    product.sums.data = sums + panel * kernels_.panel_width * size_;
    product.b = {panels_ + (are_kept ? panel - panels.first : 0) * product.panel_stride,
                 kernels_.panel_width * size_};
    if (packs) pack_panels(product.b.data, {panel, product.panels}, terms);
    if (panel + product.panels < panels.end()) {
      prefetch_panel(panel + 1, terms, product.rows * product.depth);
    }
    kernels_.multiply(product, prefetcher_);
    prefetcher_.flush();
  }
}

void TileMultiplier::prefetch_panel(std::int64_t panel, Range terms, std::int64_t work) {
  if (task_.b.row_stride != setup_.b.size) return;
  const std::int64_t first = panel * kernels_.panel_width;
  prefetcher_.clear();
  prefetcher_.add(element(matrices_.b, task_.b, terms.first, columns_.first + first),
                  terms.count * setup_.b.size,
                  std::min(kernels_.panel_width, columns_.count - first), task_.b.column_stride);
  prefetcher_.allow(Prefetcher::whole, work);
}

void TileMultiplier::pack_band(Range rows, Range terms) {
  const MatmulSetup::Mover& mover = setup_.a;
  const std::int64_t count = rows.count * band_pitch_;
  std::byte* const to = mover.conversion.is_needed() ? unconverted_ : band_;
  copy(mover, to, element(matrices_.a, task_.a, rows.first, terms.first),
       {terms.count, mover.size, task_.a.column_stride},
       {rows.count, band_pitch_ * mover.size, task_.a.row_stride});
  if (mover.conversion.is_needed()) mover.conversion.run(band_, to, count);
  if (exponents_ != 0) kernels_.find_exponents(band_ + exponents_, band_, count, false);
}

void TileMultiplier::pack_panels(std::byte* packed, Range panels, Range terms) {
  const MatmulSetup::Mover& mover = setup_.b;
  const MatrixOperand& b = task_.b;
  const std::int64_t width = kernels_.panel_width;
  const std::int64_t pitch = panel_pitch_ * mover.size;
  const std::int64_t columns =
      std::min(panels.count * width, columns_.count - panels.first * width);
  const std::int64_t full = columns / width;
  const std::byte* from =
      element(matrices_.b, b, terms.first, columns_.first + panels.first * width);
  std::byte* const to = mover.conversion.is_needed() ? unconverted_ : packed;

  // Whatever lay beside the last columns might be slow to compute with.
  std::memset(to + full * pitch, 0, (panels.count - full) * pitch);
  // Several panels are packed together only if b is denser along n, and then row by row.
  const std::int64_t by_rows = full > 1 ? full : 0;
  for (std::int64_t k = 0; by_rows > 0 && k < terms.count; ++k) {
    copy(mover, to + k * width * mover.size, from + k * b.row_stride,
         {width, mover.size, b.column_stride}, {full, pitch, width * b.column_stride});
  }
  for (std::int64_t panel = by_rows; panel < panels.count; ++panel) {
    copy(mover, to + panel * pitch, from + panel * width * b.column_stride,
         {std::min(width, columns - panel * width), mover.size, b.column_stride},
         {terms.count, width * mover.size, b.row_stride});
  }
  const std::int64_t count = panels.count * panel_pitch_;
  if (mover.conversion.is_needed()) mover.conversion.run(packed, to, count);
  if (exponents_ != 0) kernels_.find_exponents(packed + exponents_, packed, count, true);
}

void TileMultiplier::join_subtrees(std::int64_t chain, Range band) {
  const auto bits = static_cast<std::uint64_t>(chain);
  const int top = std::popcount(bits);
  const int bottom = chain + 1 == ceil_div(depth_, task_.block) ? 0 : top - std::countr_one(bits);
  const std::int64_t count = round_up(columns_.count, kernels_.panel_width);
  for (std::int64_t row = 0; row < band.count; ++row) {
    for (int level = top; level > bottom; --level) {
      kernels_.join(sums_of(level - 1, band).row(row), sums_of(level, band).row(row), count);
    }
  }
}

void TileMultiplier::write_band(Range band) {
  const MatmulSetup::Mover& mover = setup_.result;
  const std::int64_t count = columns_.count;
  const bool in_place = !mover.conversion.is_needed() && task_.result.column_stride == size_;
  for (std::int64_t i = 0; i < band.count; ++i) {
    const std::int64_t row = rows_.first + band.first + i;
    if (task_.bias && (i == 0 || task_.bias->row_stride != 0)) {
      const MatmulSetup::Mover& bias = setup_.bias;
      copy(bias, bias.conversion.is_needed() ? unconverted_ : bias_,
           element(matrices_.bias, *task_.bias, row, columns_.first),
           {count, bias.size, task_.bias->column_stride}, {1, 0, 0});
      if (bias.conversion.is_needed()) bias.conversion.run(bias_, unconverted_, count);
    }
    std::byte* const to = element(matrices_.result, task_.result, row, columns_.first);
    std::byte* const sums = sums_of(0, band).row(i);
    kernels_.finish(in_place ? to : sums, sums, task_.bias ? bias_ : nullptr, count,
                    vanishing(task_.result.type, task_.accumulator));
    if (in_place) continue;
    if (mover.conversion.is_needed()) mover.conversion.run(unconverted_, sums, count);
    copy(mover, to, mover.conversion.is_needed() ? unconverted_ : sums,
         {count, task_.result.column_stride, mover.size}, {1, 0, 0});
  }
}

Rows TileMultiplier::sums_of(int level, Range band) const {
  const std::int64_t row = level * sums_rows_ + (sums_rows_ > setup_.tiling.band ? band.first : 0);
  return {sums_ + row * sums_pitch_ * size_, sums_pitch_ * size_};
}

}  // namespace treefold::cpu
