#include "ops/checks.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "ops/given_options.hpp"

namespace treefold::ops {
namespace {

void check_applicable(const OpInfo& op, const ReduceOptions& options) {
  for_each_given_option(options, [&](const OptionInfo& option, const auto& /*value*/) {
    if (op.takes(option)) return;
    fail(ErrorKind::InvalidArgument, "`{}` does not apply to this op", option.name);
  });
  const auto required = std::span(op.parameters).first(op.required);
  for_each_option(options, [&](const OptionInfo& option, const auto& field) {
    if constexpr (requires { field.has_value(); }) {
      if (field || std::ranges::count(required, option.name) == 0) return;
      fail(ErrorKind::InvalidArgument, "`{}` is required", option.name);
    }
  });
}

void check_elements(const OptionInfo& option, DType type, DType input) {
  const auto require = [&](bool fits, std::string_view wanted) {
    if (fits) return;
    fail(ErrorKind::InvalidType, "`{}` must be {}, not {}; cast it", option.name, wanted,
         to_string(type));
  };
  switch (option.elements) {
    case OptionElements::AsInput: return require(type == input, to_string(input));
    case OptionElements::Bools: return require(type == DType::Bool, "bool");
    case OptionElements::Integers: return require(is_integer(type), "integers");
    case OptionElements::Floats: return require(is_float(type), "floats");
    case OptionElements::BoolsOrFloats:
      return require(type == DType::Bool || is_float(type), "bool or floats");
  }
}

void check_accumulator(DType input, DType wanted) {
  const bool narrow_input = is_float(input) && input != DType::Float64;
  if (wanted == DType::Float64 || (wanted == DType::Float32 && narrow_input)) return;
  fail(ErrorKind::InvalidType, "cannot accumulate {} in {}; use {}", to_string(input),
       to_string(wanted), narrow_input ? "float32 or float64" : "float64");
}

/// Ranges of bytes that meet prove nothing if a tensor has gaps: two columns of one
/// matrix interleave.
bool surely_overlap(const TensorView& a, const TensorView& b) {
  return a.data != nullptr && may_overlap(a, b) &&
         (a.data == b.data || (has_no_gaps(a) && has_no_gaps(b)));
}

}  // namespace

void check_threads(int threads) {
  if (threads < 0)
    fail(ErrorKind::InvalidArgument, "`threads` must be at least 0, not {}", threads);
}

void check_options(const OpInfo& op, DType input, const ReduceOptions& options) {
  check_threads(options.threads);
  if (options.numerics != latest_numerics) {
    fail(ErrorKind::InvalidArgument, "numerics version {} is unknown; the only one is {}",
         options.numerics, latest_numerics);
  }
  check_applicable(op, options);
  if (options.accumulate) check_accumulator(input, *options.accumulate);
}

void check_tensor_types(DType input, const ReduceOptions& options) {
  for_each_tensor_option(options, [&](const OptionInfo& option, const TensorView& view) {
    check_elements(option, view.dtype, input);
  });
}

void check_index_type(DType type, std::int64_t length, bool may_be_negative) {
  if (!is_integer(type) || (may_be_negative && !is_signed_integer(type))) {
    fail(ErrorKind::InvalidType, "indices cannot be {}; use {} integer type", to_string(type),
         may_be_negative ? "a signed" : "an");
  }
  if (length > 0 && static_cast<std::uint64_t>(length - 1) > numerics::highest_bits(type)) {
    fail(ErrorKind::InvalidType, "indices up to {} do not fit {}; use int64", length - 1,
         to_string(type));
  }
}

void check_out(std::span<const TensorSpec> results, std::span<const TensorView> out) {
  if (out.size() != results.size()) {
    fail(ErrorKind::InvalidArgument, "`out` has {} tensors, but there are {} results", out.size(),
         results.size());
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    const TensorSpec& wanted = results[i];
    if (out[i].spec() != wanted) {
      fail(out[i].dtype != wanted.dtype ? ErrorKind::InvalidType : ErrorKind::InvalidArgument,
           "`out` is {} {}, but the result is {} {}", to_string(out[i].dtype),
           to_string(out[i].shape), to_string(wanted.dtype), to_string(wanted.shape));
    }
    if (out[i].byte_swapped) fail(ErrorKind::InvalidType, "`out` must have the native byte order");
    if (may_overlap_itself(out[i])) {
      fail(ErrorKind::InvalidArgument, "`out` has elements that share memory (byte strides {})",
           to_string(out[i].byte_strides));
    }
    for (const TensorView& earlier : out.first(i)) {
      if (!surely_overlap(earlier, out[i])) continue;
      fail(ErrorKind::InvalidArgument, "two tensors of `out` share memory; give each its own");
    }
  }
}

}  // namespace treefold::ops
