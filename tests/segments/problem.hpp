// A call of `segment_reduce`, checked against the plain op on each segment.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "support/tensors.hpp"
#include "treefold/segments.hpp"

namespace treefold::test {

std::vector<Reduction> one_pass_ops();

struct SegmentProblem {
  Reduction op = Reduction::Sum;
  DType type = DType::Float32;
  std::vector<std::int64_t> lengths;
  Dims shape{0};  ///< The length of `axis` follows from the segments.
  int axis = 0;
  Storage storage{};
  std::optional<Values> values{};  ///< By default, those that tell most about the op.
  bool has_where = false;
  bool skip_nan = false;
  bool by_ids = false;  ///< Shuffled ones. Offsets leave out a few elements at each end.
  DType index_type = DType::Int64;
  Storage index_storage{};
  Storage out_storage{};
  int threads = 0;
};

void expect_plain_bits(const SegmentProblem& problem, Device device);

}  // namespace treefold::test
