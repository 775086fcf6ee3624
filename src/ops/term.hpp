// Operators for writing an op's formula as ordinary arithmetic. Each adds a node to a graph.
#pragma once

#include <limits>
#include <vector>

#include "graph/graph.hpp"

namespace treefold::ops {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// A value of a graph. Each operation on it rounds once, to its type.
class Term {
 public:
  Term(graph::Graph& graph, graph::Value value) : graph_(&graph), value_(value) {}

  graph::Graph& graph() const { return *graph_; }
  graph::Value value() const { return value_; }
  DType type() const { return (*graph_)[value_].type; }

  /// A constant of this term's type.
  Term like(double number) const { return with(graph_->constant(type(), number)); }

  Term as(DType type) const { return with(graph_->cast(value_, type)); }
  Term map(graph::Op op) const { return with(graph_->map(op, value_)); }
  Term map(graph::Op op, Term other) const { return with(graph_->map(op, value_, other.value_)); }

  /// Another value of the same graph.
  Term with(graph::Value value) const { return {*graph_, value}; }

 private:
  graph::Graph* graph_;
  graph::Value value_;
};

using Terms = std::vector<Term>;

inline Term operator+(Term a, Term b) { return a.map(graph::Op::Add, b); }
inline Term operator-(Term a, Term b) { return a.map(graph::Op::Sub, b); }
inline Term operator*(Term a, Term b) { return a.map(graph::Op::Mul, b); }
inline Term operator/(Term a, Term b) { return a.map(graph::Op::Div, b); }
inline Term operator<(Term a, Term b) { return a.map(graph::Op::Less, b); }
inline Term operator<=(Term a, Term b) { return a.map(graph::Op::LessEqual, b); }
inline Term operator&(Term a, Term b) { return a.map(graph::Op::Min, b); }
inline Term operator|(Term a, Term b) { return a.map(graph::Op::Max, b); }
inline Term operator!(Term a) { return a.map(graph::Op::Not); }

inline Term operator*(Term a, double b) { return a * a.like(b); }
inline Term operator/(double a, Term b) { return b.like(a) / b; }
inline Term operator<(Term a, double b) { return a < a.like(b); }
inline Term operator<(double a, Term b) { return b.like(a) < b; }

inline Term equal(Term a, Term b) { return a.map(graph::Op::Equal, b); }
inline Term equal(Term a, double b) { return equal(a, a.like(b)); }
inline Term abs(Term x) { return x.map(graph::Op::Abs); }
inline Term sqrt(Term x) { return x.map(graph::Op::Sqrt); }
inline Term log(Term x) { return x.map(graph::Op::Log); }
inline Term square(Term x) { return x * x; }
inline Term min(Term a, Term b) { return a.map(graph::Op::Min, b); }
inline Term max(Term a, Term b) { return a.map(graph::Op::Max, b); }
inline Term is_finite(Term x) { return abs(x) < infinity; }

inline Term select(Term condition, Term a, Term b) {
  return a.with(a.graph().select(condition.value(), a.value(), b.value()));
}

/// `select`, for a condition that is false in nearly every row.
inline Term select_rarely(Term condition, Term rare, Term usual) {
  return rare.with(rare.graph().select_rarely(condition.value(), rare.value(), usual.value()));
}

/// Folds the states whose fields are `leaf` along the row, and gives the fields of the result.
inline Terms fold(graph::Combiner combiner, const Terms& leaf) {
  std::vector<graph::Value> fields;
  for (const Term field : leaf) fields.push_back(field.value());
  Terms result;
  for (const graph::Value field : leaf[0].graph().fold(combiner, fields)) {
    result.push_back(leaf[0].with(field));
  }
  return result;
}

inline Term fold(graph::Combiner combiner, Term leaf) { return fold(combiner, Terms{leaf})[0]; }

}  // namespace treefold::ops
