// The gradient of `segment_reduce`: the op's own formula, with each segment as a row.
//
// A segment task can fold, but it has no values per row to read, and no results per element. So the
// formula is taken apart. Its folds run as segment tasks, one for each round. Arithmetic on values
// per row runs on arrays with an entry for each segment. Wherever elements need such a value, a
// gather first copies it to each of them.
#include <algorithm>
#include <bit>

#include "graph/index_task.hpp"
#include "ops/backward_pass.hpp"
#include "ops/formula_gradient.hpp"

namespace treefold::ops {
namespace {

class SegmentSteps {
 public:
  explicit SegmentSteps(BackwardPass& pass)
      : pass_(pass),
        call_(pass.call()),
        segments_(pass.backward().segments.value()),
        formula_(gradient_graph(call_, pass.options(), pass.backward())),
        axis_(std::countr_zero(call_.reduced.to_ulong())),
        ids_(pass.temporary({DType::Int64, {call_.shape[axis_]}})) {
    find_ids();
    for (const auto& [input, view] : formula_.known_inputs()) {
      (is_per_segment(input) ? per_segment_ : per_element_)[input] = view;
    }
    const std::vector<graph::Value> roots = formula_.roots();
    needed_ = formula_.graph.needed_by(roots, /*through_folds=*/true);
  }

  void add() {
    const graph::Graph& source = formula_.graph;
    for (graph::Value value = 0; value < source.size(); ++value) {
      if (!needed_[value]) continue;
      if (source[value].op == graph::Op::Length) per_segment_[value] = count_elements();
      // Positions only tell elements apart and put them in order, as those on the whole axis do.
      if (source[value].op == graph::Op::Position) {
        per_element_[value] = along_axis(pass_.positions(ids_.size()));
      }
    }
    for (int round = 1; round <= source.rounds(); ++round) fold_round(round);
    for (const auto& [name, value] : formula_.gradients) finish(value, pass_.wanted(name).value());
  }

 private:
  using Known = std::map<graph::Value, TensorView>;

  bool is_per_segment(graph::Value value) const {
    return formula_.graph[value].scope == graph::Scope::Row;
  }

  /// A view of one axis, with the rank of the domain.
  TensorView along_axis(const TensorView& line) const {
    return with_reduced_axes(line, call_.shape.size(), ~call_.reduced);
  }

  void find_ids() {
    if (segments_.form == Segments::Form::Ids) return pass_.assign(segments_.index, ids_);
    const TensorView offsets = pass_.temporary({DType::Int64, segments_.index.shape});
    pass_.assign(segments_.index, offsets);
    pass_.copy_by_index(graph::Indexing::Locate, offsets, offsets, ids_, 0);
  }

  /// Runs a graph of one round over each segment of `shape`, and gives its outputs.
  std::vector<TensorView> fold(const PartOfGraph& part, Dims shape) {
    Call call{.shape = shape, .reduced = call_.reduced, .inputs = part.inputs, .graph = part.graph};
    call.inputs.push_back(segments_.index);
    shape[axis_] = segments_.count;
    for (const graph::Graph::Output& output : part.graph.outputs()) {
      call.results.push_back({part.graph[output.value].type, shape});
    }
    return pass_.run_segments(call, segments_.form);
  }

  TensorView count_elements() {
    PartOfGraph part{.inputs = {along_axis(ids_)}};
    const Term id(part.graph, part.graph.input(DType::Int64));
    part.graph.output(ops::fold(graph::Combiner::Add, equal(id, id).as(DType::Int64)).value());
    return fold(part, part.inputs[0].shape)[0];
  }

  /// Gives every element the values per row that it needs for `roots`.
  void spread(const std::vector<graph::Value>& roots) {
    const graph::Graph& source = formula_.graph;
    for (const graph::Value value : row_values_behind(source, roots)) {
      if (per_element_.contains(value)) continue;
      PartOfGraph part = part_of(source, {value}, per_segment_);
      if (part.inputs.empty()) continue;  // It is a constant.
      const TensorView values = pass_.temporary({source[value].type, call_.results[0].shape});
      part.graph.output(part.values[0], graph::Scope::Element);
      part.inputs.push_back(values);
      pass_.add(part.graph, values.shape, {}, part.inputs);
      const TensorView& copies = per_element_[value] = pass_.temporary({values.dtype, call_.shape});
      pass_.copy_by_index(graph::Indexing::Gather, values, ids_, copies, axis_);
    }
  }

  void fold_round(int round) {
    const graph::Graph& source = formula_.graph;
    std::vector<graph::Value> fields;
    std::vector<graph::Value> leaves;
    for (graph::Value value = 0; value < source.size(); ++value) {
      const graph::Node& node = source[value];
      if (!needed_[value] || node.round != round) continue;
      if (node.op == graph::Op::Field) fields.push_back(value);
      if (node.op == graph::Op::Fold)
        leaves.insert(leaves.end(), node.args.begin(), node.args.end());
    }
    if (fields.empty()) return;
    spread(leaves);
    PartOfGraph part = part_of(source, fields, per_element_);
    for (const graph::Value field : part.values) part.graph.output(field);
    const std::vector<TensorView> results = fold(part, call_.shape);
    for (std::size_t i = 0; i < fields.size(); ++i) per_segment_[fields[i]] = results[i];
  }

  /// An element that is in no segment gets 0.
  void finish(graph::Value value, const TensorView& gradient) {
    spread({value});
    PartOfGraph part = part_of(formula_.graph, {value}, per_element_);
    const Term terms(part.graph, part.values[0]);
    const Term id = terms.with(part.graph.input(DType::Int64));
    const Term is_counted = (-1 < id) & (id < static_cast<double>(segments_.count));
    const bool is_summed = gradient.size() != element_count(call_.shape);
    const TensorView to =
        is_summed ? pass_.temporary({terms.type(), call_.shape}) : gradient.reshape(call_.shape);
    part.graph.output(select(is_counted, terms, terms.like(0)).as(to.dtype).value());
    part.inputs.insert(part.inputs.end(), {along_axis(ids_), to});
    pass_.add(part.graph, call_.shape, {}, part.inputs);
    if (is_summed) pass_.sum_into(to, gradient);
  }

  BackwardPass& pass_;
  const Call& call_;
  const Segments& segments_;
  GradientGraph formula_;
  int axis_;
  TensorView ids_;  ///< The segment of each index of the axis.
  std::vector<bool> needed_;
  Known per_segment_;
  Known per_element_;
};

}  // namespace

void add_segment_steps(BackwardPass& pass) { SegmentSteps(pass).add(); }

}  // namespace treefold::ops
