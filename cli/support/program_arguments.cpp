#include "support/program_arguments.hpp"

#include "support/console.hpp"
#include "support/files.hpp"
#include "support/parsed_option.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {

void ProgramArguments::declare(CLI::App& app) {
  app.add_option("PROGRAM", file_, "A .fold file, or - for standard input")->required();
  add_parsed(app, "--split", split_, "First split the program's matmuls over N chips")
      ->type_name("N");
  app.add_option("--order", order_, "How --split adds the partials (tree)")
      ->type_name("chain|tree");
  app.add_flag_callback(
      "--no-fuse", [this] { fuse_ = false; }, "Give each statement a kernel of its own");
}

Program ProgramArguments::load() const {
  if (order_ && !split_) refuse("--order needs --split");
  const FoldOrder order = parse_fold_order(order_.value_or("tree"));
  const std::string text = read_text(file_, Program::max_text_bytes);
  try {
    const Program program = Program::parse(text);
    return split_ ? split_program(program, *split_, order) : program;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", file_, error.what()));
  }
}

}  // namespace treefold::cli
