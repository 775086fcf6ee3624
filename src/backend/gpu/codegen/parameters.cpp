#include "backend/gpu/codegen/parameters.hpp"

namespace treefold::gpu {
namespace {

/// Granlund and Montgomery's division by a constant: n / d = (mulhi(n, m) + n) >> s.
void append_divisor(std::vector<std::int64_t>& words, std::int64_t value) {
  const int shift = ceil_log2(value);
  const std::int64_t multiplier = shift > 31 ? 0 : ((ceil_pow2(value) - value) << 32) / value + 1;
  words.insert(words.end(), {value, multiplier, shift});
}

}  // namespace

std::vector<std::int64_t> make_parameters(const LaunchSpec& spec) {
  const graph::Layout& layout = spec.task.layout;
  const Schedule& schedule = spec.schedule;
  std::vector<std::int64_t> words{layout.length,
                                  layout.first,
                                  spec.row_length,
                                  schedule.steps,
                                  schedule.groups(layout),
                                  layout.kept.back() - schedule.width,
                                  layout.kept[schedule.tile.axis] - 1};
  append_divisor(words, schedule.inner_work(layout));
  for (const std::int64_t count : schedule.piece_digits(layout)) append_divisor(words, count);
  append_divisor(words, slab_of(layout));
  for (const std::int64_t count : schedule.tiles(layout)) append_divisor(words, count);
  for (const std::int64_t length : layout.reduced) append_divisor(words, length);
  for (std::size_t i = 0; i < layout.operands.size(); ++i) {
    const graph::Operand& operand = layout.operands[i];
    words.push_back(spec.piece_strides[i]);
    words.insert(words.end(), operand.kept_strides.begin(), operand.kept_strides.end());
    words.insert(words.end(), operand.reduced_strides.begin(), operand.reduced_strides.end());
  }
  return words;
}

}  // namespace treefold::gpu
