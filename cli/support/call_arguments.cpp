#include "support/call_arguments.hpp"

#include <algorithm>

#include "support/console.hpp"
#include "support/input.hpp"
#include "support/parsed_option.hpp"
#include "support/text.hpp"
#include "treefold/plan.hpp"
#include "treefold/tables.hpp"
#include "treefold/tuning.hpp"

namespace treefold::cli {
namespace {

/// The names of the ops whose rows satisfy `chosen`.
std::string op_names(const auto& chosen) {
  std::vector<std::string> names;
  for (const Reduction op : all_ops()) {
    if (chosen(op_info(op))) names.emplace_back(to_string(op));
  }
  return joined(names);
}

std::string hyphenated(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, '_', '-');
  return text;
}

/// "--skip-nan" for skip_nan, and "-k,--k" for k.
std::string flag_names(const OptionInfo& option) {
  const std::string name = hyphenated(option.name);
  return (name.size() == 1 ? "-" + name + ",--" : "--") + name;
}

std::string flag_help(const OptionInfo& option) {
  if (option.use != OptionUse::Parameter) return std::string(option.help);
  return fmt::format("{} ({})", option.help,
                     op_names([&](const OpInfo& op) { return op.takes(option); }));
}

/// An option that is on by default gets a flag that turns it off.
void add_flag_for(CLI::App& app, const OptionInfo& option, bool& field) {
  if (!field) {
    app.add_flag(flag_names(option), field, flag_help(option));
    return;
  }
  const auto turn_off = [&field] { field = false; };
  if (option.name == "largest") {
    app.add_flag_callback("--smallest", turn_off, "Select the smallest, not the largest (topk)");
  } else {
    app.add_flag_callback("--no-" + hyphenated(option.name), turn_off,
                          "Turn off: " + flag_help(option));
  }
}

void add_flag_for(CLI::App& app, const OptionInfo& option, Axes& field) {
  const std::string help =
      fmt::format("{}, or [] for none. By default all, but the last for {}", option.help,
                  op_names([](const OpInfo& op) { return op.default_axes == DefaultAxes::Last; }));
  add_parsed(app, flag_names(option), field, help)->type_name("A[,B...]")->take_all();
}

template <typename Field>
void add_flag_for(CLI::App& app, const OptionInfo& option, Field& field) {
  constexpr bool is_type = std::is_same_v<Field, std::optional<DType>>;
  constexpr bool is_number = std::is_arithmetic_v<Field> ||
                             std::is_same_v<Field, std::optional<double>> ||
                             std::is_same_v<Field, std::optional<std::int64_t>>;
  add_parsed(app, flag_names(option), field, flag_help(option))
      ->type_name(is_type     ? "TYPE"
                  : is_number ? "N"
                              : "NAME");
}

}  // namespace

void CallArguments::declare(CLI::App& app) {
  add_parsed(app, "OP", op_, op_names([](const OpInfo& /*op*/) { return true; }))->required();
  const auto add = [&]<typename Field>(const OptionInfo& option, Field& field) {
    if constexpr (std::is_same_v<Field, std::optional<TensorView>>) {
      app.add_option(flag_names(option), sources_[option.name], flag_help(option))
          ->type_name("FILE");
    } else {
      add_flag_for(app, option, field);
    }
  };
  for_each_option(options_, add);
  for_each_execution_option(options_, add);
}

void declare_execution_options(CLI::App& app, ProgramOptions& options) {
  for_each_execution_option(
      options, [&](const OptionInfo& option, auto& field) { add_flag_for(app, option, field); });
}

ReduceOptions CallArguments::load_options(const io::ReadOptions& read_options) {
  // Settings that are wrong fail here, where no input can be blamed for them.
  if (options_.threads < 0) refuse("--threads must be at least 0, not {}", options_.threads);
  num_threads();
  tune_mode();

  ReduceOptions options = options_;
  for_each_option(options, [&]<typename Field>(const OptionInfo& option, Field& field) {
    if constexpr (std::is_same_v<Field, std::optional<TensorView>>) {
      const std::string& source = sources_[option.name];
      if (source.empty()) return;
      const io::StoredTensor stored = find_input(source, {.void_dtype = read_options.void_dtype});
      field = mapped_.emplace_back(stored.map()).view();
      files_.push_back(stored.file());
    }
  });
  return options;
}

void LayoutArguments::declare(CLI::App& app) {
  app.add_option("FILE", source_, "A file with the input; or give --shape");
  add_parsed(app, "--shape", shape_, "The shape of a dense input, in place of a file")
      ->type_name("N,M,...");
  add_parsed(app, "--input-dtype", dtype_, "The type of that input; float32 by default")
      ->type_name("TYPE");
  declare_read_options(app, read_options_);
}

Tensor LayoutArguments::load() const {
  if (source_ && (shape_ || dtype_)) refuse("--shape and --input-dtype cannot go with a file");
  if (source_) return find_input(*source_, read_options_).map();
  if (!shape_) refuse("give a file, or --shape");
  return {nullptr, TensorView::contiguous(nullptr, dtype_.value_or(DType::Float32), *shape_)};
}

ReduceOptions with_stand_ins(Reduction op, const TensorView& x, ReduceOptions options) {
  const OpInfo& info = op_info(op);
  const std::span required = std::span(info.parameters).first(info.required);
  for_each_option(options, [&]<typename Field>(const OptionInfo& option, Field& field) {
    if constexpr (std::is_same_v<Field, std::optional<TensorView>>) {
      if (field || std::ranges::count(required, option.name) == 0) return;
      field = x;
      if (option.name == "statistics") {
        const ReduceOptions forward{.other = options.other, .values = options.values};
        const TensorSpec saved = infer_results(Reduction::AttentionForward, x, forward)[1];
        field = TensorView::contiguous(nullptr, saved.dtype, saved.shape);
      }
      if (!option.per_result) return;
      // A scalar fits results of any shape, so it serves to ask what that shape is.
      const DType type = option.elements == OptionElements::Integers ? DType::Int64 : x.dtype;
      field = TensorView::contiguous(nullptr, type, {});
      field = TensorView::contiguous(nullptr, type, infer_results(op, x, options)[0].shape);
    }
  });
  return options;
}

}  // namespace treefold::cli
