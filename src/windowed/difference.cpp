#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "numerics/types.hpp"
#include "treefold/audit.hpp"
#include "windowed/scalars.hpp"
#include "windowed/windows.hpp"

namespace treefold {
namespace {

using graph::Combiner;
using graph::Graph;
using graph::Op;
using graph::Value;

/// The outputs of `difference_graph`. Those of an integer type end with `max_ulp`.
struct WindowDifference {
  std::int64_t differing;
  std::int64_t first;
  std::uint64_t max_ulp;
  std::uint64_t max_abs;  ///< The bits of a float64 that is not negative, which sort as it does.
  std::int64_t with_nan;
};

/// Maps the bits of a float to an integer that rises by 1 from each value to the next, so that a
/// difference of ranks counts units in the last place. Both zeros get the same rank.
Value rank_of(Graph& graph, Value bits) {
  const std::uint64_t sign_bit = std::uint64_t{1} << (8 * size_of(graph[bits].type) - 1);
  const Value sign = graph.constant_bits(DType::UInt64, sign_bit);
  const Value wide = graph.cast(bits, DType::UInt64);
  return graph.select(graph.map(Op::Less, wide, sign), graph.map(Op::Add, sign, wide),
                      graph.map(Op::Sub, sign, graph.map(Op::Sub, wide, sign)));
}

Value distance(Graph& graph, Value a, Value b) {
  return graph.map(Op::Sub, graph.cast(graph.map(Op::Max, a, b), DType::UInt64),
                   graph.cast(graph.map(Op::Min, a, b), DType::UInt64));
}

/// Inputs: both tensors, then both again as unsigned integers.
Graph difference_graph(DType type) {
  Graph graph;
  const Value a = graph.widen(graph.input(type));
  const Value b = graph.widen(graph.input(type));
  const Value a_bits = graph.input(numerics::unsigned_type(type));
  const Value b_bits = graph.input(numerics::unsigned_type(type));
  const Value differs = graph.map(Op::Not, graph.map(Op::Equal, a_bits, b_bits));
  const auto count = [&](Value condition) {
    return graph.fold(Combiner::Add, graph.cast(condition, DType::Int64));
  };
  graph.output(count(differs));
  graph.output(graph.fold(Combiner::Min, graph.select(differs, graph.position(), graph.length())));
  if (!is_float(type)) {
    graph.output(graph.fold(Combiner::Max, distance(graph, a, b)));
    return graph;
  }

  const Value numbers = graph.map(Op::Min, graph.map(Op::Equal, a, a), graph.map(Op::Equal, b, b));
  const auto largest = [&](Value value) {
    const Value counted = graph.map(Op::Min, differs, numbers);
    return graph.fold(Combiner::Max,
                      graph.select(counted, value, graph.constant(graph[value].type, 0)));
  };
  const Value gap =
      graph.map(Op::Sub, graph.cast(a, DType::Float64), graph.cast(b, DType::Float64));
  graph.output(largest(distance(graph, rank_of(graph, a_bits), rank_of(graph, b_bits))));
  graph.output(largest(graph.map(Op::Abs, gap)));
  graph.output(count(graph.map(Op::Min, differs, graph.map(Op::Not, numbers))));
  return graph;
}

WindowDifference compare_windows(const TensorView& a, const TensorView& b) {
  if (a.byte_swapped == b.byte_swapped && std::memcmp(a.data, b.data, a.spec().bytes()) == 0) {
    return {};
  }
  std::vector<TensorView> inputs{a, b, a, b};
  const DType bits = numerics::unsigned_type(a.dtype);
  inputs[2].dtype = inputs[3].dtype = bits;
  if (a.dtype == DType::Bool) inputs[0].dtype = inputs[1].dtype = bits;
  return windowed::fold_into<WindowDifference>(difference_graph(inputs[0].dtype), inputs);
}

Difference compare(const TensorView& a, const TensorView& b, const WindowOptions& windows) {
  Difference result;
  std::uint64_t max_abs = 0;
  for (windowed::FlatWindows left(a, windows), right(b, windows); left.next() && right.next();) {
    const WindowDifference found = compare_windows(left.view(), right.view());
    if (!result.first && found.differing > 0) result.first = left.coordinates(found.first);
    result.differing += found.differing;
    result.with_nan += found.with_nan;
    result.max_ulp = std::max(result.max_ulp, found.max_ulp);
    max_abs = std::max(max_abs, found.max_abs);
    if (windows.on_progress) windows.on_progress(left.view().spec().bytes());
  }
  result.max_abs = is_float(a.dtype) ? Scalar(std::bit_cast<double>(max_abs)) : result.max_ulp;
  return result;
}

std::optional<Dims> first_difference(const TensorView& a, const TensorView& b,
                                     const WindowOptions& windows) {
  for (windowed::FlatWindows left(a, windows), right(b, windows); left.next() && right.next();) {
    const WindowDifference found = compare_windows(left.view(), right.view());
    if (found.differing > 0) return left.coordinates(found.first);
  }
  return {};
}

}  // namespace

Difference difference(const TensorView& a, const TensorView& b, const WindowOptions& windows) {
  if (a.spec() != b.spec()) {
    fail(ErrorKind::InvalidArgument, "difference: cannot compare {} {} with {} {}",
         to_string(a.dtype), to_string(a.shape), to_string(b.dtype), to_string(b.shape));
  }
  windowed::check_input(a, windows);
  windowed::check_input(b, windows);
  if (a.is_contiguous() || b.is_contiguous()) return compare(a, b, windows);
  // Row-major order would cross both files for every window. Only `first` depends on the order, so
  // the rest is found in the order of memory.
  const Dims order = windowed::axes_in_memory_order(a);
  Difference result = compare(a.permute(order), b.permute(order), windows);
  if (result.first) result.first = first_difference(a, b, windows);
  return result;
}

}  // namespace treefold
