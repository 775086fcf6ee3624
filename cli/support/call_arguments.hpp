#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "support/arguments.hpp"
#include "treefold/io.hpp"
#include "treefold/options.hpp"

namespace treefold::cli {

/// The op and options of a reduction, for each command that takes one.
class CallArguments {
 public:
  /// Adds the positional OP, and an option for each field of `ReduceOptions`.
  void declare(Arguments& arguments);

  Reduction op() const { return op_; }

  /// Maps the files of --where and the like, which stay mapped as long as this object lives.
  ReduceOptions load_options(const io::ReadOptions& read_options);

 private:
  void declare_numerics(Arguments& arguments);
  void declare_placement(Arguments& arguments);

  Reduction op_ = Reduction::Sum;
  ReduceOptions options_;
  std::array<std::optional<std::string>, 5> operand_sources_;
  std::vector<Tensor> operands_;
};

/// The input of a command that needs only its layout: a file, or --shape and --input-dtype.
class LayoutArguments {
 public:
  /// Adds the optional positional FILE, so it comes after `CallArguments::declare`.
  void declare(Arguments& arguments);

  const io::ReadOptions& read_options() const { return read_options_; }

  /// Without a file, the tensor is dense and its data is null.
  Tensor load() const;

 private:
  std::optional<std::string> source_;
  std::optional<Dims> shape_;
  std::optional<DType> dtype_;
  io::ReadOptions read_options_;
};

/// For a command that reads no elements: gives `dot` a second factor like `x`, and `log_prob` dense
/// int64 ids, unless they have them.
ReduceOptions with_stand_ins(Reduction op, const TensorView& x, ReduceOptions options);

/// What each result of an op is called: "values" and "indices" for top-k, "sum" for a sum.
std::vector<std::string> result_names(Reduction op);

}  // namespace treefold::cli
