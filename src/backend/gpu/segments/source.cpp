// Besides macros, only the graph's part of a kernel is generated. Node n is the variable `vn`.
//
//   operand_N       how operand N lies in memory
//   Pack            the words of each input
//   load_pack       loads them
//   put_leaf        the states that one element gives the folds
//   store_results   finishes a segment's states, and writes its outputs
#include "backend/gpu/segments/source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/codegen/expressions.hpp"
#include "backend/gpu/codegen/fold_source.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/portable_types.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu::segments {
namespace {

using graph::Value;

// clang-format off
constexpr std::string_view index_text =
#include "embedded/backend/gpu/segments/index.cl"
    ;
constexpr std::string_view search_text =
#include "embedded/backend/gpu/segments/search.cl"
    ;
constexpr std::string_view table_text =
#include "embedded/backend/gpu/segments/table.cl"
    ;
constexpr std::string_view sort_text =
#include "embedded/backend/gpu/segments/sort.cl"
    ;
constexpr std::string_view operands_text =
#include "embedded/backend/gpu/segments/operands.cl"
#include "embedded/backend/gpu/kernels/states.cl"
    ;
constexpr std::string_view pieces_text =
#include "embedded/backend/gpu/segments/pieces.cl"
    ;
constexpr std::string_view along_text =
#include "embedded/backend/gpu/segments/along.cl"
    ;
constexpr std::string_view across_text =
#include "embedded/backend/gpu/segments/across.cl"
    ;
constexpr std::string_view merge_text =
#include "embedded/backend/gpu/segments/merge.cl"
    ;
constexpr std::string_view steps_text =
#include "embedded/backend/gpu/segments/steps.cl"
    ;
// clang-format on

std::string macros(std::initializer_list<std::pair<std::string_view, std::int64_t>> list) {
  std::string text;
  for (const auto& [name, value] : list) text += fmt::format("#define TF_{} {}\n", name, value);
  return text;
}

/// What all kernels that read an index start with.
std::string index_source(const graph::TaskOperand& index) {
  const TensorView& view = index.view;
  const int size = size_of(view.dtype);
  // An index with no entries may have any type.
  const DType type = is_integer(view.dtype) ? view.dtype : numerics::unsigned_type(view.dtype);
  return macros(
             {{"THREADS", block_threads},
              {"INDEX_SIZE", size},
              {"INDEX_ALIGNMENT", alignment_of(size | index.alignment | view.byte_strides.back())},
              {"INDEX_IS_SWAPPED", view.byte_swapped}}) +
         fmt::format("#define TF_INDEX_TYPE {}\n{}", numerics::portable_name(type), index_text);
}

class SegmentWriter {
 public:
  explicit SegmentWriter(const Folding& folding)
      : folding_(folding), task_(folding.task), graph_(task_.graph), shape_(folding.shape) {}

  /// All but the kernel itself.
  std::string write() && {
    write_macros();
    text_ += index_source(task_.index);
    text_ += state_fields_source(graph_, shape_.width);
    text_ += operands_text;
    text_ += combine_source(graph_, shape_.width);
    for (int i = 0; i < graph_.operand_count(); ++i) write_operand(i);
    write_pack();
    write_leaf();
    write_results();
    text_ += pieces_text;
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::vformat(format, fmt::make_format_args(args...));
    text_ += '\n';
  }

  static std::string name(Value value) { return fmt::format("v{}", value); }
  int size(int operand) const { return size_of(graph_.operand_type(operand)); }

  bool is_dense(int operand) const {
    const graph::Operand& where = task_.layout.operands[operand];
    if (!shape_.along) return where.kept_strides.back() == size(operand);
    return operand < task_.inputs() && !folding_.has_order &&
           where.reduced_strides[0] == size(operand);
  }

  int pitch(int operand) const {
    const int bytes = shape_.width * size(operand);
    return shape_.along && is_dense(operand) ? bytes : static_cast<int>(round_up(bytes, 4));
  }

  void write_macros() {
    text_ += macros({{"ALONG", shape_.along},
                     {"WIDTH", shape_.width},
                     {"DEPTH", shape_.depth},
                     {"PIECE", shape_.piece},
                     {"SLOTS", shape_.slots},
                     {"ROUNDS", 1},
                     {"RANK", task_.layout.kept.size()},
                     {"OPERANDS", graph_.operand_count()},
                     {"HAS_ORDER", folding_.has_order},
                     {"HAS_TABLE", task_.grouping == graph::Grouping::Table},
                     {"PLACES", graph::TensorTable::places},
                     {"ADDRESSES", graph::TensorTable::addresses},
                     {"INDEX_IS_DENSE",
                      task_.index.view.byte_strides.back() == size_of(task_.index.view.dtype)},
                     {"CHECKS", folding_.checks}});
    std::string parameters;
    std::string pointers;
    for (int i = 0; i < graph_.operand_count(); ++i) {
      parameters += fmt::format("TF_POINTER_PARAMETER(operand{}), ", i);
      pointers += fmt::format("TF_POINTER(operand{}), ", i);
    }
    line("#define TF_POINTER_PARAMETERS {}TF_POINTER_PARAMETER(index), TF_POINTER_PARAMETER(space)",
         parameters);
    line("#define TF_POINTERS {{{}}}, TF_POINTER(index), TF_POINTER(space)", pointers);
    // This leaves room for the sums and differences of positions and slots.
    line("typedef {0} Index;\n#define value_of_Index value_of_{0}",
         task_.layout.length + task_.segments < (1 << 30) ? "i32" : "i64");
  }

  void write_operand(int operand) {
    const graph::Operand& where = task_.layout.operands[operand];
    const bool is_run = is_dense(operand) && !shape_.along;
    Dims strides = where.kept_strides;
    if (is_run) strides.back() *= shape_.width;
    std::int64_t bits = where.alignment | where.reduced_strides[0] | (is_run ? 0 : size(operand));
    for (const std::int64_t stride : strides) bits |= stride;

    const DType type = graph_.operand_type(operand);
    const int output = operand - task_.inputs();
    const std::uint64_t if_empty = output < 0 ? 0 : task_.empty_results[output];
    const std::uint64_t infinity = numerics::greatest_magnitude_bits(type);
    line("TF_FN Operand operand_{}(void) {{", operand);
    line("  const Operand o = {{{}, {}, {}, {}, {}, {}, {:#x}UL, {:#x}UL}};\n  return o;\n}}",
         operand, size(operand), alignment_of(bits), where.byte_swapped, is_dense(operand),
         pitch(operand), if_empty, is_float(type) ? infinity | infinity >> 1 : if_empty);
  }

  void write_pack() {
    line("typedef struct {{");
    for (int i = 0; i < task_.inputs(); ++i) {
      line("  u32 in{}[{}];", i, ceil_div(shape_.depth * pitch(i), 4));
    }
    line("}} Pack;");
    line(
        "TF_FN void load_pack(const Job* job, Pack* pack, Segment segment, Index position, int "
        "count, int depth) {{");
    for (int i = 0; i < task_.inputs(); ++i) {
      line("  load_input(job, operand_{0}(), pack->in{0}, segment, position, count, depth);", i);
    }
    line("}}");
  }

  std::string expression(Value value) const {
    const graph::Node& node = graph_[value];
    switch (node.op) {
      case graph::Op::Input:
        return fmt::format("value_of_{0}(element_of(operand_{1}(), pack->in{1}, row, v))",
                           numerics::portable_name(node.type), node.immediate);
      case graph::Op::Position: return "position";
      case graph::Op::Length: return "length";
      case graph::Op::Field:
        return "s->" + field_of_row(graph_, node.args[0], static_cast<int>(node.immediate), "row");
      default: return map_expression(graph_, value, name);
    }
  }

  void write_values(std::span<const Value> roots) {
    const std::vector<bool> needed = graph_.needed_by(roots, /*through_folds=*/false);
    for (Value value = 0; value < graph_.size(); ++value) {
      if (!needed[value] || graph_[value].op == graph::Op::Fold) continue;
      line("    const {} {} = {};", numerics::portable_name(graph_[value].type), name(value),
           expression(value));
    }
  }

  void write_leaf() {
    line(
        "TF_FN void put_leaf(const Pack* pack, int row, int v, Index position, Index length, "
        "State* s) {{");
    write_values(graph_.folds());
    for (const Value fold : graph_.folds()) {
      const graph::Node& node = graph_[fold];
      for (int field = 0; field < numerics::field_count(node.combiner()); ++field) {
        line("    s->{} = {};", field_of_row(graph_, fold, field, "row"), name(node.args[field]));
      }
    }
    line("}}");
  }

  void write_results() {
    const auto outputs = graph_.outputs();
    line("TF_FN void store_results(const Job* job, const State* s, i64 segment, Index length) {{");
    line("  u64 results[{}][TF_WIDTH];", outputs.size());
    line("  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {{");
    write_values(graph_.roots());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Value value = outputs[i].value;
      line("    results[{}][row] = {};", i, stored_bits(graph_[value], name(value)));
    }
    line("  }}");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      line("  store_output(job, operand_{}(), results[{}], segment, length);", task_.inputs() + i,
           i);
    }
    line("}}");
  }

  const Folding& folding_;
  const graph::SegmentTask& task_;
  const graph::Graph& graph_;
  const Shape& shape_;
  std::string text_;
};

}  // namespace

std::string search_source(const graph::TaskOperand& index) {
  return index_source(index) + std::string(search_text);
}

std::string table_source() {
  return macros({{"THREADS", block_threads}, {"TABLE_WORDS", table_part_words}}) +
         std::string(table_text);
}

/// Each step is told only what it needs, so that more calls share its kernel.
std::string sort_source(const graph::SegmentTask& task, SortStep step) {
  std::string text = macros({{"DIGIT_BITS", sort_digit_bits},
                             {"KEYS_PER_THREAD", sort_keys_per_thread},
                             {"COUNTS", step == SortStep::Count},
                             {"SCANS", step == SortStep::Scan},
                             {"MOVES", step == SortStep::Move}});
  if (step == SortStep::Move) {
    const graph::Operand& elements = task.layout.operands[0];
    const int size = task.sorts_elements() ? size_of(task.graph.operand_type(0)) : 4;
    const std::int64_t bits =
        task.sorts_elements() ? elements.alignment | elements.reduced_strides[0] : 0;
    text += macros({{"MOVES_ELEMENTS", task.sorts_elements()},
                    {"ITEM_SIZE", size},
                    {"ITEM_ALIGNMENT", alignment_of(size | bits)}});
  }
  return text + index_source(task.index) + std::string(sort_text);
}

std::string fold_source(const Folding& folding) {
  const Shape& shape = folding.shape;
  return macros({{"RESIDENT_BLOCKS", shape.resident_blocks},
                 {"LEVELS", ceil_log2(shape.piece / shape.depth)}}) +
         SegmentWriter(folding).write() +
         (shape.along ? std::string(along_text) : fmt::format("{}{}", across_text, steps_text));
}

std::string merge_source(const Folding& folding) {
  const int loads = folding.shape.merge_loads;
  return macros({{"LOADS", loads}, {"LEVELS", ceil_log2(merge_fan_in / loads)}}) +
         SegmentWriter(folding).write() + fmt::format("{}{}", merge_text, steps_text);
}

}  // namespace treefold::gpu::segments
