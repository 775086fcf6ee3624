#include "backend/gpu/scan/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backend/gpu/codegen/expressions.hpp"
#include "backend/gpu/scan/fields.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu::scan {
namespace {

using graph::Graph;
using graph::Op;
using graph::Value;
using numerics::portable_name;

// clang-format off
constexpr std::string_view clearing_text =
#include "embedded/backend/gpu/scan/clear.cl"
    ;

// Each file uses those before it, and the generated functions go between these two parts.
constexpr std::string_view opening_text =
#include "embedded/backend/gpu/scan/thread.cl"
#include "embedded/backend/gpu/scan/states.cl"
#include "embedded/backend/gpu/scan/product.cl"
    ;
constexpr std::string_view closing_text =
#include "embedded/backend/gpu/scan/packs.cl"
#include "embedded/backend/gpu/scan/tile.cl"
#include "embedded/backend/gpu/scan/look_back.cl"
#include "embedded/backend/gpu/scan/scan.cl"
    ;
// clang-format on

/// Whether the output is a cast to this 16-bit float. Those are faster two at a time.
bool narrows_to(const Graph& graph, DType type) {
  return graph[graph.outputs()[0].value].type == type;
}

std::string schedule_macros(const graph::ScanTask& task, const Schedule& s, Job job) {
  std::string text;
  const auto define = [&](std::string_view name, auto value) {
    text += fmt::format("#define TF_{} {:d}\n", name, value);
  };
  define("COLUMNS", s.is_columns);
  define("WIDTH", s.width);
  define("DEPTH", s.depth);
  define("LANES", s.lanes);
  define("STEPS", s.steps);
  define("WORKERS", s.workers);
  define("GROUPS", s.groups);
  define("BATCH", s.batch);
  define("RESIDENT_BLOCKS", s.resident_blocks);
  define("SLOT_BITS", ceil_log2(s.slots()));
  define("DIGITS", s.digits());
  define("WAITS", job == Job::ScanAndWait);
  define("PUBLISHES_TILES", job == Job::PublishTiles);
  define("PUBLISHES_DIGITS", job == Job::PublishDigits);
  define("BACKWARDS", task.is_backwards);
  define("HAS_TAIL", task.layout.length % s.depth != 0);
  define("NARROWS_TO_F16", narrows_to(task.graph, DType::Float16));
  define("NARROWS_TO_BF16", narrows_to(task.graph, DType::BFloat16));
  define("RANK", task.layout.kept.size());
  define("INPUTS", task.graph.inputs().size());
  std::string pointers;
  for (int i = 0; i < task.graph.operand_count(); ++i) pointers += fmt::format(" X(operand{})", i);
  return text + fmt::format("#define TF_EACH_OPERAND(X){}\ntypedef {} Index;\n", pointers,
                            task.layout.rows >> 31 == 0 ? "u32" : "u64");
}

std::string state_macros(const Graph& graph) {
  constexpr std::array kinds{"TF_ORDERED", "TF_FREE", "TF_FAR"};
  const std::vector<Field> fields = fields_of(graph);
  std::string text = fmt::format("#define TF_STATE_WORDS {}\n#define TF_FIELDS(X)",
                                 words_of(fields, /*within_tile=*/false));
  for (const auto& [name, type, combiner, kind] : fields) {
    text += fmt::format(" X({}, {}, {}, {}, {:#x}UL)", kinds[static_cast<int>(kind)],
                        portable_name(type), name, numerics::to_string(combiner),
                        numerics::identity(combiner, type)[0]);
  }
  int product_bytes = 0;
  for (const Value fold : graph.folds()) {
    if (is_float_product(graph[fold])) product_bytes = size_of(graph[fold].type);
  }
  return text + fmt::format("\n#define TF_PRODUCT_BYTES {}\n", product_bytes);
}

/// A dense stride is compiled in, so that a thread's loads share one address.
std::string access_function(const graph::ScanTask& task, const Schedule& s) {
  const graph::Layout ordered = task.layout_in_order();
  std::string text = "TF_FN Access access_of(const Parameters* p, int operand) {\n";
  for (int i = 0; i < task.graph.operand_count(); ++i) {
    const graph::Operand& where = task.layout.operands[i];
    const int size = size_of(task.graph.operand_type(i));
    std::int64_t addresses = where.alignment | where.reduced_strides[0] | size;
    for (const std::int64_t stride : where.kept_strides) addresses |= stride;
    const std::int64_t step = ordered.operands[i].reduced_strides[0];
    text += fmt::format(
        "  const Access a{0} = {{{0}, {1}, {2}, {3}, {4}, {5}}};\n", i, size,
        alignment_of(addresses), where.byte_swapped,
        s.pack() > 1 && has_vectors(task, i, s.is_columns, s.pack()),
        std::abs(step) == size ? std::to_string(step) : fmt::format("p->strides[{}].position", i));
    text += i + 1 < task.graph.operand_count()
                ? fmt::format("  if (operand == {0}) return a{0};\n", i)
                : fmt::format("  return a{};\n", i);
  }
  return text + "}\n";
}

std::string name_of(Value value) { return fmt::format("v{}", value); }

/// Defines the nodes that `roots` need, given `inputs` and the state `s`.
std::string node_values(const Graph& graph, std::span<const Value> roots) {
  const std::vector<bool> needed = graph.needed_by(roots, /*through_folds=*/false);
  std::string text;
  for (Value value = 0; value < graph.size(); ++value) {
    const graph::Node& node = graph[value];
    if (!needed[value] || node.op == Op::Fold) continue;
    const std::string_view type = portable_name(node.type);
    std::string expression;
    if (node.op == Op::Input) {
      expression = fmt::format("value_of_{}(inputs[{}])", type, node.immediate);
    } else if (node.op == Op::Field) {
      const Value fold = node.args[0];
      expression = is_float_product(graph[fold]) ? "finish_product(s)" : "s." + name_of(fold);
    } else {
      expression = map_expression(graph, value, name_of);
    }
    text += fmt::format("  const {} {} = {};\n", type, name_of(value), expression);
  }
  return text;
}

/// `leaf` gives an element's state from its inputs' bits, and `result` the bits of its output.
std::string graph_functions(const Graph& graph) {
  const std::vector<Value> folds = graph.folds();
  std::string text = "TF_FN State leaf(const u64* inputs) {\n  State s = identity();\n" +
                     node_values(graph, folds);
  for (const Value fold : folds) {
    const std::string element = name_of(graph[fold].args[0]);
    text += is_float_product(graph[fold]) ? fmt::format("  s = start_product(s, {});\n", element)
                                          : fmt::format("  s.{} = {};\n", name_of(fold), element);
  }
  Value output = graph.outputs()[0].value;
  const bool narrows = narrows_to(graph, DType::Float16) || narrows_to(graph, DType::BFloat16);
  if (narrows) output = graph[output].args[0];
  const std::string bits = narrows ? fmt::format("bits_of_f32({})", name_of(output))
                                   : stored_bits(graph[output], name_of(output));
  return text + fmt::format("  return s;\n}}\nTF_FN u64 result(State s) {{\n{}  return {};\n}}\n",
                            node_values(graph, {&output, 1}), bits);
}

}  // namespace

std::string job_source(const graph::ScanTask& task, const Schedule& schedule, Job job) {
  if (job == Job::Clear) {
    return fmt::format("#define TF_THREADS {}\n{}", clearing_threads, clearing_text);
  }
  return fmt::format("{}{}{}{}{}{}", schedule_macros(task, schedule, job), state_macros(task.graph),
                     opening_text, access_function(task, schedule), graph_functions(task.graph),
                     closing_text);
}

std::string kernel_templates() {
  return fmt::format("{}{}{}", clearing_text, opening_text, closing_text);
}

}  // namespace treefold::gpu::scan
