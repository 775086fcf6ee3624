#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "treefold/strategy.hpp"
#include "treefold/view.hpp"

namespace treefold {

/// The ops; `op_info` has each one's row of the op table. Partial states store these numbers, so a
/// new op goes at the end.
enum class Reduction : std::uint8_t {
  Sum,
  Prod,
  Mean,
  Min,
  Max,
  AbsMax,
  ArgMin,
  ArgMax,
  Any,
  All,
  CountNonzero,
  Var,
  Std,
  VarMean,  ///< Two results: the variance, then the mean.
  MinMax,   ///< Two results: the minimum, then the maximum.
  Norm,
  LogSumExp,
  MinWithIndex,  ///< Two results: the value, then its index.
  MaxWithIndex,  ///< Two results: the value, then its index.
  TopK,          ///< Two results: sorted values, then their indices. Takes one axis.
  Dot,
  LogProb,
  Softmax,
  LogSoftmax,
  RmsNorm,
  LayerNorm,
  Matmul,  ///< Of the input and `other`. It takes no axes.
  CumSum,  ///< A scan: the `Sum` of every prefix of one axis. The next three are alike.
  CumProd,
  CumMax,
  CumMin,
  Attention,              ///< This and the next three are described in attention.hpp.
  AttentionForward,       ///< Two results: that of `Attention`, then its `statistics`.
  AttentionBackward,      ///< Three results: the gradients of the queries, keys and values.
  AttentionMaskBackward,  ///< The gradient of an additive mask.
  CrossEntropy,
};

/// The ops that work along axes of their input, which `Matmul` and `Attention` do not.
std::span<const Reduction> all_reductions();

/// The name of the function: "sum", "argmax", "var_mean".
std::string_view to_string(Reduction op);
Reduction parse_reduction(std::string_view name);

/// The axes to reduce. A negative axis counts from the end. The default is every axis, except for
/// `topk`, `dot`, `log_prob`, the softmaxes, the norm layers and the scans, where it is the last.
class Axes {
 public:
  Axes() = default;
  Axes(std::int64_t axis) : list_(Dims{axis}) {}  // NOLINT(google-explicit-constructor)
  Axes(std::initializer_list<std::int64_t> axes) : list_(Dims(axes)) {}
  Axes(const Dims& axes) : list_(axes) {}  // NOLINT(google-explicit-constructor)

  /// No axis: every element is reduced on its own.
  static Axes none() { return {Dims{}}; }

  /// The axes as given, or nothing for the default.
  const std::optional<Dims>& list() const { return list_; }

  friend bool operator==(const Axes&, const Axes&) = default;

 private:
  std::optional<Dims> list_;
};

/// The version of the rules that fix every result's bits. Stored formats name it, and there
/// is only one.
inline constexpr int latest_numerics = 1;

/// Everything about a call but its op and main input. Setting an option that belongs to another op
/// is an error.
struct ReduceOptions {
  Axes axes{};
  bool keepdims = false;
  std::optional<DType> dtype{};        ///< The result type. A wider one widens the accumulator.
  std::optional<DType> accumulate{};   ///< `Float64` widens the accumulator alone.
  std::optional<DType> index_dtype{};  ///< The type of indices that come with values; int64.
  bool skip_nan = false;
  std::optional<TensorView> where{};  ///< Bool, broadcast to the input. False skips an element.
  bool exact = false;  ///< `Sum`, `Dot`, `Mean`: the true result, rounded once. See docs/exact.md.

  double correction = 0;                ///< `Var`, `Std`, `VarMean`: subtracted from the count.
  double ord = 2;                       ///< `Norm`: any order, infinities included.
  std::int64_t k = 1;                   ///< `TopK`.
  bool largest = true;                  ///< `TopK`.
  bool reverse = false;                 ///< The scans: start from the last element.
  std::optional<double> eps{};          ///< `RmsNorm` (1e-6), `LayerNorm` (1e-5).
  std::optional<TensorView> other{};    ///< `Dot`, `Matmul`: the second factor.
  std::optional<TensorView> ids{};      ///< `LogProb`, `CrossEntropy`: one integer per result.
  std::optional<TensorView> weight{};   ///< `RmsNorm`, `LayerNorm`: broadcast to the input.
  std::optional<TensorView> bias{};     ///< `LayerNorm`, `Matmul`: broadcast to the result.
  std::optional<std::int64_t> block{};  ///< `Matmul`: the terms in one chain. It decides bits.
  std::int64_t ignore_index = -100;     ///< `CrossEntropy`: the id whose loss is 0.
  double temperature = 1;               ///< `LogProb`, `CrossEntropy`: divides the logits.

  // Attention, whose queries are the input and whose keys are `other`. See attention.hpp.
  bool causal = false;
  std::optional<double> scale{};
  std::optional<TensorView> values{};
  std::optional<TensorView> mask{};

  // Backward passes.
  std::optional<TensorView> gradient{};    ///< That of the forward pass's result.
  std::optional<TensorView> result{};      ///< What the forward pass gave.
  std::optional<TensorView> statistics{};  ///< What it saved of each row.

  /// Where to put the results: one view each, of the result's type and shape, with any strides.
  std::vector<TensorView> out{};

  std::optional<ReduceStrategy> strategy{};  ///< Forces a strategy.
  std::optional<Device> device{};  ///< Runs there; results come back to the input's device.
  Stream stream{};
  int threads = 0;                 ///< The most CPU threads to use; 0 means `num_threads()`.
  std::optional<TuneMode> tune{};  ///< Overrides the process-wide mode.
  int numerics = 1;                ///< The numerics version, which must be 1.
};

/// Which ops take an option.
enum class OptionUse : std::uint8_t {
  Always,     ///< Every op.
  Keyword,    ///< Many ops: those that list it in `OpInfo::keywords`.
  Parameter,  ///< The few that list it in `OpInfo::parameters`.
};

/// What the elements of a tensor option must be.
enum class OptionElements : std::uint8_t { AsInput, Bools, Integers, Floats, BoolsOrFloats };

/// A row of the table of options.
struct OptionInfo {
  std::string_view name;  ///< The keyword in Python, and with hyphens the command's flag.
  OptionUse use;
  std::string_view help;
  OptionElements elements = OptionElements::AsInput;
  bool per_result = false;  ///< A tensor has one element for each result, not for each input.
  std::string_view program_name = name;
};

/// The table of the options that say what a call computes. Checks, cache keys, partial states,
/// programs, Python's keywords and the command's flags all derive from it. Tensors are listed in
/// the order of `Plan::run`, and programs take arguments in this order.
///
/// It calls `visit(info, fields...)` for each row, with that field of each of `options`, which are
/// `ReduceOptions` or `ExprOptions`.
template <typename Visit, typename... Options>
constexpr void zip_options(Visit visit, Options&... options) {
  using enum OptionUse;
  using enum OptionElements;
  const auto row = [&](const OptionInfo& info, auto&... fields) { visit(info, fields...); };
  row({"axis", Always, "The axes to reduce"}, options.axes...);
  row({"keepdims", Always, "Keep reduced axes, with a length of 1"}, options.keepdims...);
  row({"dtype", Keyword, "The type of the result"}, options.dtype...);
  row({"accumulate", Always, "float64 widens the accumulator"}, options.accumulate...);
  row({"index_dtype", Keyword, "The type of indices that come with values"},
      options.index_dtype...);
  row({"skip_nan", Keyword, "Pass over NaNs"}, options.skip_nan...);
  row({"where", Keyword, "A bool mask; false skips an element", Bools}, options.where...);
  row({"exact", Keyword, "Give the true result, rounded once, whatever the order"},
      options.exact...);
  row({"correction", Parameter, "Subtract this from the count"}, options.correction...);
  row({"ord", Parameter, "The order, which may be infinite; 2 by default"}, options.ord...);
  row({"k", Parameter, "How many to select; 1 by default"}, options.k...);
  row({"largest", Parameter, "Select the largest, not the smallest"}, options.largest...);
  row({"reverse", Parameter, "Scan from the last element to the first"}, options.reverse...);
  row({"eps", Parameter, "Added under the root"}, options.eps...);
  row({"other", Parameter, "The second factor", AsInput, false, "y"}, options.other...);
  row({"ids", Parameter, "One integer for each row", Integers, true}, options.ids...);
  row({"weight", Parameter, "The scale", Floats}, options.weight...);
  row({"bias", Parameter, "Added to the result", Floats}, options.bias...);
  row({"block", Parameter, "The terms in one chain of a matrix product"}, options.block...);
  row({"ignore_index", Parameter, "The id whose loss is 0; -100 by default"},
      options.ignore_index...);
  row({"temperature", Parameter, "Divides the logits"}, options.temperature...);
  row({"values", Parameter, "What attention averages"}, options.values...);
  row({"causal", Parameter, "Hide later keys; the last query sees them all"}, options.causal...);
  row({"mask", Parameter, "Bools, true where a key is visible, or floats to add to the scores",
       BoolsOrFloats},
      options.mask...);
  row({"scale", Parameter, "Multiplies the scores; 1 / sqrt(size) by default"}, options.scale...);
  row({"gradient", Parameter, "The gradient of the forward pass's result"}, options.gradient...);
  row({"result", Parameter, "The result of the forward pass"}, options.result...);
  row({"statistics", Parameter, "What the forward pass saved of each row", Floats},
      options.statistics...);
}

/// Calls `visit(info, field)` for each row of that table.
template <typename Options, typename Visit>
constexpr void for_each_option(Options& options, Visit visit) {
  zip_options(visit, options);
}

/// The same for the options that say how a call runs, and never change a bit. `options` is a
/// `ReduceOptions` or a `ProgramOptions`.
template <typename Options, typename Visit>
constexpr void for_each_execution_option(Options& options, Visit visit) {
  const auto row = [&](std::string_view name, std::string_view help, auto& field) {
    visit(OptionInfo{name, OptionUse::Always, help}, field);
  };
  row("device", "cpu, cuda[:N] or opencl[:N]", options.device);
  row("strategy", "Force unit, plane, shared or shared-plane", options.strategy);
  row("threads", "The most CPU threads to use", options.threads);
  row("tune", "off, cached or on; overrides TREEFOLD_TUNE", options.tune);
  if constexpr (requires { options.numerics; }) {
    row("numerics", "The numerics version, which must be 1", options.numerics);
  }
}

/// Calls `visit(info, view)` for each tensor that `options` holds, in the order of `Plan::run`.
template <typename Options, typename Visit>
void for_each_tensor_option(Options& options, Visit visit) {
  for_each_option(options, [&](const OptionInfo& info, auto& field) {
    if constexpr (requires { field->byte_strides; }) {
      if (field) visit(info, *field);
    }
  });
}

}  // namespace treefold
