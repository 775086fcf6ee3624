#include "backend/cpu/interleaving.hpp"

#include <cstdlib>

#include "backend/cpu/panels.hpp"

namespace treefold::cpu {
namespace {

/// The greatest divisor of `length` up to `most`.
std::int64_t divisor(std::int64_t length, std::int64_t most) {
  while (length % most != 0) --most;
  return most;
}

}  // namespace

std::int64_t interleave_rows(plan::Task& task) {
  plan::Layout& layout = task.layout;
  const bool is_across =
      layout.kind == plan::LayoutClass::Columns || layout.kind == plan::LayoutClass::Elementwise;
  const Dims& result = layout.operands.back().kept_strides;
  const int dense = densest_axis(result);
  const int last = layout.kept.size() - 1;
  const bool is_large = layout.length <= chunk || task.graph.has_element_output();
  if (!is_across || !is_large || dense == last || last + 3 > max_rank ||
      std::abs(result[last]) < cache_line) {
    return 0;
  }
  const std::int64_t height = divisor(layout.kept[dense], 16);
  const std::int64_t width = divisor(layout.kept[last], 128);
  if (height < 4 || width < 16) return 0;

  for (plan::Operand& operand : layout.operands) {
    Dims& strides = operand.kept_strides;
    strides.push_back(strides[dense]);
    strides.push_back(strides[last]);
    strides[dense] *= height;
    strides[last] *= width;
  }
  layout.kept[dense] /= height;
  layout.kept[last] /= width;
  layout.kept.push_back(height);
  layout.kept.push_back(width);
  return height * width;
}

}  // namespace treefold::cpu
