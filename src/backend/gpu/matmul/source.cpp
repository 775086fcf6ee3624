#include "backend/gpu/matmul/source.hpp"

#include <fmt/core.h>

#include <numeric>
#include <string_view>

#include "backend/gpu/codegen/define.hpp"
#include "numerics/portable_types.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu::matmul {
namespace {

using graph::MatmulStep;
using graph::MatmulTask;
using numerics::portable_name;

// clang-format off
constexpr std::string_view common_text =
#include "embedded/backend/gpu/matmul/kernels/parameters.inc"
#include "embedded/backend/gpu/matmul/kernels/common.cl"
    ;
constexpr std::string_view results_text =
#include "embedded/backend/gpu/matmul/kernels/results.cl"
    ;
constexpr std::string_view pack_text =
#include "embedded/backend/gpu/matmul/kernels/pack.cl"
    ;
constexpr std::string_view join_text =
#include "embedded/backend/gpu/matmul/kernels/join.cl"
    ;
constexpr std::string_view items_text =
#include "embedded/backend/gpu/matmul/kernels/items.cl"
    ;
constexpr std::string_view ordinary_text =
#include "embedded/numerics/portable/group_step.inc"
#include "embedded/backend/gpu/matmul/kernels/ordinary.cl"
    ;
constexpr std::string_view tensor_cores_text =
#include "embedded/backend/gpu/kernels/hopper.cu"
#include "embedded/backend/gpu/matmul/kernels/tensor_results.cu"
#include "embedded/backend/gpu/matmul/kernels/tensor_cores.cu"
    ;
// clang-format on

bool is_narrow_float(DType type) { return is_float(type) && size_of(type) < 4; }

/// An expression that turns the `bits` of an element into a `Sum`.
std::string reading(DType type) {
  const std::string value = fmt::format("value_of_{}(bits)", portable_name(type));
  if (!is_narrow_float(type)) return "(Sum)" + value;
  return fmt::format("(Sum)tf_cast_{}_f32({})", portable_name(type), value);
}

/// An expression that turns a `sum` into a result.
std::string rounding(DType accumulator, DType result) {
  if (!is_narrow_float(result)) return fmt::format("({})(sum)", portable_name(result));
  return fmt::format("tf_cast_f32_{}({}(sum))", portable_name(result),
                     accumulator == DType::Float64 ? "tf_round_to_odd_f64" : "");
}

/// What the elements of an operand are aligned to, up to their size.
int element_alignment(const graph::MatrixOperand& operand) {
  std::int64_t alignment = std::gcd(size_of(operand.type), operand.alignment);
  alignment = std::gcd(alignment, std::gcd(operand.row_stride, operand.column_stride));
  for (const std::int64_t stride : operand.batch_strides) alignment = std::gcd(alignment, stride);
  return static_cast<int>(alignment);
}

/// The start of every kernel that handles sums.
std::string results_source(const MatmulTask& task) {
  // Integers wrap, which only unsigned ones may.
  const std::string_view sum = is_float(task.accumulator) ? portable_name(task.accumulator) : "u64";
  const DType result = task.result.type;
  std::string text = fmt::format("typedef {} Sum;\n", sum);
  text += define("SUM_SIZE", size_of(task.accumulator));
  text += define("SUM_OF_BITS", fmt::format("value_of_{}", sum));
  text += define("BITS_OF_SUM", fmt::format("bits_of_{}", sum));
  text += define("RESULT_SIZE", size_of(result));
  text += define("RESULT_ALIGNMENT", element_alignment(task.result));
  text += define("ROUND(sum)", fmt::format("bits_of_{}({})", portable_name(result),
                                           rounding(task.accumulator, result)));
  if (is_float(result)) {
    text += define("RESULT_INFINITY", fmt::format("(u64){:#x}", numerics::highest_bits(result)));
  }
  if (task.bias) {
    text += define("READ_BIAS(bits)", reading(task.bias->type));
    text += define("BIAS_SIZE", size_of(task.bias->type));
    text += define("BIAS_IS_SWAPPED", task.bias->byte_swapped);
    text += define("BIAS_ALIGNMENT", element_alignment(*task.bias));
  }
  return text.append(common_text).append(results_text);
}

std::string ordinary_definitions(const MatmulTask& task, const Tile& tile) {
  std::string text = define("THREAD_M", tile.thread_m) + define("THREAD_N", tile.thread_n);
  text += define("INPUT_SIZE", size_of(task.a.type));
  text += define("READ_INPUT(bits)", reading(task.a.type));
  if (task.step == MatmulStep::Group) {
    return text + define("LEAST_EXPONENT",
                         fmt::format("TF_LEAST_EXPONENT_{}", portable_name(task.a.type)));
  }
  return text + define("MULTIPLY_ADD(a, b, c)",
                       task.step == MatmulStep::Integer
                           ? "((a) * (b) + (c))"
                           : fmt::format("tf_fma_{}(a, b, c)", portable_name(task.accumulator)));
}

std::string tensor_core_definitions(const MatmulTask& task, const Tile& tile) {
  const Lines a = lines_of_a(task);
  const Lines b = lines_of_b(task);
  std::string text = define("STAGES", tile.stages()) + define("SHARED_BYTES", tile.shared_bytes());
  text += define("PRODUCER_REGISTERS", producer_registers);
  text += define("CONSUMER_REGISTERS", tile.consumer_registers());
  text += define("A_LINE_BYTES", box_line_bytes(a, tile.m));
  text += define("B_LINE_BYTES", box_line_bytes(b, tile.n));
  text += define("RESULT_LINE_BYTES", swizzled_line_bytes(tile.n * size_of(task.result.type)));
  text += define("RESULT_BOXES", result_boxes);
  text += define("RESULT_NAME", fmt::format("\"{}\"", portable_name(task.result.type)));

  std::string registers;
  std::string operands;
  for (int i = 0; i < tile.sums(); ++i) {
    registers += fmt::format("{}%{}", i == 0 ? "" : ", ", i + 3);
    operands += fmt::format("{}\"+f\"(sums[{}])", i == 0 ? "" : ", ", i);
  }
  // After the operands: add to the sums or not, negate neither factor, and transpose each or not.
  text += define("WGMMA", fmt::format("\"wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} "
                                      "{{{2}}}, %0, %1, resumes, 1, 1, {3:d}, {4:d};\"",
                                      tile.n, portable_name(task.a.type), registers, !a.is_k_major,
                                      !b.is_k_major));
  return text + define("WGMMA_SUMS(sums)", operands);
}

}  // namespace

std::string pack_source(const MatmulTask& task) {
  return fmt::format("{}{}{}{}", define("THREADS", plain_threads),
                     define("INPUT_SIZE", size_of(task.a.type)), common_text, pack_text);
}

std::string multiply_source(const MatmulTask& task, const Tile& tile) {
  std::string text = define("TILE_M", tile.m) + define("TILE_N", tile.n) + define("TILE_K", tile.k);
  text += define("CLUSTER_M", tile.cluster_m) + define("CLUSTER_N", tile.cluster_n);
  text += define("THREADS", tile.threads()) + define("RESIDENT", tile.resident);
  text += define("WORKERS", tile.workers()) + define("SUMS", tile.sums());
  text += define("HELD_LEVELS", tile.held_levels()) + define("SHARED_LEVELS", tile.shared_levels);
  text += define("A_IS_K_MAJOR", lines_of_a(task).is_k_major);
  text += define("B_IS_K_MAJOR", lines_of_b(task).is_k_major);
  const bool on_tensor_cores = tile.uses_tensor_cores();
  text += on_tensor_cores ? tensor_core_definitions(task, tile) : ordinary_definitions(task, tile);
  return text.append(results_source(task))
      .append(items_text)
      .append(on_tensor_cores ? tensor_cores_text : ordinary_text);
}

std::string join_source(const MatmulTask& task) {
  return fmt::format("{}{}{}{}", define("THREADS", plain_threads), define("MAX_SPLITS", max_splits),
                     results_source(task), join_text);
}

int box_line_bytes(const Lines& operand, int extent) {
  return swizzled_line_bytes((operand.is_k_major ? 64 : extent) * operand.element_bytes);
}

std::string kernel_templates() {
  return fmt::format("{}{}{}{}{}{}{}", common_text, results_text, items_text, pack_text, join_text,
                     ordinary_text, tensor_cores_text);
}

}  // namespace treefold::gpu::matmul
