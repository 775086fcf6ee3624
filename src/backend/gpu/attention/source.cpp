#include "backend/gpu/attention/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "backend/gpu/codegen/define.hpp"
#include "core/integers.hpp"
#include "numerics/attention.hpp"
#include "numerics/portable_types.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu::attention {
namespace {

using enum KernelKind;
using numerics::portable_name;

// clang-format off
constexpr std::string_view parameters_text =
#include "embedded/backend/gpu/attention/kernels/parameters.inc"
    ;
constexpr std::string_view common_text =
#include "embedded/numerics/portable/group_step.inc"
#include "embedded/numerics/portable/attention.inc"
#include "embedded/backend/gpu/attention/kernels/common.cl"
    ;
constexpr std::string_view ordinary_text =
#include "embedded/backend/gpu/attention/kernels/ordinary.cl"
    ;
constexpr std::string_view tensor_text =
#include "embedded/backend/gpu/kernels/hopper.cu"
#include "embedded/backend/gpu/attention/kernels/pipeline.cu"
#include "embedded/backend/gpu/attention/kernels/fragments.cu"
    ;
constexpr std::string_view query_tiles_text =
#include "embedded/backend/gpu/attention/kernels/query_tiles.cu"
    ;

/// The file that ends each kind of kernel.
std::string_view own_text(KernelKind kind) {
  switch (kind) {
    case Copy: return
#include "embedded/backend/gpu/attention/kernels/copy.cl"
        ;
    case FindSpans: return
#include "embedded/backend/gpu/attention/kernels/spans.cl"
        ;
    case FindReaches: return
#include "embedded/backend/gpu/attention/kernels/reaches.cl"
        ;
    case Join: return
#include "embedded/backend/gpu/attention/kernels/join.cl"
        ;
    case OrdinaryForward: return
#include "embedded/backend/gpu/attention/kernels/ordinary_forward.cl"
        ;
    case OrdinaryQueries:
    case OrdinaryScores: return
#include "embedded/backend/gpu/attention/kernels/ordinary_queries.cl"
        ;
    case OrdinaryKeys: return
#include "embedded/backend/gpu/attention/kernels/ordinary_keys.cl"
        ;
    case TensorForward:
    case TensorDecoding: return
#include "embedded/backend/gpu/attention/kernels/tensor_forward.cu"
        ;
    case TensorQueries: return
#include "embedded/backend/gpu/attention/kernels/tensor_queries.cu"
        ;
    case TensorKeys: return
#include "embedded/backend/gpu/attention/kernels/tensor_keys.cu"
        ;
  }
  return {};
}
// clang-format on

bool is_ordinary(KernelKind kind) {
  return kind == OrdinaryForward || kind == OrdinaryQueries || kind == OrdinaryKeys ||
         kind == OrdinaryScores;
}

std::string type_definitions(DType type) {
  const bool is_narrow = size_of(type) == 2;
  const std::string_view name = portable_name(type);
  const std::string_view sum = portable_name(numerics::working_type(type));
  std::string text = fmt::format("typedef {} Element;\ntypedef {} Sum;\n", name, sum);
  text += define("ELEMENT_BYTES", size_of(type));
  text += define("OF_TYPE(name)", fmt::format("name##{}", name));
  text += define("OF_SUM(name)", fmt::format("name##{}", sum));
  text += define("OF_KIND(name)", fmt::format("name##{}", is_narrow ? "narrow" : name));
  text += define("WIDEN", is_narrow ? fmt::format("tf_cast_{}_f32", name) : "");
  return text + define("NARROW", is_narrow ? fmt::format("tf_cast_f32_{}", name) : "");
}

std::string tensor_core_definitions(KernelKind kind, const Variant& variant) {
  const std::uint64_t infinity = numerics::highest_bits(variant.type);
  std::string text = define("TYPE_NAME", fmt::format("\"{}\"", portable_name(variant.type)));
  text += define("TYPE_NAN", infinity | infinity >> 1);
  text += define("STREAMED_ROWS", variant.streamed_rows(kind));
  text += define("SHARED_BYTES", tensor_shared_bytes);
  text += define("IS_FORWARD", kind == TensorForward || kind == TensorDecoding);
  text += define("HALVES", kind == TensorDecoding ? 1 : 2);
  return text + define("HOLDS_QUERIES", !holds_keys(kind));
}

}  // namespace

int Variant::tile_rows(KernelKind kind) const {
  if (!uses_tensor_cores(kind)) return ordinary_rows;
  return columns <= 128 && kind != TensorDecoding ? 128 : 64;
}

int Variant::streamed_rows(KernelKind kind) const {
  // The backward kernels have two matrices of pairs in registers, beside their sums.
  if (kind == TensorQueries) return tile_rows(kind);
  return kind == TensorKeys && (columns > 64 || has_mask()) ? 64 : TF_ATTENTION_BLOCK;
}

int Variant::threads(KernelKind kind) const {
  if (!uses_tensor_cores(kind)) return plain_threads;
  // Two consumers need the registers that only a whole warpgroup of producers can give up.
  return tile_rows(kind) == 128 ? 3 * 128 : 128 + 32;
}

Variant variant_for(const graph::AttentionTask& task, const Capabilities& capabilities) {
  const std::int64_t columns = ceil_pow2(std::max({task.size, task.value_size, std::int64_t{64}}));
  Variant variant{.type = task.type(), .columns = static_cast<int>(columns)};
  if (const auto& mask = task[graph::AttentionRole::Mask]) {
    const MaskType additive = mask->type == variant.type ? ElementMask : Float32Mask;
    variant.mask = mask->type == DType::Bool ? BoolMask : additive;
  }

  // Each row of an ordinary tile has two matrices' columns, two of coefficients, and a little more.
  const std::int64_t row_bytes = (2 * (columns + plain_threads) + 32) * size_of(task.accumulator());
  // More rows share each load. The group step costs so much more than a load that it gains nothing.
  const std::int64_t useful_rows = task.is_narrow() ? 4 : plain_threads / TF_ATTENTION_LANES;
  variant.ordinary_rows = static_cast<int>(
      std::min(floor_pow2(capabilities.max_shared_bytes / row_bytes), useful_rows));
  return variant;
}

std::vector<KernelKind> kernels_of(graph::AttentionPass pass, bool on_tensor_cores, bool has_mask) {
  std::vector<KernelKind> kinds;
  const auto add = [&](bool is_used, std::initializer_list<KernelKind> some) {
    if (is_used) kinds.insert(kinds.end(), some);
  };
  const bool is_forward = pass == graph::AttentionPass::Forward;
  const bool is_backward = pass == graph::AttentionPass::Backward;
  add(has_mask || on_tensor_cores, {FindSpans});
  add(is_forward, {OrdinaryForward, Join});
  add(is_forward && on_tensor_cores, {TensorForward, TensorDecoding});
  add(is_backward, {OrdinaryQueries, OrdinaryKeys});
  add(is_backward && has_mask, {FindReaches});
  add(is_backward && on_tensor_cores, {TensorQueries, TensorKeys});
  add(!is_forward && !is_backward, {OrdinaryScores});
  return kinds;
}

std::string kernel_source(KernelKind kind, const Variant& variant) {
  std::string text = define("THREADS", variant.threads(kind)).append(parameters_text);
  if (kind == Copy) return text.append(own_text(kind));
  text += type_definitions(variant.type);
  if (kind == FindSpans || uses_tensor_cores(kind)) {
    text += define("MASK_TYPE", static_cast<int>(variant.mask));
  }
  text += common_text;
  if (is_ordinary(kind) || uses_tensor_cores(kind)) {
    text += define("ROWS", variant.tile_rows(kind)) + define("COLUMNS", variant.columns);
  }
  if (is_ordinary(kind)) {
    text += define("STORES_SCORES", kind == OrdinaryScores).append(ordinary_text);
  } else if (uses_tensor_cores(kind)) {
    text += tensor_core_definitions(kind, variant).append(tensor_text);
    if (!holds_keys(kind)) text += query_tiles_text;
  }
  return text.append(own_text(kind));
}

std::string kernel_templates() {
  std::string text = fmt::format("{}{}{}{}{}", parameters_text, common_text, ordinary_text,
                                 tensor_text, query_tiles_text);
  for (int kind = 0; kind <= static_cast<int>(TensorKeys); ++kind) {
    text += own_text(static_cast<KernelKind>(kind));
  }
  return text;
}

}  // namespace treefold::gpu::attention
