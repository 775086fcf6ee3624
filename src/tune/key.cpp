#include "tune/key.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold {
namespace {

std::string types_of(const graph::TaskInfo& task) {
  std::string text;
  for (int i = 0; i < std::ssize(task.operands); ++i) {
    if (i > 0) text += i == task.inputs ? " -> " : ", ";
    text += to_string(task.operands[i].view.dtype);
  }
  return text;
}

}  // namespace

TuneKey tune::make_key(const graph::TaskInfo& task, std::string_view op, int threads) {
  const graph::TaskOperand& main = task.operands[task.main];
  TuneKey key{.op = std::string(op),
              .arithmetic = task.arithmetic,
              .types = types_of(task),
              .layout_class = std::string(task.layout_class),
              .alignment = main.alignment,
              .rows = ceil_pow2(reduced_length(task.shape, ~task.reduced)),
              .length = ceil_pow2(reduced_length(task.shape, task.reduced)),
              .threads = threads};

  // A run is a line of elements along the axis with the least stride. Every other stride leads from
  // the start of one run to the start of another, and so limits the runs' alignment.
  std::int64_t least = 0;
  for (int axis = 0; axis < task.shape.size(); ++axis) {
    std::int64_t stride = std::abs(main.view.byte_strides[axis]);
    if (stride != 0 && (least == 0 || stride < least)) {
      std::swap(stride, least);
      key.run = ceil_pow2(task.shape[axis]);
    }
    key.alignment = std::min(key.alignment, alignment_of(stride));
  }
  key.dense = least == size_of(main.view.dtype);
  return key;
}

std::string to_string(const TuneKey& key) {
  return fmt::format("{} {}, {} {} x {}, {} runs of {} aligned to {}{}, {:016x}", key.op, key.types,
                     key.layout_class, key.rows, key.length, key.dense ? "dense" : "sparse",
                     key.run, key.alignment,
                     key.threads > 0 ? fmt::format(", {} threads", key.threads) : "",
                     key.arithmetic);
}

}  // namespace treefold
