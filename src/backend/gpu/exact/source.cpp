#include "backend/gpu/exact/source.hpp"

#include <fmt/core.h>

#include <bit>

#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu::exact {
namespace {

using graph::ExactSumTask;

// Each file uses those before it.
// clang-format off
constexpr std::string_view shared_source =
#include "embedded/backend/gpu/exact/digits.cl"
#include "embedded/numerics/portable/exact_sum.inc"
#include "embedded/numerics/portable/exact_result.inc"
#include "embedded/backend/gpu/exact/rows.cl"
    ;
// clang-format on
constexpr std::string_view terms_source =
#include "embedded/backend/gpu/exact/terms.cl"
    ;
constexpr std::string_view states_source =
#include "embedded/backend/gpu/exact/states.cl"
    ;

/// Following the digits in use costs each term a few instructions, and pays only among many.
bool tracks_digits(const ExactSumTask& task) { return task.spec.type == DType::Float64; }

std::string define(std::string_view name, std::int64_t value) {
  return fmt::format("#define TF_{} ({})\n", name, value);
}

std::string shared_definitions(const ExactSumTask& task, int threads, int digit_stride) {
  const numerics::ExactFormat format = task.spec.format();
  return define("THREADS", threads) + define("KEPT_RANK", task.layout.kept.size()) +
         define("EXACT_DIGITS", format.digits) + define("EXACT_LOWEST", format.lowest) +
         define("EXACT_TRACKS", tracks_digits(task)) + define("DIGIT_STRIDE", digit_stride);
}

/// The type `Term`, and the macros that depend on the type of the input.
std::string term_definitions(const graph::ExactSumSpec& spec) {
  const bool is_narrow = is_float(spec.type) && spec.type != DType::Float64;
  const bool is_cast = is_narrow && spec.type != DType::Float32;
  const bool is_as_stored = is_float(spec.type) && !is_cast;
  const std::string_view name = numerics::portable_name(spec.type);
  const std::string widened = is_as_stored ? "(bits)"
                              : is_cast
                                  ? fmt::format("tf_bits_f32(tf_cast_{0}_f32(({0})(bits)))", name)
                                  : fmt::format("({})(bits)", name);
  return fmt::format(
             "typedef {} Term;\n#define TF_WIDEN(bits) ((Term){})\n#define TF_TYPED(name) "
             "name##_{}\n"
             "#define TF_CARRY_PERIOD TF_{}TERMS_PER_CARRY\n",
             is_narrow ? "u32" : "u64", widened, is_narrow ? "f32" : "f64",
             is_narrow && !spec.has_factor ? "F32_" : "") +
         define("SIZE", size_of(spec.type)) + define("IS_FLOAT", is_float(spec.type)) +
         define("IS_SIGNED", is_signed_integer(spec.type)) + define("HAS_MASK", spec.has_mask) +
         define("HAS_FACTOR", spec.has_factor) + define("SKIPS_NAN", spec.skips_nan);
}

std::string access_definitions(std::string_view role, const graph::Operand& operand, int size,
                               int pack) {
  const Dims& strides = operand.reduced_strides;
  const bool is_dense = pack > 1 && strides.back() == size;
  std::int64_t offsets = operand.alignment | (is_dense ? pack * size : strides.back() | size);
  for (const std::int64_t stride : operand.kept_strides) offsets |= stride;
  for (int axis = 0; axis + 1 < strides.size(); ++axis) offsets |= strides[axis];
  return define(fmt::format("{}_IS_DENSE", role), is_dense) +
         define(fmt::format("{}_ALIGNMENT", role), alignment_of(offsets)) +
         define(fmt::format("{}_IS_SWAPPED", role), operand.byte_swapped);
}

void append(std::vector<std::int64_t>& words, const Dims& values) {
  words.insert(words.end(), values.begin(), values.end());
}

/// The strides of the operand in each of the first `roles` roles; zeros where there is none.
void append_strides(std::vector<std::int64_t>& words, const ExactSumTask& task, int roles,
                    Dims graph::Operand::* strides) {
  const std::vector<graph::Operand>& operands = task.layout.operands;
  const Dims zeros = Dims::filled((operands[0].*strides).size(), 0);
  const std::array<int, 4> by_role = operands_by_role(task);
  for (const int operand : std::span(by_role).first(roles)) {
    append(words, operand < 0 ? zeros : operands[operand].*strides);
  }
}

/// `Rows` of rows.cl.
std::vector<std::int64_t> rows_parameters(const ExactSumTask& task) {
  const auto target = std::bit_cast<std::array<std::int64_t, 2>>(task.spec.target());
  std::vector words{target[0], target[1], task.layout.rows};
  append(words, task.layout.kept);
  append_strides(words, task, 4, &graph::Operand::kept_strides);
  return words;
}

}  // namespace

std::array<int, 4> operands_by_role(const ExactSumTask& task) {
  const int output = static_cast<int>(task.layout.operands.size()) - 1;
  if (task.spec.reads_states) return {0, -1, -1, output};
  return {0, task.spec.has_mask ? 1 : -1, task.spec.has_factor ? output - 1 : -1, output};
}

KernelCall call_of(const ExactSumTask& task, const TermsSchedule& schedule) {
  const graph::Layout& layout = task.layout;
  std::string text = shared_definitions(task, schedule.threads, schedule.threads) +
                     term_definitions(task.spec) + define("RANK", layout.reduced.size()) +
                     define("RESIDENT_BLOCKS", schedule.resident_blocks) +
                     define("PACK", schedule.pack) + define("LOADS", schedule.loads) +
                     define("HAS_MANY_TERMS", schedule.has_many_terms && tracks_digits(task)) +
                     define("IS_COLUMNS", layout.kind == graph::LayoutClass::Columns);
  const std::array<int, 4> by_role = operands_by_role(task);
  const std::vector<DType> types = task.spec.operand_types();
  for (int role = 0; const std::string_view name : {"X", "MASK", "FACTOR"}) {
    const int operand = by_role[role++];
    if (operand < 0) continue;
    text +=
        access_definitions(name, layout.operands[operand], size_of(types[operand]), schedule.pack);
  }

  Dims lengths = layout.reduced;
  lengths.back() /= schedule.pack;
  Dims steps = lengths;
  steps[0] = schedule.workers();
  for (int axis = lengths.size() - 1; axis > 0; --axis) {
    steps[axis] = steps[0] % lengths[axis];
    steps[0] /= lengths[axis];
  }
  std::vector<std::int64_t> words = rows_parameters(task);
  append(words, {layout.length, ceil_log2(schedule.lanes), schedule.pieces,
                 schedule.row_blocks * (schedule.threads / schedule.lanes), element_count(lengths),
                 layout.reduced.back() % schedule.pack});
  append(words, lengths);
  append(words, steps);
  append_strides(words, task, 3, &graph::Operand::reduced_strides);
  return {fmt::format("{}{}{}", text, shared_source, terms_source),
          std::move(words),
          {.blocks = schedule.row_blocks * schedule.pieces, .threads = schedule.threads}};
}

KernelCall call_of(const ExactSumTask& task, const StatesSchedule& schedule) {
  std::vector<std::int64_t> words = rows_parameters(task);
  append(words, {task.layout.length, task.layout.operands[0].reduced_strides[0], schedule.blocks});
  return {fmt::format("{}{}{}{}", shared_definitions(task, schedule.threads, 1),
                      define("SLICES", schedule.slices), shared_source, states_source),
          std::move(words),
          {.blocks = schedule.blocks, .threads = schedule.threads}};
}

}  // namespace treefold::gpu::exact
