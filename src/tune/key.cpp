#include "tune/key.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "core/hash.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold {
namespace {

std::string types_of(const plan::Graph& graph) {
  std::string text;
  for (int i = 0; i < graph.operand_count(); ++i) {
    if (i > 0) text += i == std::ssize(graph.inputs()) ? " -> " : ", ";
    text += to_string(graph.operand_type(i));
  }
  return text;
}

std::uint64_t hash_of(const plan::Graph& graph) {
  std::uint64_t hash = 0;
  for (plan::Value value = 0; value < graph.size(); ++value) {
    const plan::Node& node = graph[value];
    hash = stable_hash(
        {static_cast<int>(node.op), static_cast<int>(node.type), static_cast<int>(node.scope),
         node.args[0], node.args[1], node.args[2], static_cast<std::int64_t>(node.immediate)},
        hash);
  }
  for (const auto& [value, scope] : graph.outputs()) {
    hash = stable_hash({value, static_cast<int>(scope)}, hash);
  }
  return hash;
}

}  // namespace

TuneKey tune::make_key(const plan::Task& task, std::string_view op, int threads) {
  const plan::Layout& layout = task.layout;
  const plan::Operand& main = layout.operands[layout.main];
  TuneKey key{.op = std::string(op),
              .arithmetic = hash_of(task.graph),
              .types = types_of(task.graph),
              .layout_class = std::string(to_string(layout.kind)),
              .alignment = main.alignment,
              .rows = ceil_pow2(layout.rows),
              .length = ceil_pow2(layout.length),
              .threads = threads};

  // The axis with the least stride makes the runs; every other stride moves to a new run's start.
  std::int64_t least = 0;
  const auto visit = [&](const Dims& lengths, const Dims& strides) {
    for (int axis = 0; axis < lengths.size(); ++axis) {
      std::int64_t stride = std::abs(strides[axis]);
      if (stride != 0 && (least == 0 || stride < least)) {
        std::swap(stride, least);
        key.run = ceil_pow2(lengths[axis]);
      }
      key.alignment = std::min(key.alignment, alignment_of(stride));
    }
  };
  visit(layout.kept, main.kept_strides);
  visit(layout.reduced, main.reduced_strides);
  key.dense = least == size_of(task.graph.operand_type(layout.main));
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
