// Compiles a graph to tile code.
//
// There is one pass for each round of folds, and a last one that stores the outputs. A pass
// computes, in the graph's order, the nodes that its folds or outputs need. A node of row scope
// becomes a step that runs once for each block, and one of element scope a step that runs for each
// tile. If a later pass needs a value again, it is kept where it is costly and there is room, and
// is otherwise computed again.
//
// A scan has only the last pass. Its folds, and all that follows from them, have element scope.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/tile/code.hpp"
#include "core/float_environment.hpp"
#include "graph/patterns.hpp"

namespace treefold::cpu {
namespace {

using graph::no_value;
using graph::Node;
using graph::Op;
using graph::Scope;
using graph::Value;
using Storage = Slot::Storage;
using Action = Step::Action;

class Compiler {
 public:
  Compiler(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa, bool scans)
      : graph_(task.graph),
        layout_(task.layout),
        isa_(isa),
        scans_(scans),
        code_{&isa, std::move(tiling), layout_.length, static_cast<int>(graph_.inputs().size()),
              layout_.main},
        tiling_(code_.tiling),
        spare_bytes_(tiling_.spare_bytes),
        slot_of_(graph_.size()),
        effort_(graph_.size()) {
    for (int i = 0; i < graph_.operand_count(); ++i) {
      code_.operands.emplace_back(layout_, i, graph_.operand_type(i), isa);
    }
    constant(DType::Int64, 0);
    if (scans) return;
    for (const Value fold : graph_.folds()) {
      const auto shared = stack_of_.find(opposite_extremum(graph_, fold, tiling_.along));
      if (shared != stack_of_.end()) {
        stack_of_[fold] = shared->second;
        continue;
      }
      stack_of_[fold] = static_cast<int>(code_.stacks.size());
      code_.stacks.push_back({choose_fold(task, fold, isa, tiling_.along)});
    }
  }

  TileCode compile() && {
    for (int round = 1; !scans_ && round <= graph_.rounds(); ++round) {
      std::vector<Value> folds = graph_.folds();
      std::erase_if(folds, [&](Value fold) { return graph_[fold].round != round; });
      add_pass(folds);
    }
    std::vector<Value> outputs;
    for (const auto& output : graph_.outputs()) outputs.push_back(output.value);
    add_pass(outputs);
    for (int i = 0; i < std::ssize(outputs); ++i) store(i);
    if (const auto& alarm = graph_.alarm()) {
      add_steps({alarm->condition});
      emit(Scope::Row, {Action::Alarm, Op::Max, 0, {slot_of_[alarm->condition]}, alarm->flag});
    }

    for (Pass& pass : code_.passes) {
      pass.can_settle = !pass.stacks.empty() && code_.kept_slots.empty() &&
                        std::ranges::all_of(pass.stacks, [&](int stack) {
                          return code_.stacks[stack].fold.kernel.is_settled != nullptr;
                        });
    }
    join_chains(code_);
    lay_out_scratch(code_);
    for (const auto& [index, stack, field] : fields_) {
      const Stack& source = code_.stacks[stack];
      slot(index).offset = source.offset + source.field_offsets[field];
    }
    if (tiling_.prefetches) share_prefetching(code_);
    return std::move(code_);
  }

 private:
  Scope scope_of(Value value) const {
    return scans_ && graph_[value].round > 0 ? Scope::Element : graph_[value].scope;
  }

  // ---- Slots ----

  Slot& slot(int index) { return code_.slots[index]; }

  int add(const Slot& added) {
    code_.slots.push_back(added);
    return static_cast<int>(code_.slots.size()) - 1;
  }

  int constant(DType type, std::uint64_t bits) {
    const auto offset = std::ssize(code_.constants) * std::int64_t{sizeof(Constant)};
    std::byte* data = code_.constants.emplace_back().bytes.data();
    const int size = size_of(type);
    for (int i = 0; i < packet; ++i, data += size) std::memcpy(data, &bits, size);
    return add({.storage = Storage::Constant, .type = type, .offset = offset, .repeats = true});
  }

  /// A new slot for a value of `scope`. With `one_line`, all of a tile's lines are the same.
  int buffer(Scope scope, DType type, bool one_line = false) {
    const Tile largest{{0, tiling_.rows}, {0, tiling_.positions}, tiling_.along};
    const auto [lines, width] = scope == Scope::Row ? Extent{1, tiling_.rows} : largest.extent();
    one_line |= scope == Scope::Row;
    std::int64_t line = round_up(width, packet) * size_of(type);
    if (!one_line && tiling_.packs_lines) {
      line = width * size_of(type);
      return add({Storage::Tile, type, 0, lines * line + packet * size_of(type), line});
    }
    // Lines that are a large power of two apart would compete for a few cache sets.
    if (!one_line && lines > 1 && line % code_policy.colliding_stride == 0) line += cache_line;
    return add({.storage = scope == Scope::Row ? Storage::Rows : Storage::Tile,
                .type = type,
                .bytes = one_line ? line : lines * line,
                .line = one_line ? 0 : line});
  }

  /// A new slot for a value that is constant along each line, and so needs only a packet for each.
  int repeating_buffer(Storage storage, DType type) {
    const std::int64_t line = packet * size_of(type);
    const std::int64_t lines = tiling_.along ? tiling_.rows : tiling_.positions;
    return add(
        {.storage = storage, .type = type, .bytes = lines * line, .line = line, .repeats = true});
  }

  // ---- Steps ----

  int emit(Scope scope, const Step& step) {
    Pass& pass = code_.passes.back();
    (scope == Scope::Row ? pass.row_steps : pass.tile_steps).push_back(step);
    return step.out;
  }

  /// Maps of constants are worked out now.
  int map(Scope scope, Op op, DType type, MapKernel kernel, std::array<int, 3> in) {
    if (std::ranges::all_of(in, [&](int i) { return slot(i).storage == Storage::Constant; })) {
      const int out = constant(type, 0);
      const auto view = [&](int i) {
        return TileView{code_.constants.front().bytes.data() + slot(i).offset, 0, true};
      };
      const DefaultFloatEnvironment environment;
      Prefetcher idle;
      kernel(view(out), view(in[0]), view(in[1]), view(in[2]), {1, packet}, idle);
      return out;
    }
    const bool one_line = std::ranges::all_of(in, [&](int i) { return slot(i).line == 0; });
    return emit(scope, {Action::Map, op, buffer(scope, type, one_line), in, 0, kernel});
  }

  /// If a slot is a constant power of two from 1 up, a new slot with its reciprocal; otherwise 0.
  /// Multiplying by that gives the same bits as dividing.
  int exact_reciprocal(int divisor) {
    const Slot found = slot(divisor);
    if (found.storage != Storage::Constant) return 0;
    const std::byte* bytes = code_.constants.front().bytes.data() + found.offset;
    const auto reciprocal = [&]<typename Float, typename Bits>(Float value, Bits /*bits*/) {
      std::memcpy(&value, bytes, sizeof value);
      int exponent = 0;
      if (std::frexp(value, &exponent) != 0.5 || exponent < 1 || exponent > 64) return 0;
      return constant(found.type, std::bit_cast<Bits>(1 / value));
    };
    return found.type == DType::Float32 ? reciprocal(0.0F, std::uint32_t{})
                                        : reciprocal(0.0, std::uint64_t{});
  }

  /// The slot from which steps of `scope` read a value. Where lines are rows, a value of row scope
  /// is first broadcast to a packet for each line.
  int read(Value value, Scope scope) {
    const int source = slot_of_[value];
    const bool per_row = scope_of(value) == Scope::Row && slot(source).storage != Storage::Constant;
    if (scope == Scope::Row || !per_row || !tiling_.along) return source;
    int& broadcast = broadcasts_[value];
    if (broadcast == 0) {
      broadcast = repeating_buffer(Storage::Rows, graph_[value].type);
      emit(Scope::Row, {Action::Broadcast, Op::Cast, broadcast, {source}});
    }
    return broadcast;
  }

  int load(Value value) {
    const Node& node = graph_[value];
    const auto operand = static_cast<int>(node.immediate);
    const Access& access = code_.operands[operand];
    const bool one_line = (tiling_.along ? access.kept() : access.reduced()).distinct() == 1;
    // An input with one value for each line, such as a row's mean in a sum down the columns.
    const FlatAxes& along_line = tiling_.along ? access.reduced() : access.kept();
    const bool repeats = node.scope == Scope::Element && operand != layout_.main && !scans_ &&
                         !tiling_.packs_lines && along_line.distinct() == 1 &&
                         along_line.last().length > packet;
    const int to = repeats ? repeating_buffer(Storage::Tile, node.type)
                           : buffer(node.scope, node.type, one_line);
    const int raw = emit(node.scope, {Action::Load, node.op, to, {}, operand});
    if (!layout_.operands[operand].byte_swapped) return raw;
    return map(node.scope, Op::Input, node.type, isa_.swap_bytes(access.size()), {raw});
  }

  int fold(Value value) {
    const int stack = stack_of_[value];
    if (std::ranges::count(code_.passes.back().stacks, stack) > 0) return -1;
    Step step{.action = Action::Fold, .op = Op::Fold, .index = stack};
    for (int i = 0; const Value source : code_.stacks[stack].fold.sources) {
      int in = read(source, Scope::Element);
      if (slot(in).repeats) {
        const DType type = graph_[source].type;
        in = emit(Scope::Element, {Action::Map,
                                   Op::Cast,
                                   buffer(Scope::Element, type),
                                   {in},
                                   0,
                                   isa_.convert(Op::Cast, type, type)});
      }
      step.in[i++] = in;
    }
    code_.passes.back().stacks.push_back(stack);
    emit(Scope::Element, step);
    return -1;
  }

  /// The kernels scan bools as integers.
  int scan(const Node& node) {
    const DType type = node.type == DType::Bool ? DType::Int32 : node.type;
    const auto convert = [&](int in, DType from, DType to) {
      if (from == to) return in;
      return map(Scope::Element, Op::Cast, to, isa_.convert(Op::Cast, from, to), {in});
    };
    const int in = convert(slot_of_[node.args[0]], node.type, type);
    const auto index = static_cast<int>(code_.scans.size());
    const Tile largest{{0, tiling_.rows}, {0, tiling_.positions}, tiling_.along};
    code_.scans.emplace_back(isa_, node.combiner(), type, largest, layout_.length);
    const Step step{Action::Scan, node.op, buffer(Scope::Element, type), {in}, index};
    return convert(emit(Scope::Element, step), type, node.type);
  }

  /// One field of a stack's states, as a `wanted`.
  int state(int stack, std::size_t index, DType wanted) {
    const DType type = code_.stacks[stack].fold.fields[index];
    const int raw = add({Storage::State, type});
    fields_.push_back({raw, stack, index});
    if (type == wanted) return raw;
    return map(Scope::Row, Op::Cast, wanted, isa_.convert(Op::Cast, type, wanted), {raw});
  }

  /// The slot that holds one field of a fold's result.
  int field(const Node& node) {
    const Node& fold = graph_[node.args[0]];
    const int stack = stack_of_[node.args[0]];
    const FoldChoice& choice = code_.stacks[stack].fold;
    // Where a minimum and a maximum share a stack, the minimum is its last field.
    const bool is_min = fold.combiner() == graph::Combiner::Min;
    const std::size_t index = is_min ? choice.fields.size() - 1 : node.immediate;
    // Moments that skip nothing store no count.
    if (index == choice.fields.size()) return constant(node.type, layout_.length);
    const int found = state(stack, index, node.type);
    if (!is_arg(fold.combiner()) || choice.ranking.nan_wins) return found;

    // The kernel locates a NaN in a row that has nothing else, whose state must be the identity.
    const int best = state(stack, 0, fold.type);
    const int is_number =
        map(Scope::Row, Op::Equal, DType::Bool, isa_.map(Op::Equal, fold.type), {best, best});
    const int identity = constant(node.type, numerics::identity(fold.combiner(), fold.type)[index]);
    return map(Scope::Row, Op::Select, node.type, isa_.map(Op::Select, node.type),
               {is_number, found, identity});
  }

  /// Whether `value` is a `Select` whose lines are long parts of rows.
  bool selects_by_line(Value value) const {
    return graph_[value].op == Op::Select && graph_[value].scope == Scope::Element && !scans_ &&
           tiling_.along && !tiling_.packs_lines &&
           tiling_.positions >= code_policy.min_chosen_line;
  }

  /// If such a select takes its first choice at just one position of each row, that position.
  Value picked_position(Value value) const {
    return selects_by_line(value) ? graph::compared_position(graph_, graph_[value].args[0])
                                  : no_value;
  }

  /// Two kinds of `Select` need no work for each element, and only copy lines.
  int select_by_line(Value value, std::array<int, 3> in) {
    const DType type = graph_[value].type;
    const Action action = picked_position(value) == no_value ? Action::Choose : Action::Pick;
    return emit(Scope::Element, {action, Op::Select, buffer(Scope::Element, type), in, 0,
                                 isa_.convert(Op::Cast, type, type)});
  }

  /// What computing a value reads.
  graph::Arguments arguments_of(Value value) const {
    graph::Arguments args = graph_[value].args;
    if (const Value position = picked_position(value); position != no_value) args[0] = position;
    return args;
  }

  int compute(Value value) {
    const Node& node = graph_[value];
    switch (node.op) {
      case Op::Input: return load(value);
      case Op::Constant: return constant(node.type, node.immediate);
      case Op::Length: return constant(node.type, layout_.length);
      case Op::Position:
        return emit(Scope::Element, {Action::Position, node.op,
                                     tiling_.along ? buffer(Scope::Element, node.type, true)
                                                   : repeating_buffer(Storage::Tile, node.type)});
      case Op::Fold: return scans_ ? scan(node) : fold(value);
      case Op::Field: return scans_ ? slot_of_[node.args[0]] : field(node);
      default: break;
    }
    const Scope scope = scope_of(value);
    std::array<int, 3> in{};
    effort_[value] = cost_of(node.op, node.type);
    const graph::Arguments args = arguments_of(value);
    for (int i = 0; i < 3 && args[i] != no_value; ++i) {
      in[i] = read(args[i], scope);
      if (graph_[args[i]].scope == Scope::Element) effort_[value] += effort_[args[i]];
    }
    effort_[value] = std::min(effort_[value], code_policy.worth_keeping);
    if (selects_by_line(value) && (picked_position(value) != no_value || slot(in[0]).repeats)) {
      return select_by_line(value, in);
    }
    const DType from = graph_[node.args[node.op == Op::Select ? 1 : 0]].type;
    if (node.op == Op::Div && is_float(from)) {
      if (const int factor = exact_reciprocal(in[1]); factor != 0) {
        return map(scope, Op::Mul, from, isa_.map(Op::Mul, from), {in[0], factor});
      }
    }
    const bool converts = node.op == Op::Cast || node.op == Op::RoundToOdd;
    return map(scope, node.op, node.type,
               converts ? isa_.convert(node.op, from, node.type) : isa_.map(node.op, from), in);
  }

  /// An output must be *canonical*: with only one kind of NaN, and with bools that are 0 or 1. The
  /// value's last map writes straight to the output if its results are so and nothing else reads
  /// them. Otherwise one more map makes them so.
  void store(int output) {
    const auto [value, scope] = graph_.outputs()[output];
    const int operand = code_.input_count + output;
    const Node& node = graph_[value];
    Step last{Action::Map,          Op::Cast, 0,
              {read(value, scope)}, 0,        isa_.convert(Op::Cast, node.type, node.type)};
    Pass& pass = code_.passes.back();
    std::vector<Step>& steps = scope == Scope::Row ? pass.row_steps : pass.tile_steps;
    const bool is_canonical =
        node.op == Op::Cast && (!is_float(node.type) || size_of(node.type) == 2);
    const bool is_alone =
        scope == Scope::Row
            ? graph_.outputs().size() == 1
            : std::ranges::count(graph_.outputs(), scope, &graph::Graph::Output::scope) == 1;
    if (is_canonical && is_alone && !steps.empty() && steps.back().out == slot_of_[value] &&
        steps.back().action == Action::Map) {
      last = steps.back();
      steps.pop_back();
    }
    last.out = buffer(scope, node.type);
    emit(scope, {Action::BindOutput, node.op, last.out, {}, operand});
    emit(scope, last);
    emit(scope, {Action::Store, node.op, 0, {last.out}, operand});
  }

  // ---- Passes ----

  /// Whether an earlier pass has left the value where this one can read it, or can be made to.
  bool reuse(Value value) {
    const int index = slot_of_[value];
    if (index == 0) return false;
    if (index < 0 || slot(index).storage != Storage::Tile || code_.is_one_tile()) return true;
    const std::int64_t bytes = slot(index).bytes * ceil_div(layout_.length, tiling_.positions);
    if (effort_[value] < code_policy.worth_keeping || bytes > spare_bytes_) return false;
    spare_bytes_ -= bytes;
    slot(index).storage = Storage::Kept;
    code_.kept_slots.push_back(index);
    return true;
  }

  void add_pass(const std::vector<Value>& roots) {
    code_.passes.emplace_back();
    add_steps(roots);
  }

  /// Makes the last pass compute `roots`.
  void add_steps(const std::vector<Value>& roots) {
    std::vector<bool> needed(graph_.size());
    for (const Value root : roots) needed[root] = true;
    for (Value value = graph_.size() - 1; value >= 0; --value) {
      needed[value] = needed[value] && !reuse(value);
      if (!needed[value]) continue;
      const graph::Arguments own = arguments_of(value);
      std::span<const Value> args = own;
      if (graph_[value].op == Op::Fold && !scans_)
        args = code_.stacks[stack_of_[value]].fold.sources;
      for (const Value arg : args) {
        if (arg != no_value) needed[arg] = true;
      }
    }
    for (Value value = 0; value < graph_.size(); ++value) {
      if (needed[value]) slot_of_[value] = compute(value);
    }
  }

  struct Field {
    int slot;
    int stack;
    std::uint64_t index;
  };

  const graph::Graph& graph_;
  const graph::Layout& layout_;
  const InstructionSet& isa_;
  bool scans_;
  TileCode code_;
  const Tiling& tiling_;
  std::int64_t spare_bytes_;
  std::vector<int> slot_of_;  ///< 0 until a node is computed; -1 for a fold.
  std::vector<int> effort_;   ///< The cost of computing a value from the inputs.
  std::map<Value, int> stack_of_;
  std::map<Value, int> broadcasts_;
  std::vector<Field> fields_;
};

}  // namespace

TileCode compile_tile_code(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa) {
  return Compiler(task, std::move(tiling), isa, /*scans=*/false).compile();
}

TileCode compile_scan_code(const graph::FoldTask& task, Tiling tiling, const InstructionSet& isa) {
  return Compiler(task, std::move(tiling), isa, /*scans=*/true).compile();
}

}  // namespace treefold::cpu
