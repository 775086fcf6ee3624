// treefold plan PROGRAM
#include "command.hpp"
#include "support/console.hpp"
#include "support/json_output.hpp"
#include "support/parsed_option.hpp"
#include "support/program_arguments.hpp"
#include "support/tensor_text.hpp"
#include "support/text.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {
namespace {

template <typename Items, typename Describe>
Json array_of(const Items& items, const Describe& describe) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(describe(item));
  return array;
}

Json named_spec_json(const NamedSpec& tensor) {
  return spec_json(tensor.spec, {{"name", tensor.name}});
}

Json slice_json(const InputSlice& slice) {
  return Json{{"name", slice.name}, {"chip", slice.chip},   {"tensor", slice.tensor},
              {"axis", slice.axis}, {"start", slice.start}, {"length", slice.length}};
}

Json kernel_json(const ProgramKernel& kernel) {
  return Json{
      {"kind", kernel.kind},   {"chip", or_null(kernel.chip)}, {"statements", kernel.statements},
      {"reads", kernel.reads}, {"writes", kernel.writes},      {"bytes", kernel.bytes}};
}

Json plan_json(const Program& program, const ProgramExplanation& plan) {
  const Manifest manifest = manifest_of(program);
  const auto stored_form = [](const auto& value) { return Json::parse(ir::to_json(value)); };
  const Json chip_of = Json::object_t(manifest.chip_of.begin(), manifest.chip_of.end());
  return Json{{"chips", manifest.chips},
              {"chip_of", chip_of},
              {"slices", array_of(manifest.slices, slice_json)},
              {"collectives", array_of(manifest.collectives, stored_form)},
              {"inputs", array_of(program.inputs(), named_spec_json)},
              {"outputs", array_of(program.outputs(), named_spec_json)},
              {"kernels", array_of(plan.kernels, kernel_json)},
              {"intermediate_bytes", plan.intermediate_bytes},
              {"ir", array_of(program.ops(), stored_form)}};
}

void print_plan(const Program& program, const ProgramExplanation& plan) {
  const Manifest manifest = manifest_of(program);
  const bool has_chips = !manifest.chip_of.empty();
  for (const ProgramKernel& kernel : plan.kernels) {
    const std::string chip = kernel.chip ? fmt::format(" on chip {}", *kernel.chip) : "";
    print_line(fmt::format("{}{}: {}", kernel.kind, chip,
                           joined(kernel.statements.empty() ? kernel.writes : kernel.statements)));
    print_line(fmt::format("  reads {}; writes {}; moves {}",
                           kernel.reads.empty() ? "nothing" : joined(kernel.reads),
                           joined(kernel.writes), bytes_text(kernel.bytes)));
  }
  print_line(fmt::format("{}, with {} between them", count_text(std::ssize(plan.kernels), "kernel"),
                         bytes_text(plan.intermediate_bytes)));
  if (has_chips) print_line();
  for (const auto& [name, chip, tensor, axis, start, length] : manifest.slices) {
    print_line(fmt::format("chip {} loads {}: [{}, {}) of axis {} of {}", chip, name, start,
                           start + length, axis, tensor));
  }
  for (const ir::TpCollective& collective : manifest.collectives) {
    print_line(fmt::format("all-reduce {}: adds {}", collective.out, joined(collective.partials)));
  }
}

class ShowPlan final : public Command {
 public:
  void declare(CLI::App& app) override {
    program_.declare(app);
    add_parsed(app, "--chip", chip_, "Show the program that one chip runs")->type_name("N");
    app.add_flag("--dot", dot_, "Print a Graphviz picture");
    app.add_flag("--text", text_, "Print the program's text");
  }

  Status run(bool json) override {
    if (int{json} + int{dot_} + int{text_} > 1) refuse("choose one of --json, --dot and --text");
    const Program whole = program_.load();
    const Program program = chip_ ? chip_program(whole, *chip_) : whole;
    if (dot_ || text_) {
      print_lines(dot_ ? to_graphviz(program, program_.fuse()) : to_string(program));
    } else if (json) {
      print_json(plan_json(program, program.explain(program_.fuse())));
    } else {
      print_plan(program, program.explain(program_.fuse()));
    }
    return Status::Done;
  }

 private:
  /// Comments may hold anything, so each line is made safe to show.
  static void print_lines(std::string_view text) {
    for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
      print_line(printable(text.substr(0, end)));
      text.remove_prefix(end + 1);
    }
  }

  ProgramArguments program_;
  std::optional<int> chip_;
  bool dot_ = false;
  bool text_ = false;
};

}  // namespace

std::unique_ptr<Command> make_plan() { return std::make_unique<ShowPlan>(); }

}  // namespace treefold::cli
