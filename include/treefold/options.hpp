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
  Softmax,  ///< This one and those below give a result of the input's shape.
  LogSoftmax,
  RmsNorm,
  LayerNorm,
};

std::span<const Reduction> all_reductions();

/// The name of the function: "sum", "argmax", "var_mean".
std::string_view to_string(Reduction op);
Reduction parse_reduction(std::string_view name);

/// The axes to reduce. A negative axis counts from the end. The default is every axis, except for
/// `TopK` and the ops after it, where it is the last one.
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

 private:
  std::optional<Dims> list_;
};

/// The newest numerics version that this build knows.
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

  double correction = 0;               ///< `Var`, `Std`, `VarMean`: subtracted from the count.
  double ord = 2;                      ///< `Norm`: 1, 2 or infinity.
  std::int64_t k = 1;                  ///< `TopK`.
  bool largest = true;                 ///< `TopK`.
  std::optional<double> eps{};         ///< `RmsNorm` (1e-6), `LayerNorm` (1e-5).
  std::optional<TensorView> other{};   ///< `Dot`: the second factor. The two are broadcast.
  std::optional<TensorView> ids{};     ///< `LogProb`: one integer per result.
  std::optional<TensorView> weight{};  ///< `RmsNorm`, `LayerNorm`: broadcast to the input.
  std::optional<TensorView> bias{};    ///< `LayerNorm`: broadcast to the input.

  /// Where to put the results: one view each, of the result's type and shape, with any strides.
  std::vector<TensorView> out{};

  std::optional<ReduceStrategy> strategy{};  ///< Forces a strategy.
  std::optional<Device> device{};  ///< Runs there; results come back to the input's device.
  Stream stream{};
  int threads = 0;                 ///< The most CPU threads to use; 0 means `num_threads()`.
  std::optional<TuneMode> tune{};  ///< Overrides the process-wide mode.
  int numerics = 1;                ///< The numerics version. The default stays 1 for ever.
};

}  // namespace treefold
