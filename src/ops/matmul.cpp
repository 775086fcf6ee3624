// The matrix product: its types, and its shapes, which are those of `numpy.matmul`.
#include "ops/matmul.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "graph/matmul_task.hpp"
#include "numerics/types.hpp"
#include "ops/call.hpp"

namespace treefold::ops {
namespace {

using graph::MatmulStep;

// These are part of the numerics: changing one changes results.
constexpr std::int64_t default_fma_block = 512;
constexpr std::int64_t default_group_block = 16384;

DType default_result(DType input) {
  if (is_float(input)) return numerics::is_float8(input) ? DType::Float32 : input;
  return is_signed_integer(input) || input == DType::Bool ? DType::Int64 : DType::UInt64;
}

void check_result(DType input, DType result, const ReduceOptions& options) {
  if (numerics::is_float8(result) || result == DType::Bool ||
      (is_float(input) && !is_float(result))) {
    fail(ErrorKind::InvalidType, "a product of {} cannot be {}; use a float of 16 bits or more{}",
         to_string(input), to_string(result), is_float(input) ? "" : ", or an integer");
  }
  if (options.accumulate && !is_float(result)) {
    fail(ErrorKind::InvalidType,
         "a product of {} is exact, so `accumulate` applies only with a float `dtype`",
         to_string(input));
  }
}

void check_bias(const TensorView& bias, DType input, const MatmulArithmetic& arithmetic,
                const Dims& shape) {
  const DType type = bias.dtype;
  if (!is_float(arithmetic.accumulator)) {
    if (!is_integer(type)) {
      fail(ErrorKind::InvalidType, "`bias` must be integers, not {}; cast it", to_string(type));
    }
  } else if (!is_float(type) ||
             (type != input && type != arithmetic.result && type != arithmetic.accumulator)) {
    fail(ErrorKind::InvalidType,
         "`bias` is {}, but must be a float of the factors' type ({}), the result's ({}) or the "
         "accumulator's ({}); cast it",
         to_string(type), to_string(input), to_string(arithmetic.result),
         to_string(arithmetic.accumulator));
  }
  try {
    byte_range(bias);
    bias.broadcast_to(shape);
  } catch (const Error& error) {
    fail(error.kind(), "`bias` does not fit the result: {}", error.what());
  }
}

Dims batch_of(const Dims& shape) {
  return Dims(std::span(shape.begin(), std::max(shape.size() - 2, 0)));
}

Dims followed_by(Dims batch, std::int64_t rows, std::int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// A vector stands for a matrix of one row on the left, and of one column on the right. The result
/// lacks that axis.
struct Shapes {
  Dims batch;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 0;
  bool has_rows = true;
  bool has_columns = true;

  Dims result() const {
    Dims shape = batch;
    if (has_rows) shape.push_back(m);
    if (has_columns) shape.push_back(n);
    return shape;
  }

  /// A view of the result's shape, with the axes that it lacks put in.
  TensorView as_matrices(const TensorView& view) const {
    const int rank = batch.size() + 2;
    return with_reduced_axes(view, rank,
                             AxisSet().set(rank - 2, !has_rows).set(rank - 1, !has_columns));
  }
};

Shapes shapes_of(const Dims& a, const Dims& b) {
  const auto refuse = [&](std::string_view cause) {
    fail(ErrorKind::InvalidArgument, "shapes {} and {} do not fit: {}", to_string(a), to_string(b),
         cause);
  };
  if (a.empty() || b.empty()) refuse("each factor needs at least one axis");
  Shapes shapes{.k = a.back(), .has_rows = a.size() > 1, .has_columns = b.size() > 1};
  if (shapes.has_rows) shapes.m = a[a.size() - 2];
  if (shapes.has_columns) shapes.n = b.back();
  if (const std::int64_t rows = b[std::max(b.size() - 2, 0)]; rows != shapes.k) {
    refuse(fmt::format("the first has {} columns, and the second {} rows", shapes.k, rows));
  }
  try {
    shapes.batch = broadcast_shapes(batch_of(a), batch_of(b));
  } catch (const Error& error) {
    refuse(fmt::format("the batches' {}", error.what()));
  }
  return shapes;
}

void check(Call& call, const TensorView& x, const ReduceOptions& options) {
  const TensorView& other = options.other.value();
  if (other.dtype != x.dtype) {
    fail(ErrorKind::InvalidType, "the factors are {} and {}; cast one, so that they have one type",
         to_string(x.dtype), to_string(other.dtype));
  }
  byte_range(x);
  byte_range(other);
  const MatmulArithmetic arithmetic = matmul_arithmetic(x.dtype, options);
  call.shape = shapes_of(x.shape, other.shape).result();
  call.inputs = {x, other};
  call.results = {{arithmetic.result, call.shape}};
  if (!options.bias) return;
  check_bias(*options.bias, x.dtype, arithmetic, call.shape);
  call.inputs.push_back(*options.bias);
}

graph::Task make_product(const Call& call, std::span<const TensorView> results,
                         const ReduceOptions& options) {
  const TensorView& a = call.inputs[0];
  TensorView b = call.inputs[1];
  const Shapes shapes = shapes_of(a.shape, b.shape);
  if (!shapes.has_columns) b = with_reduced_axes(b, 2, AxisSet().set(1));
  std::vector operands{a.broadcast_to(followed_by(shapes.batch, shapes.m, shapes.k)),
                       b.broadcast_to(followed_by(shapes.batch, shapes.k, shapes.n))};
  if (options.bias) operands.push_back(shapes.as_matrices(call.inputs[2].broadcast_to(call.shape)));
  operands.push_back(shapes.as_matrices(results[0]));
  const MatmulArithmetic arithmetic = matmul_arithmetic(a.dtype, options);
  // No block changes an integer result, and short ones are slow.
  const bool is_exact = arithmetic.step == MatmulStep::Integer;
  return graph::make_matmul_task(arithmetic.step, arithmetic.accumulator,
                                 is_exact ? default_fma_block : arithmetic.block, operands);
}

}  // namespace

MatmulArithmetic matmul_arithmetic(DType input, const ReduceOptions& options) {
  MatmulArithmetic arithmetic{.result = options.dtype.value_or(default_result(input))};
  check_result(input, arithmetic.result, options);
  if (!is_float(arithmetic.result)) {
    arithmetic.step = MatmulStep::Integer;
    arithmetic.accumulator = default_result(input);
  } else if (!is_float(input) || input == DType::Float64 || arithmetic.result == DType::Float64 ||
             options.accumulate == DType::Float64) {
    arithmetic.accumulator = DType::Float64;
  } else if (size_of(input) == 2 && !options.accumulate) {
    arithmetic.step = MatmulStep::Group;
  }

  const bool in_groups = arithmetic.step == MatmulStep::Group;
  arithmetic.block = options.block.value_or(in_groups ? default_group_block : default_fma_block);
  if (arithmetic.block < 1) {
    fail(ErrorKind::InvalidArgument, "`block` must be positive, not {}", arithmetic.block);
  }
  if (arithmetic.block % arithmetic.block_unit() != 0) {
    fail(ErrorKind::InvalidArgument,
         "`block` must be a multiple of {0}, not {1}, since {2} terms are added in groups of {0}",
         graph::group_size, arithmetic.block, to_string(input));
  }
  return arithmetic;
}

std::vector<OpRow> product_ops() {
  return {{.info = {.id = Reduction::Matmul,
                    .name = "matmul",
                    .parameters = {"other", "bias", "block"},
                    .required = 1,
                    .keywords = {"dtype"},
                    .result_shape = ResultShape::Own},
           .gradient = &matmul_gradient,
           .kernel = {check, make_product}}};
}

}  // namespace treefold::ops
