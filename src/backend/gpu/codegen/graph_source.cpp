#include "backend/gpu/codegen/graph_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "backend/gpu/codegen/expressions.hpp"
#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/codegen/words_source.hpp"
#include "backend/gpu/schedule/access.hpp"
#include "backend/gpu/schedule/outbox.hpp"
#include "backend/gpu/schedule/policy.hpp"
#include "graph/patterns.hpp"
#include "numerics/portable_types.hpp"

namespace treefold::gpu {
namespace {

using graph::Node;
using graph::Op;
using graph::Scope;
using graph::Value;

class GraphWriter {
 public:
  explicit GraphWriter(const LaunchSpec& spec)
      : spec_(spec),
        graph_(spec.task.graph),
        inputs_(static_cast<int>(graph_.inputs().size())),
        last_usual_pass_(spec.usual_rounds() + 1),
        used_(graph::used_operands(graph_)),
        boxed_(outboxes_of(spec.task, spec.schedule).operands) {
    for (int pass = 1; pass <= graph_.rounds() + 1; ++pass) needed_.push_back(needed_in(pass));
  }

  std::string write() {
    for (int i = 0; i < graph_.operand_count(); ++i) {
      if (used_[i]) write_access(i);
    }
    write_structs();
    write_load_pack();
    write_start_rows();
    if (graph_.rounds() > 0) {
      write_leaf();
      text_ += fold_words_source(spec_);
      write_finish_round();
    }
    if (graph_.alarm()) write_has_alarm();
    write_streamed_inputs();
    write_store_rows();
    if (graph_.has_element_output()) write_emit_pack();
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::vformat(format, fmt::make_format_args(args...));
    text_ += '\n';
  }

  /// The used operands of one scope, from `begin` to before `end`.
  std::vector<int> operands(int begin, int end, Scope scope) const {
    std::vector<int> found;
    for (int i = begin; i < end; ++i) {
      if (used_[i] && graph_.operand_scope(i) == scope) found.push_back(i);
    }
    return found;
  }
  std::vector<int> inputs(Scope scope) const { return operands(0, inputs_, scope); }
  std::vector<int> outputs(Scope scope) const {
    return operands(inputs_, graph_.operand_count(), scope);
  }

  /// The passes that store results: the usual one, and after it the one of a retry.
  std::vector<int> storing_passes() const {
    if (!spec_.retry) return {last_usual_pass_};
    return {last_usual_pass_, graph_.rounds() + 1};
  }
  Value output_value(int operand, int pass) const {
    const int output = operand - inputs_;
    return pass > last_usual_pass_ ? spec_.retry->outputs[output] : graph_.outputs()[output].value;
  }
  Access access(int operand) const { return access_of(spec_.task, operand, spec_.schedule); }
  std::string_view type(Value value) const { return numerics::portable_name(graph_[value].type); }

  /// The nodes that one pass evaluates.
  std::vector<bool> needed_in(int pass) const {
    std::vector<Value> roots;
    for (const Value fold : graph_.folds()) {
      if (graph_[fold].round == pass) roots.push_back(fold);
    }
    if (std::ranges::count(storing_passes(), pass) > 0) {
      for (const int operand : outputs(Scope::Element))
        roots.push_back(output_value(operand, pass));
    }
    return graph_.needed_by(roots, false);
  }

  /// The first usual pass after `after` that evaluates a node, or 0 if none does.
  int first_pass(Value value, int after = 0) const {
    for (int pass = after + 1; pass <= last_usual_pass_; ++pass) {
      if (needed_[pass - 1][value]) return pass;
    }
    return 0;
  }

  /// Whether a value costs so much that a pack in registers keeps it for a later pass.
  bool is_kept(Value value) const {
    const Node& node = graph_[value];
    const bool is_costly = graph::traits_of(node.op).is_costly;
    return is_costly && node.scope == Scope::Element && spec_.schedule.steps == 1 &&
           first_pass(value, first_pass(value)) > 0;
  }

  std::string name(Value value) const {
    return fmt::format("{}v{}", graph_[value].scope == Scope::Row ? "r->" : "", value);
  }

  std::string expression(Value value) const {
    const Node& node = graph_[value];
    if (const Value wanted = compared_position(graph_, value); wanted != graph::no_value) {
      return fmt::format("is_position({}, position - v, v)", name(wanted));
    }
    switch (node.op) {
      case Op::Input:
        return fmt::format(
            fmt::runtime(node.scope == Scope::Row
                             ? "value_of_{0}(get_element(access_{1}(0), in{1}, row, 0))"
                             : "value_of_{0}(get_element(access_{1}(0), pack->in{1}, row, v))"),
            type(value), node.immediate);
      case Op::Position: return "position";
      case Op::Length: return "t->p->row_length";
      case Op::Field:
        return "s->" + field_of_row(graph_, node.args[0], static_cast<int>(node.immediate), "row");
      default: return map_expression(graph_, value, [this](Value arg) { return name(arg); });
    }
  }

  bool is_row_value(Value value) const {
    const Node& node = graph_[value];
    return node.scope == Scope::Row && node.op != Op::Fold &&
           (node.op != Op::Input || used_[node.immediate]);
  }

  /// When a row value is computed. Arithmetic that only a retry needs waits for that.
  int round_of(Value value) const {
    const Node& node = graph_[value];
    const bool waits = spec_.retry && value >= spec_.retry->usual_nodes && node.op != Op::Field &&
                       node.args[0] != graph::no_value;
    return waits ? std::max(node.round, last_usual_pass_) : node.round;
  }

  void write_row_values(int round) {
    for (Value value = 0; value < graph_.size(); ++value) {
      if (is_row_value(value) && round_of(value) == round) {
        line("    {} = {};", name(value), expression(value));
      }
    }
  }

  void write_element_values(int pass) {
    for (Value value = 0; value < graph_.size(); ++value) {
      if (!needed_[pass - 1][value] || graph_[value].scope != Scope::Element) continue;
      std::string text = expression(value);
      if (is_kept(value) && pass <= last_usual_pass_) {
        text = fmt::format("pack->v{}[row][v]{}", value,
                           pass == first_pass(value) ? " = " + text : "");
      }
      line("    const {} {} = {};", type(value), name(value), text);
    }
  }

  /// A stride is compiled in as a constant if that lets a pack's loads share one address, or lets a
  /// broadcast's loads vanish. Other strides are read from the parameters.
  void write_access(int operand) {
    const Access a = access(operand);
    const graph::Operand& where = spec_.task.layout.operands[operand];
    const bool is_narrow = spec_.schedule.mapping == Mapping::Columns && a.run == 1;
    const auto is_constant = [&](const Dims& strides, int count) {
      const std::int64_t stride = strides.back();
      return stride == 0 || stride == a.size || stride == std::int64_t{count} * a.size ||
             (is_narrow && std::abs(stride) < codegen_policy.max_constant_stride * a.size);
    };
    const auto step = [&](const Dims& strides, std::string_view axes, int count) {
      if (is_constant(strides, count)) return std::to_string(strides.back());
      return fmt::format("p ? p->strides[{}].{}[{}].bytes : 0", operand, axes, strides.size() - 1);
    };
    const int width = spec_.schedule.width;
    const auto outbox = std::ranges::find(boxed_, operand);
    line("TF_FN Access access_{}(const Parameters* p) {{", operand);
    line("  const Access a = {{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}};", operand, a.size,
         a.depth, a.run, a.alignment, where.byte_swapped, a.is_staged,
         outbox == boxed_.end() ? -1 : outbox - boxed_.begin(),
         step(where.kept_strides, "kept", a.depth), step(where.reduced_strides, "reduced", width),
         is_constant(where.reduced_strides, width));
    line("  return a;\n}}");
  }

  void write_structs() {
    line("typedef struct {{\n  char never_empty;");
    for (const int i : inputs(Scope::Element)) line("  u32 in{}[{}];", i, access(i).words());
    for (Value value = 0; value < graph_.size(); ++value) {
      if (is_kept(value)) line("  {} v{}[TF_WIDTH][TF_DEPTH];", type(value), value);
    }
    if (spec_.schedule.sums > 0) line("  f32 shares[TF_SUMS][TF_SHARE];");
    line("}} Pack;\ntypedef struct {{");
    for (Value value = 0; value < graph_.size(); ++value) {
      if (is_row_value(value)) line("  {} v{};", type(value), value);
    }
    line("  char never_empty;\n}} Row;");
  }

  /// With one step, a chunk stays in registers through all passes. It then loads each input in the
  /// first pass that needs it, or all at once if it has few loads. Each pass of a retry loads anew.
  void write_load_pack() {
    line(
        "TF_FN void load_pack(const Thread* t, int pass, Pack* pack, Index first, int count, bool "
        "wanted) {{");
    for (const int i : inputs(Scope::Element)) {
      const int first =
          spec_.schedule.loads > codegen_policy.few_loads ? first_pass(graph_.inputs()[i]) : 1;
      line(
          "  if (!TF_ONE_STEP || pass == {0} || pass > {2}) load(t, access_{1}(t->p), pack->in{1}, "
          "first, count, wanted);",
          first, i, last_usual_pass_);
      // Makes the second pass widen narrow elements again. Otherwise the compiler would keep those
      // of the first pass, which fill the registers.
      if (first == 1 && access(i).size < 4) {
        line("  if (TF_ONE_STEP && pass == 2) hide_words(access_{0}(0), pack->in{0});", i);
      }
    }
    line("}}");
  }

  void write_start_rows() {
    line("TF_FN void start_rows(const Thread* t, Row* rows) {{");
    for (const int i : inputs(Scope::Row)) {
      line("  u32 in{0}[{1}];\n  load(t, access_{0}(t->p), in{0}, 0, 1, true);", i,
           access(i).words());
    }
    line("  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {{\n    Row* r = &rows[row];");
    write_row_values(0);
    line("  }}\n}}");
  }

  void write_leaf() {
    line(
        "TF_FN void put_leaf(int round, const Row* r, Pack* pack, int row, int v, Index position, "
        "State* s) {{");
    for (int round = 1; round <= graph_.rounds(); ++round) {
      line("  if (round == {}) {{", round);
      write_element_values(round);
      for (const Value fold : graph_.folds()) {
        const Node& node = graph_[fold];
        for (int field = 0; node.round == round && field < numerics::field_count(node.combiner());
             ++field) {
          line("    s->{} = {};", field_of_row(graph_, fold, field, "row"), name(node.args[field]));
        }
      }
      line("  }}");
    }
    line("}}");
  }

  void write_finish_round() {
    line("TF_FN void finish_round(int round, Row* r, int row, const State* s) {{");
    for (int round = 1; round <= graph_.rounds(); ++round) {
      line("  if (round == {}) {{", round);
      write_row_values(round);
      line("  }}");
    }
    line("}}");
  }

  void write_has_alarm() {
    line("TF_FN bool has_alarm(const Row* rows) {{\n  bool any = false;");
    line("  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) any |= rows[row].v{};",
         graph_.alarm()->condition);
    line("  return any;\n}}");
  }

  /// Lists the inputs that have other elements for each row.
  void write_streamed_inputs() {
    text_ += "#define TF_EACH_STREAMED_INPUT(X)";
    for (const int i : inputs(Scope::Element)) {
      if (spec_.task.layout.operands[i].kept_strides.back() != 0) text_ += fmt::format(" X({})", i);
    }
    text_ += '\n';
  }

  /// Which of the sums down the columns an output is; negative if it is stored instead.
  int sum_number(int operand) const {
    return operand - (graph_.operand_count() - spec_.schedule.sums);
  }

  /// Puts element `e` of an output in its place. Neighbours that are rounded to 16 bits and share a
  /// word take one instruction together.
  void write_put(int operand, Value value) {
    const Node& node = graph_[value];
    const bool is_narrowed = node.op == Op::Cast && is_float(node.type) && size_of(node.type) == 2;
    if (sum_number(operand) >= 0) {
      line("    terms{}[e] = {};", operand, name(value));
    } else if (is_narrowed && access(operand).run % 2 == 0) {
      line("    terms{}[e] = {};", operand, name(node.args[0]));
      line("    if (e % 2 == 1) out{0}[e / 2] = tf_cast_pair_{1}(terms{0}[e & ~1], terms{0}[e]);",
           operand, type(value));
    } else {
      line("    put_element(access_{0}(0), out{0}, e, {1});", operand,
           stored_bits(node, name(value)));
    }
  }

  /// A loop that puts together a pack of each output of `scope`, and then their stores.
  void write_outputs(Scope scope, std::string_view where) {
    const std::vector<int> written = outputs(scope);
    if (written.empty()) return;
    for (const int i : written) {
      line("  u32 out{0}[{1}];\n  f32 terms{0}[TF_WIDTH * {2}];", i, access(i).words(),
           access(i).depth);
    }
    line("  TF_UNROLL for (int e = 0; e < TF_WIDTH * {}; ++e) {{", access(written[0]).depth);
    line("    const int row = row_of(access_{}(0), e);\n    const Row* r = &rows[row];",
         written[0]);
    if (scope == Scope::Element) {
      line("    const int v = position_of(access_{}(0), e);\n    const Index position = first + v;",
           written[0]);
    }
    for (const int pass : storing_passes()) {
      line("    if (pass == {}) {{", pass);
      if (scope == Scope::Element) write_element_values(pass);
      for (const int i : written) write_put(i, output_value(i, pass));
      line("    }}");
    }
    line("  }}");
    for (const int i : written) {
      if (sum_number(i) >= 0) {
        line("  join_rows(t, terms{}, pack->shares[{}]);", i, sum_number(i));
      } else {
        line("  store(t, access_{0}(t->p), out{0}, {1});", i, where);
      }
    }
  }

  void write_store_rows() {
    line("TF_FN void store_rows(const Thread* t, int pass, const Row* rows) {{");
    write_outputs(Scope::Row, "0, 1");
    line("}}");
  }

  void write_emit_pack() {
    line(
        "TF_FN void emit_pack(const Thread* t, int pass, const Row* rows, Pack* pack, Index first, "
        "int count) {{");
    write_outputs(Scope::Element, "first, count");
    line("}}");
  }

  const LaunchSpec& spec_;
  const graph::Graph& graph_;
  int inputs_;
  int last_usual_pass_;
  std::vector<bool> used_;
  std::vector<int> boxed_;                 ///< The operands that have an outbox.
  std::vector<std::vector<bool>> needed_;  ///< By each pass.
  std::string text_;
};

}  // namespace

std::string graph_source(const LaunchSpec& spec) { return GraphWriter(spec).write(); }

}  // namespace treefold::gpu
