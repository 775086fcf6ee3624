// A call on host tensors, with the results that every device must give.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/fold_task.hpp"
#include "support/tensors.hpp"

namespace treefold::test {

struct Problem {
  std::string name;
  Reduction op = Reduction::Sum;
  Tensor x;
  ReduceOptions options{};
  std::vector<Tensor> expected{};
  std::vector<Tensor> operands{};  ///< Keeps the tensors of `options` alive.
  Storage out{};                   ///< How results are laid out, as far as their rank allows.
  std::optional<graph::Window> window{};
};

/// Describes a problem, whose data is then drawn from a seed. Ops that need `other` or `ids` get
/// them without asking.
struct Case {
  Reduction op = Reduction::Sum;
  DType dtype = DType::Float32;
  Dims shape;
  ReduceOptions options{};
  Storage storage{};
  std::optional<Values> values{};  ///< The default is `telling_values`.
  std::optional<Dims> where{};     ///< The shape of a mask.
  Values where_values = Values::Mixed;
  std::optional<Dims> other{};  ///< The shape of the second factor, if it is not `shape`.
  bool weight = false;
  bool bias = false;
  Storage out{};
  std::optional<graph::Window> window{};  ///< Needs `keepdims`, and an op with one tensor.
};

std::string to_string(const Case& test_case);

/// Makes the data, which depends only on the case, and asks the reference for the results.
Problem make_problem(const Case& test_case);
std::vector<Problem> make_problems(const std::vector<Case>& cases);

}  // namespace treefold::test
