// Checks one piece of a tensor that is cut along its outermost reduced axis.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/call.hpp"
#include "runtime/partial/partial_fold.hpp"

namespace treefold::runtime {

/// What all pieces of one reduction share. Its bytes are stored and sent as they lie.
struct PartialHeader {
  static constexpr std::uint8_t no_type = 0xff;

  Reduction op = Reduction::Sum;
  DType type = DType::Float32;
  std::uint8_t dtype = no_type;
  std::uint8_t accumulate = no_type;
  std::uint8_t index_dtype = no_type;
  std::uint8_t keepdims = 0;
  std::uint8_t skip_nan = 0;
  std::uint8_t has_where = 0;
  std::uint16_t rank = 0;
  std::uint16_t reduced_axes = 0;  ///< Bit i stands for axis i.
  std::int32_t numerics = 1;
  double correction = 0;
  double ord = 2;
  std::array<std::int64_t, max_rank> lengths{};  ///< 1 along the axis that is cut.

  AxisSet reduced() const { return {reduced_axes}; }
  int cut_axis() const;

  /// The shape of `length` indices of the cut axis, and the positions that they hold.
  Dims shape(std::int64_t length) const;
  std::int64_t positions(std::int64_t length) const;
};

/// A name and a value that two parties must agree on.
struct Field {
  std::string_view name;
  std::string value;
};

std::vector<Field> fields_of(const PartialHeader& signature);

/// Throws `Mismatch` at the first field that differs, as in
/// "`parties` disagree on op: `a_name` has sum, `b_name` has max".
void require_same(std::string_view parties, std::string_view a_name, const std::vector<Field>& a,
                  std::string_view b_name, const std::vector<Field>& b);

struct Shard {
  PartialHeader signature;
  std::int64_t length = 0;  ///< Along the cut axis.
  ops::Call call;           ///< For an empty piece, as if its length were 1.
  ExecutionOptions execution;
  std::vector<Tensor> staged;  ///< Keeps alive the inputs that were copied to `options.device`.

  /// Folds the piece onto the end of `fold`.
  void append_to(PartialFold& fold) const;
};

/// Throws, with the op's name before the cause, if the call is wrong or cannot be cut.
Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options);

/// Throws what the call on a whole tensor would, whose cut axis has this length. Each piece may be
/// short enough for a narrow type of indices, although the whole is not.
void check_whole(const PartialHeader& header, std::int64_t length);

/// The graph of a signature that came from outside. Throws if no call has that signature.
graph::Graph graph_of(const PartialHeader& signature);

/// The results of a finished fold, in their final shape and on `device`.
std::vector<Tensor> results_of(const PartialHeader& signature, const PartialFold& fold,
                               std::span<const TensorView> inputs, Device device);

/// The results when every piece is empty.
std::vector<Tensor> results_of_nothing(const PartialHeader& signature, Device device,
                                       Stream stream);

}  // namespace treefold::runtime
