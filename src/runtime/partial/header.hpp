// What all pieces of one reduction have in common, and must agree on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/axes.hpp"
#include "core/integers.hpp"
#include "runtime/partial/byte_stream.hpp"
#include "treefold/options.hpp"

namespace treefold::runtime {

class PartialHeader {
 public:
  /// `shape` is that of any piece. Of `options` it keeps what `for_each_option` lists, and of a
  /// tensor there only the type. Throws if no axis is reduced.
  ///
  /// The pieces of an exact sum have less in common. Its header has no mask or accumulator, and a
  /// length of 1 along every reduced axis. Unless the result keeps them, neighbouring reduced axes
  /// count as one.
  PartialHeader(Reduction op, DType type, const Dims& shape, const ReduceOptions& options);

  /// Throws `InvalidFormat` if the bytes name no op, type or option of this build. Whether these go
  /// together is for `ops::check_call` to say.
  static PartialHeader read(ByteReader& reader);
  std::vector<std::byte> bytes() const;

  Reduction op() const { return op_; }
  DType type() const { return type_; }
  AxisSet reduced() const { return reduced_; }
  const Dims& result_shape() const { return result_shape_; }

  /// The outermost reduced axis, along which the pieces are cut.
  int cut_axis() const;

  /// The shape of `length` indices of the cut axis, and the positions that they hold. Those must
  /// be few enough to count.
  Dims shape(std::int64_t length) const;
  std::int64_t positions(std::int64_t length) const {
    return (block_ == 1 ? length : ceil_div(length, block_)) * positions_per_index_;
  }

  /// Throws if a piece cannot start at this index of the cut axis, because it is inside a position.
  void check_cut(std::int64_t offset, std::int64_t length) const;

  /// The options of the call. A tensor among them is a `shape_only` scalar of the right type.
  ReduceOptions options(Device device = {}) const;

  friend bool operator==(const PartialHeader&, const PartialHeader&) = default;

 private:
  struct Option {
    std::string_view name;
    std::uint64_t bits;

    friend bool operator==(const Option&, const Option&) = default;
  };

  void forget_cuts(bool keepdims);

  Reduction op_;
  DType type_;
  AxisSet reduced_;
  Dims shape_;                   ///< With a length of 1 along the cut axis.
  std::vector<Option> options_;  ///< Those that differ from their defaults, apart from the axes.

  // These follow from the others.
  Dims result_shape_;
  std::int64_t positions_per_index_ = 0;
  std::int64_t block_ = 1;  ///< The indices of the cut axis that share a position, in a matmul.
};

/// A view that has only a type and a shape, for checking a call. Nothing may read it.
TensorView shape_only(DType type, const Dims& shape, Device device = {});

/// The op or type that a stored number stands for. Throws `InvalidFormat` if there is none.
Reduction stored_op(std::uint64_t id);
DType stored_type(std::uint64_t id);

/// The axes of a stored set, in which bit i stands for axis i.
Dims axes_of(AxisSet axes);

/// A name and a value that two parties must agree on.
struct Field {
  std::string_view name;
  std::string value;
};

std::vector<Field> fields_of(const PartialHeader& header);

/// Throws `Mismatch` at the first field that differs, as in
/// "`parties` disagree on op: `a_name` has sum, `b_name` has max".
void require_same(std::string_view parties, std::string_view a_name, const std::vector<Field>& a,
                  std::string_view b_name, const std::vector<Field>& b);

}  // namespace treefold::runtime
