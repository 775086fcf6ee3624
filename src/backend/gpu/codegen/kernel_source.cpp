#include "backend/gpu/codegen/kernel_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/codegen/graph_source.hpp"
#include "backend/gpu/schedule/outbox.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "backend/gpu/schedule/staging.hpp"

namespace treefold::gpu {
namespace {

// Each file uses those before it.
// clang-format off
constexpr std::string_view addressing =
#include "embedded/backend/gpu/kernels/thread.cl"
#include "embedded/backend/gpu/kernels/work.cl"
#include "embedded/backend/gpu/kernels/packs.cl"
#include "embedded/backend/gpu/kernels/cursors.cl"
    ;

constexpr std::string_view staging_span =
#include "embedded/backend/gpu/kernels/staging_span.cl"
    ;

constexpr std::string_view staging_gather =
#include "embedded/backend/gpu/kernels/staging_gather.cl"
    ;

constexpr std::string_view loads =
#include "embedded/backend/gpu/kernels/loads.cl"
    ;

constexpr std::string_view outbox =
#include "embedded/backend/gpu/kernels/outbox.cl"
    ;

constexpr std::string_view stores =
#include "embedded/backend/gpu/kernels/stores.cl"
    ;

constexpr std::string_view states =
#include "embedded/backend/gpu/kernels/states.cl"
    ;

constexpr std::string_view tree =
#include "embedded/backend/gpu/kernels/chunk.cl"
#include "embedded/backend/gpu/kernels/worker.cl"
#include "embedded/backend/gpu/kernels/join.cl"
#include "embedded/backend/gpu/kernels/reduce.cl"
    ;

constexpr std::string_view column_sums =
#include "embedded/backend/gpu/kernels/column_sums.cl"
    ;

constexpr std::string_view turns =
#include "embedded/backend/gpu/kernels/turns.cl"
    ;
// clang-format on

std::string_view staging_source(const Schedule& s) {
  if (s.is_gathered()) return staging_gather;
  return s.mapping == Mapping::StagedRows ? staging_span : "";
}

/// kernels/thread.cl says what each means.
std::string schedule_macros(const LaunchSpec& spec) {
  const auto& [graph, layout] = spec.task;
  const Schedule& s = spec.schedule;
  const Staging staging = staging_of(spec.task, s);
  const Outboxes outboxes = outboxes_of(spec.task, s);
  const bool one_chunk = layout.length <= s.chunk_positions();
  const std::initializer_list<std::pair<std::string_view, std::int64_t>> macros{
      {"WIDTH", s.width},
      {"DEPTH", s.depth},
      {"DEPTH_SPAN", ceil_pow2(s.depth)},
      {"ROW_MAJOR", s.row_major},
      {"LANES", s.lanes},
      {"LOADS", s.loads},
      {"LOAD_SPAN", ceil_pow2(s.loads)},
      {"GROUPS_PER_BLOCK", s.groups_per_block},
      {"WORKERS", s.workers},
      {"CLUSTER", s.cluster},
      {"POST_SPAN", ceil_pow2(s.workers * s.cluster)},
      {"RESIDENT_BLOCKS", s.resident_blocks},
      {"LEVELS", graph.is_associative() ? 0 : std::max(ceil_log2(s.steps) - 1, 0)},
      {"ONE_STEP", s.steps == 1},
      {"SPLIT", s.pieces > 1},
      {"COLUMNS", s.mapping == Mapping::Columns},
      {"SKEWED", s.mapping == Mapping::Skewed},
      {"TILE_AXIS", s.tile.axis},
      {"TILE_WIDTH", s.tile.width},
      {"TILE_HEIGHT", s.tile.height},
      {"TRANSPOSED", s.mapping == Mapping::Transposed},
      {"SPARSE",
       !s.is_fitted && (s.lanes == 1 || layout.length < s.pieces * s.piece_positions() / 8 * 7)},
      {"REPEATS_PACKS", s.repeats_packs},
      {"STRADDLES", s.straddles(layout)},
      {"SHORT_LINE", s.spans_lines(layout) ? layout.reduced.back() : 0},
      {"PLANE", s.plane},
      {"OUTBOXES", std::ssize(outboxes.operands)},
      {"OUTBOX_VECTORS", outboxes.vectors},
      {"SPAN_LOADS", outboxes.loads},
      {"STAGING_VECTORS", staging.vectors},
      {"STAGING_PITCH", staging.pitch},
      {"STAGING_MARGIN", staging.margin},
      {"STAGING_SWIZZLES", staging.swizzles},
      {"STAGING_RUNS", staging.runs},
      {"STAGING_SLABS", staging.slabs},
      {"SLAB_IS_LINE", s.is_gathered() && slab_of(layout) == layout.reduced.back()},
      {"STAGING_LOADS", staging.loads},
      {"FIXED_LENGTH", one_chunk && s.lanes == 1 ? layout.length : 0},
      {"EVEN", layout.length == s.pieces * s.piece_positions()},
      {"TESTS_FULLNESS", layout.length >= s.chunk_positions() &&
                             layout.rows * layout.length >= codegen_policy.min_two_path_elements},
      {"FITTED", s.is_fitted},
      {"PARTIAL", s.is_fitted && layout.length % s.depth != 0},
      {"TAIL", s.is_fitted ? 0 : layout.length % s.depth},
      {"KEPT_RANK", layout.kept.size()},
      {"REDUCED_RANK", layout.reduced.size()},
      {"INPUTS", std::ssize(graph.inputs())},
      {"OPERANDS", graph.operand_count()},
      {"ROUNDS", graph.rounds()},
      {"USUAL_ROUNDS", spec.usual_rounds()},
      {"PASSES", spec.usual_rounds() + (graph.has_element_output() ? 1 : 0)},
      {"RETRIES", spec.retry.has_value()},
      {"CLEARS_FLAG", spec.flag == FlagUse::Clears},
      {"SETS_FLAG", spec.flag == FlagUse::Sets},
      {"TESTS_FLAG", spec.flag == FlagUse::Tests},
      {"EMITS", graph.has_element_output()},
      {"SUMS", s.sums},
      {"TURN_LEVELS", s.turn_levels},
      {"WHOLE_TURNS", layout.rows % (s.groups_per_block << s.turn_levels) == 0},
      {"ROWS_AHEAD", s.rows_ahead},
      {"FOLLOWS", spec.follows},
      {"LEADS", spec.leads}};
  std::string text;
  for (const auto& [name, value] : macros) text += fmt::format("#define TF_{} {}\n", name, value);
  text += "#define TF_EACH_OUTBOX(X)";
  for (const int operand : outboxes.operands) text += fmt::format(" X({})", operand);
  return text + '\n';
}

bool needs_wide_strides(const LaunchSpec& spec) {
  const graph::Layout& layout = spec.task.layout;
  const auto is_wide = [](std::int64_t stride) { return !std::in_range<std::int32_t>(stride); };
  // An offset that spans short lines is a sum of fewer than 64 of the last two strides.
  const auto is_wide_sum = [&](std::int64_t stride) {
    return is_wide(stride) || is_wide(64 * stride);
  };
  const std::size_t summed = spec.schedule.spans_lines(layout) ? 2 : 0;
  return std::ranges::any_of(layout.operands, [&](const graph::Operand& operand) {
    const std::span reduced(operand.reduced_strides.begin(), operand.reduced_strides.end());
    return std::ranges::any_of(operand.kept_strides, is_wide) ||
           std::ranges::any_of(reduced, is_wide) ||
           std::ranges::any_of(reduced.last(summed), is_wide_sum);
  });
}

std::string operand_macros(const LaunchSpec& spec) {
  std::string parameters;
  std::string pointers;
  for (int i = 0; i < spec.task.graph.operand_count(); ++i) {
    parameters += fmt::format("{}TF_POINTER_PARAMETER(operand{})", i > 0 ? ", " : "", i);
    pointers += fmt::format("{}TF_POINTER(operand{})", i > 0 ? ", " : "", i);
  }
  if (spec.flag != FlagUse::None) parameters += ", TF_POINTER_PARAMETER(flag)";
  return fmt::format(R"(#define TF_POINTER_PARAMETERS {0}
#define TF_POINTERS {1}
#define TF_MAIN_ACCESS access_{2}
typedef {3} Index;
#define value_of_Index value_of_{3}
#define bits_of_Index bits_of_{3}
typedef {4} Stride;
)",
                     parameters, pointers, spec.task.layout.main,
                     spec.needs_wide_indices() ? "i64" : "i32",
                     needs_wide_strides(spec) ? "i64" : "i32");
}

}  // namespace

std::string kernel_source(const LaunchSpec& spec) {
  const graph::Graph& graph = spec.task.graph;
  std::string text = schedule_macros(spec) + operand_macros(spec);
  text += addressing;
  text += staging_source(spec.schedule);
  text += loads;
  if (!outboxes_of(spec.task, spec.schedule).operands.empty()) text += outbox;
  text += stores;
  if (graph.rounds() > 0) {
    text += state_fields_source(graph, spec.schedule.width);
    text += states;
    text += combine_source(graph, spec.schedule.width);
  }
  if (spec.schedule.sums > 0) text += column_sums;
  text += graph_source(spec);
  text += tree;
  if (spec.schedule.sums > 0) text += turns;
  return text;
}

std::string kernel_templates() {
  return fmt::format("{}{}{}{}{}{}{}{}", addressing, staging_span, staging_gather, loads, outbox,
                     stores, states, tree);
}

}  // namespace treefold::gpu
