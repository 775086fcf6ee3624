#include "support/call_arguments.hpp"

#include "support/console.hpp"
#include "support/input.hpp"
#include "treefold/plan.hpp"
#include "treefold/tuning.hpp"

namespace treefold::cli {
namespace {

struct Operand {
  const char* option;
  const char* help;
  std::optional<TensorView> ReduceOptions::* field;
};

constexpr std::array<Operand, 5> operands{{
    {"--where", "A bool mask; false skips an element", &ReduceOptions::where},
    {"--other", "dot: the second factor", &ReduceOptions::other},
    {"--ids", "log_prob: one integer for each row", &ReduceOptions::ids},
    {"--weight", "rms_norm, layer_norm: the scale", &ReduceOptions::weight},
    {"--bias", "layer_norm: the shift", &ReduceOptions::bias},
}};

std::string op_names() {
  std::string names;
  for (const Reduction op : all_reductions()) {
    names.append(names.empty() ? "" : ", ").append(to_string(op));
  }
  return names;
}

}  // namespace

void CallArguments::declare(Arguments& arguments) {
  arguments.positional("OP", op_names(), op_);
  arguments.add({"--axis", "A[,B...]",
                 "Axes to reduce, or [] for none; by default all, or the last for topk and the "
                 "ops after it",
                 Count::Any, [this](std::string_view text) {
                   Dims given;
                   parse_into(text, given);
                   Dims axes = options_.axes.list().value_or(Dims{});
                   for (const std::int64_t axis : given) axes.push_back(axis);
                   options_.axes = axes;
                 }});
  arguments.flag("--keepdims", "Keep reduced axes, with a length of 1", options_.keepdims);
  declare_numerics(arguments);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    arguments.option(operands[i].option, "FILE", operands[i].help, operand_sources_[i]);
  }
  declare_placement(arguments);
}

void CallArguments::declare_numerics(Arguments& arguments) {
  arguments.option("--dtype", "TYPE", "The type of the result", options_.dtype);
  arguments.option("--accumulate", "TYPE", "float64 widens the accumulator", options_.accumulate);
  arguments.option("--index-dtype", "TYPE", "The type of indices that come with values",
                   options_.index_dtype);
  arguments.flag("--skip-nan", "Pass over NaNs", options_.skip_nan);
  arguments.option("--correction", "C", "var, std, var_mean: subtract this from the count",
                   options_.correction);
  arguments.option("--ord", "1|2|inf", "norm: its order; 2 by default", options_.ord);
  arguments.option("-k,--k", "K", "topk: how many; 1 by default", options_.k);
  arguments.flag("--smallest", "topk: take the smallest", options_.largest, false);
  arguments.option("--eps", "E", "rms_norm, layer_norm: added under the root", options_.eps);
  arguments.option("--numerics", "V", "The numerics version; 1 by default", options_.numerics);
}

void CallArguments::declare_placement(Arguments& arguments) {
  arguments.option("--device", "DEVICE", "cpu, cuda[:N] or opencl[:N]", options_.device);
  arguments.option("--strategy", "NAME", "Force unit, plane, shared or shared-plane",
                   options_.strategy);
  arguments.option("--threads", "N", "The most CPU threads to use", options_.threads);
  arguments.option("--tune", "MODE", "off, cached or on; overrides TREEFOLD_TUNE", options_.tune);
}

ReduceOptions CallArguments::load_options(const io::ReadOptions& read_options) {
  // Settings that are wrong fail here, where no input can be blamed for them.
  if (options_.threads < 0) refuse("--threads must be at least 0, not {}", options_.threads);
  num_threads();
  tune_mode();

  ReduceOptions options = options_;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<std::string>& source = operand_sources_[i]) {
      const io::StoredTensor stored = find_input(*source, {.void_dtype = read_options.void_dtype});
      options.*operands[i].field = operands_.emplace_back(stored.map()).view();
    }
  }
  return options;
}

void LayoutArguments::declare(Arguments& arguments) {
  arguments.positional("FILE", "A file with the input; or give --shape", source_);
  arguments.option("--shape", "N,M,...", "The shape of a dense input, in place of a file", shape_);
  arguments.option("--input-dtype", "TYPE", "The type of that input; float32 by default", dtype_);
  declare_read_options(arguments, read_options_);
}

Tensor LayoutArguments::load() const {
  if (source_ && (shape_ || dtype_)) refuse("--shape and --input-dtype cannot go with a file");
  if (source_) return find_input(*source_, read_options_).map();
  if (!shape_) refuse("give a file, or --shape");
  return {nullptr, TensorView::contiguous(nullptr, dtype_.value_or(DType::Float32), *shape_)};
}

ReduceOptions with_stand_ins(Reduction op, const TensorView& x, ReduceOptions options) {
  if (op == Reduction::Dot && !options.other) options.other = x;
  if (op == Reduction::LogProb && !options.ids) {
    options.ids = TensorView::contiguous(nullptr, DType::Int64, {});
    options.ids =
        TensorView::contiguous(nullptr, DType::Int64, infer_results(op, x, options)[0].shape);
  }
  return options;
}

std::vector<std::string> result_names(Reduction op) {
  switch (op) {
    case Reduction::VarMean: return {"var", "mean"};
    case Reduction::MinMax: return {"min", "max"};
    case Reduction::MinWithIndex:
    case Reduction::MaxWithIndex:
    case Reduction::TopK: return {"values", "indices"};
    default: return {std::string(to_string(op))};
  }
}

}  // namespace treefold::cli
