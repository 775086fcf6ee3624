// What a kernel computes, apart from where its data lies.
//
// A kernel's domain is `rows` outputs by `length` positions. Its graph loads inputs, maps them,
// folds along the positions in the canonical tree, and stores outputs. A fold's result may feed
// further maps and folds, so sum, variance, softmax and a fused program are all graphs, and a back
// end needs to know nothing else.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "numerics/combiner.hpp"
#include "treefold/dtype.hpp"

namespace treefold::graph {

using numerics::Combiner;

/// The index of a node. Every node comes after its arguments.
using Value = int;
inline constexpr Value no_value = -1;

/// The arithmetic of each op is the function `tf_<name>_<type>` in numerics/portable. In a finished
/// graph, only `Input` and `Cast` have a type that is not a working type.
enum class Op : std::uint8_t {
  Input,     ///< `immediate` is the input's number. A bool is true if its byte is not 0.
  Constant,  ///< `immediate` holds the bits.
  Position,  ///< int64: the element's place in the order of its row, from 0.
  Length,    ///< int64: the number of positions.
  /// One of: a type to its working type; float32 to float16 or bfloat16; int32 to a narrower
  /// integer; one working type to another.
  Cast,
  /// A 64-bit type to float32, truncated, and with the last bit set if that was inexact. Rounding
  /// this to a narrower float gives what rounding the original directly would.
  RoundToOdd,
  Neg,
  Abs,
  Sqrt,
  Exp,
  ExpNonPositive,  ///< The bits of `Exp` for an argument that is NaN or at most 0, and cheaper.
  Log,
  Tanh,
  Sin,
  Cos,
  Erf,
  Not,
  Add,
  Sub,
  Mul,
  Div,
  Min,  ///< On bools, "and".
  Max,  ///< On bools, "or".
  Equal,
  Less,
  LessEqual,
  Philox,      ///< Random bits for the counter args[0] and the key args[1].
  ShiftRight,  ///< By args[1] modulo 64.
  Select,      ///< args[0] ? args[1] : args[2]. `immediate` is 1 if `select_rarely` made it.
  /// Combines a row of states along the tree. The arguments are the states' fields, and `immediate`
  /// is the `Combiner`. For argmin and argmax, indices must rise with the position. The result is
  /// read only through `Field` nodes.
  Fold,
  Field,  ///< Field number `immediate` of a fold's result.
};

/// The element types that an element-wise op takes. A word is a uint64.
enum class Takes : std::uint8_t { Anything, Numbers, Floats, Bools, Words };

/// A row of the table of `Op`.
struct OpTraits {
  std::string_view name;
  int operands = 0;  ///< Of an op that `Graph::map` makes; 0 for the others.
  Takes takes = Takes::Anything;
  bool gives_bool = false;
  bool is_costly = false;  ///< It takes many instructions, so its result is worth keeping.
};

const OpTraits& traits_of(Op op);

/// Whether a value differs along the positions, or is one per row (as constants are).
enum class Scope : std::uint8_t { Row, Element };

/// A node's arguments, then `no_value`. A `Select` has three, and a fold one for each field.
using Arguments = std::array<Value, std::max(3, numerics::max_fields)>;

struct Node {
  Op op;
  DType type;
  Scope scope;
  int round;  ///< How many passes over the row must end before this value is known.
  Arguments args;
  std::uint64_t immediate;  ///< Its meaning depends on `op`.

  Combiner combiner() const { return static_cast<Combiner>(immediate); }
  bool is_rare_select() const { return op == Op::Select && immediate == 1; }
};

/// The most inputs and outputs that a fused graph should have together.
inline constexpr int max_operands = 16;

/// Builds a graph. Equal nodes are shared, and the methods accept any type: they widen narrow
/// operands and round each result, which leaves back ends few cases.
class Graph {
 public:
  /// The next input. One of row scope must have stride 0 along the reduced axes.
  Value input(DType type, Scope scope = Scope::Element);

  /// The next output. A NaN is stored as the positive quiet NaN. A value of row scope is stored
  /// once per row, unless `scope` asks for it at every position.
  void output(Value value, Scope scope = Scope::Row);

  /// `value` rounded to a float type, or an integer type's value if it fits.
  Value constant(DType type, double value);
  Value constant_bits(DType type, std::uint64_t bits);
  Value position();
  Value length();

  /// Any conversion except to float8, with one rounding. Floats to integers truncate and saturate,
  /// integers wrap, and a bool is whether the value is not 0.
  Value cast(Value value, DType type);
  Value widen(Value value);  ///< Casts to the working type.
  Value map(Op op, Value a);
  Value map(Op op, Value a, Value b);  ///< The operands must have one type.
  Value select(Value condition, Value a, Value b);

  /// `select`, of working types, with a hint that changes no result: the condition is one per row,
  /// and is false in nearly all. graph/rare_rows.hpp says what back ends make of that.
  Value select_rarely(Value condition, Value rare, Value usual);

  /// Folds states whose fields have the combiner's types, and returns the result's fields.
  std::vector<Value> fold(Combiner combiner, std::span<const Value> fields);
  Value fold(Combiner combiner, Value value);  ///< For a combiner with one field.

  /// Puts folds that are added from here on in this round at the earliest, even if their arguments
  /// are known sooner. A copy of such a fold in another graph does not keep the delay.
  void postpone_folds_to(int round) { earliest_round_ = round; }

  /// Adds the inputs of another graph, and returns the `copies` that `import` starts from.
  std::vector<Value> copy_inputs(const Graph& source);

  /// Copies `value` and what it needs from another graph. `copies` has a place for each node of
  /// `source`; a node whose place is already filled, as every needed input's must be, is replaced
  /// by the value there.
  Value import(const Graph& source, Value value, std::vector<Value>& copies);

  /// The same graph without the nodes that no output needs. Every input keeps its node and number.
  Graph pruned() const;

  struct Output {
    Value value;
    Scope scope;
  };

  /// Tells whoever runs the graph that a row needs work which the graph leaves out.
  /// graph/rare_rows.hpp explains the scheme.
  struct Alarm {
    Value condition;  ///< A bool per row.
    /// On the CPU, the number of an otherwise unread input: a shared uint32 to set to 1.
    int flag = -1;
  };

  void set_alarm(Alarm alarm) { alarm_ = alarm; }
  const std::optional<Alarm>& alarm() const { return alarm_; }

  /// The values that a run must compute: the outputs, and the alarm's condition.
  std::vector<Value> roots() const;

  const Node& operator[](Value value) const { return nodes_[value]; }
  int size() const { return static_cast<int>(nodes_.size()); }
  std::span<const Value> inputs() const { return inputs_; }
  std::span<const Output> outputs() const { return outputs_; }

  /// Operands are the inputs, then the outputs.
  int operand_count() const { return static_cast<int>(inputs_.size() + outputs_.size()); }
  DType operand_type(int operand) const;
  Scope operand_scope(int operand) const;

  /// The passes over a row that the folds take. Folds of one pass have the same `round`, from 1.
  int rounds() const;
  std::vector<Value> folds() const;
  bool has_element_output() const;
  /// The rounds, and one more for element outputs.
  int passes() const { return rounds() + (has_element_output() ? 1 : 0); }

  /// Whether every fold gives the same bits however its elements are grouped. Given a `round`, it
  /// asks only about the folds of that round.
  bool is_associative(std::optional<int> round = {}) const;

  /// Marks the nodes that `roots` need. Without `through_folds`, the results of folds count as
  /// known already, which leaves the work of one pass.
  std::vector<bool> needed_by(std::span<const Value> roots, bool through_folds) const;

 private:
  Value round_to_narrow_float(Value wide, DType type);
  Value saturate_to_narrow_integer(Value wide, DType type);
  Value add(Op op, DType type, const std::vector<Value>& args, std::uint64_t immediate = 0);
  Value add(Node node);

  std::vector<Node> nodes_;
  std::vector<Value> inputs_;
  std::vector<Output> outputs_;
  std::optional<Alarm> alarm_;
  int earliest_round_ = 1;
  std::map<std::tuple<Op, DType, Arguments, std::uint64_t>, Value> known_;  ///< For sharing nodes.
};

/// "add", "less_equal".
std::string_view to_string(Op op);

/// One line per node and output. Equal text means equal graphs.
std::string to_string(const Graph& graph);

}  // namespace treefold::graph
