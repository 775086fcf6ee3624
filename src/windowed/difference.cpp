#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/fail.hpp"
#include "core/integers.hpp"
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

/// Compares two tensors a *block* at a time: a range of each axis, which fills up to a window.
/// Row-major windows would each cross the whole of a Fortran-order file.
class Comparison {
 public:
  explicit Comparison(const WindowOptions& windows) : windows_(windows) {}

  /// `corner` holds the coordinates of the first elements of `a` and `b`.
  void add(const TensorView& a, const TensorView& b, Dims corner) {
    const int axis = a.spec().bytes() > windows_.bytes ? axis_to_cut(a, b) : -1;
    if (axis < 0) return add_block(a, b, corner);
    const std::int64_t left = floor_pow2(a.shape[axis] - 1);
    const std::int64_t right = a.shape[axis] - left;
    add(a.slice(axis, 0, left), b.slice(axis, 0, left), corner);
    corner[axis] += left;
    add(a.slice(axis, left, right), b.slice(axis, left, right), corner);
  }

  Difference result(DType type) {
    result_.max_abs = is_float(type) ? Scalar(std::bit_cast<double>(max_abs_)) : result_.max_ulp;
    return result_;
  }

 private:
  /// The one whose halves are the farthest apart in both, so that runs of memory stay long.
  static int axis_to_cut(TensorView a, const TensorView& b) {
    for (int axis = 0; axis < a.rank(); ++axis) {
      a.byte_strides[axis] =
          a.shape[axis] * std::min(std::abs(a.byte_strides[axis]), std::abs(b.byte_strides[axis]));
    }
    return windowed::widest_axis(a);
  }

  /// Only `first` depends on the order of the elements, so the rest is found in that of memory.
  void add_block(const TensorView& a, const TensorView& b, const Dims& corner) {
    const Dims order = windowed::axes_in_memory_order(a);
    const std::int64_t differing_before = result_.differing;
    for (windowed::FlatWindows left(a.permute(order), windows_), right(b.permute(order), windows_);
         left.next() && right.next();) {
      const WindowDifference found = compare_windows(left.view(), right.view());
      result_.differing += found.differing;
      result_.with_nan += found.with_nan;
      result_.max_ulp = std::max(result_.max_ulp, found.max_ulp);
      max_abs_ = std::max(max_abs_, found.max_abs);
      if (windows_.on_progress) windows_.on_progress(left.view().spec().bytes());
    }
    if (result_.differing > differing_before && precedes_first(corner)) find_first(a, b, corner);
  }

  void find_first(const TensorView& a, const TensorView& b, Dims corner) {
    for (windowed::FlatWindows left(a, windows_), right(b, windows_);
         left.next() && right.next();) {
      const WindowDifference found = compare_windows(left.view(), right.view());
      if (found.differing == 0) continue;
      const Dims within = left.coordinates(found.first);
      for (int axis = 0; axis < corner.size(); ++axis) corner[axis] += within[axis];
      if (precedes_first(corner)) result_.first = corner;
      return;
    }
  }

  bool precedes_first(const Dims& coordinates) const {
    return !result_.first || std::ranges::lexicographical_compare(coordinates, *result_.first);
  }

  const WindowOptions& windows_;
  Difference result_;
  std::uint64_t max_abs_ = 0;
};

}  // namespace

Difference difference(const TensorView& a, const TensorView& b, const WindowOptions& windows) {
  if (a.spec() != b.spec()) {
    fail(ErrorKind::InvalidArgument, "difference: cannot compare {} {} with {} {}",
         to_string(a.dtype), to_string(a.shape), to_string(b.dtype), to_string(b.shape));
  }
  windowed::check_input(a, windows);
  windowed::check_input(b, windows);
  Comparison comparison(windows);
  comparison.add(a, b, Dims::filled(a.rank(), 0));
  return comparison.result(a.dtype);
}

}  // namespace treefold
