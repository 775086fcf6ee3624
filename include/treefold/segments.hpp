// Many reductions of different lengths in one call: of the segments of an axis, or of a list of
// tensors. Each result has the bits of the op on its elements alone. docs/segments.md has the
// rules.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "treefold/allocator.hpp"
#include "treefold/plan.hpp"

namespace treefold {

/// Which indices of an axis make up each segment.
struct Segments {
  enum class Form : std::uint8_t { Offsets, Ids };

  Form form;
  TensorView index;  ///< The offsets or ids: one axis of any integer type.
  std::int64_t count;

  /// Segment i runs from `offsets[i]` to before `offsets[i + 1]`.
  static Segments from_offsets(const TensorView& offsets) {
    return {Form::Offsets, offsets, offsets.size() - 1};
  }

  /// Index j belongs to segment `ids[j]`, which is less than `count`. Ids may come in any order.
  static Segments from_ids(const TensorView& ids, std::int64_t count) {
    return {Form::Ids, ids, count};
  }
};

/// Runs a one-pass op on each segment of one axis, which is 0 unless `options.axes` names another.
/// The results have the shape of `x`, with one index of that axis for each segment. Devices,
/// streams, `out` and the allocator are as for `reduce`.
///
/// Offsets that decrease, and offsets or ids that are out of range, are an error if they are in
/// host memory. On a GPU, such offsets make every float result NaN, and such ids are left out.
std::vector<Tensor> segment_reduce(Reduction op, const TensorView& x, const Segments& segments,
                                   const ReduceOptions& options = {},
                                   const Allocator& allocator = {});

/// `prepare`, for that call. The plan's last input is the offsets or ids, whose values may differ
/// from run to run.
Plan prepare_segments(Reduction op, const TensorView& x, const Segments& segments,
                      const ReduceOptions& options = {});

/// `infer_results`, for that call.
std::vector<TensorSpec> infer_segment_results(Reduction op, const TensorView& x,
                                              const Segments& segments,
                                              const ReduceOptions& options = {});

/// The inputs of `reduce_many`. `where` and `other` are empty, or have a view for each of `x`.
struct TensorLists {
  std::span<const TensorView> x;
  std::span<const TensorView> where{};
  std::span<const TensorView> other{};
};

/// Runs a one-pass op over all axes of each tensor. Each of the op's results is a tensor with one
/// element for each of them. They may differ in type, as long as their results do not.
std::vector<Tensor> reduce_many(Reduction op, const TensorLists& tensors,
                                const ReduceOptions& options = {}, const Allocator& allocator = {});

inline std::vector<Tensor> reduce_many(Reduction op, std::span<const TensorView> tensors,
                                       const ReduceOptions& options = {},
                                       const Allocator& allocator = {}) {
  return reduce_many(op, TensorLists{tensors}, options, allocator);
}

}  // namespace treefold
