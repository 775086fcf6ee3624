#include "support/program_arguments.hpp"

#include "support/console.hpp"
#include "support/text_file.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {

void ProgramArguments::declare(Arguments& arguments) {
  arguments.positional("PROGRAM", "A .fold file, or - for standard input", file_);
  arguments.option("--split", "N", "First split the program's matmuls over N chips", split_);
  arguments.option("--order", "chain|tree", "How --split adds the partials (chain)", order_);
  arguments.flag("--no-fuse", "Give each statement a kernel of its own", fuse_, false);
}

Program ProgramArguments::load() const {
  if (order_ && !split_) refuse("--order needs --split");
  const FoldOrder order = parse_fold_order(order_.value_or("chain"));
  const std::string text = read_text(file_, Program::max_text_bytes);
  try {
    const Program program = Program::parse(text);
    return split_ ? split_program(program, *split_, order) : program;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", file_, error.what()));
  }
}

}  // namespace treefold::cli
