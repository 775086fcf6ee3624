// Runs a graph that folds whole tensors to a few numbers. Each output has 8 bytes, so a struct of
// 8-byte fields, in the order of the outputs, can receive them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/prepared_task.hpp"
#include "treefold/audit.hpp"

namespace treefold::windowed {

/// The 64-bit type that holds every value of `type`.
constexpr DType widest_type(DType type) {
  if (is_float(type)) return DType::Float64;
  return type == DType::UInt64 ? DType::UInt64 : DType::Int64;
}

inline Scalar scalar_of(DType wide_type, std::uint64_t bits) {
  if (wide_type == DType::Float64) return std::bit_cast<double>(bits);
  if (wide_type == DType::Int64) return static_cast<std::int64_t>(bits);
  return bits;
}

/// Folds inputs of one axis, and returns the graph's outputs as the fields of a `Result`.
template <typename Result>
Result fold_into(const graph::Graph& graph, std::vector<TensorView> operands) {
  Result result{};
  const Dims shape = operands[0].shape;
  const char* field = reinterpret_cast<char*>(&result);
  for (const graph::Graph::Output& output : graph.outputs()) {
    operands.push_back(TensorView::contiguous(field, graph[output.value].type, {1}));
    field += sizeof(std::uint64_t);
  }
  std::vector<void*> addresses(operands.size());
  std::ranges::transform(operands, addresses.begin(), &TensorView::data);
  // Each fold has a fixed cost for every tile, and these graphs have many folds. Long tiles save
  // more of that than they lose by not fitting the L1 cache.
  const backend::TuningConfig long_tiles{.loads = 32};
  runtime::PreparedTask(graph::make_fold_task(graph, shape, AxisSet(1), operands), Device{},
                        long_tiles)
      .run(addresses, Stream{});
  return result;
}

}  // namespace treefold::windowed
