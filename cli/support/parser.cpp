// The only file that includes CLI11, which is slow to compile.
#include "support/parser.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "treefold/error.hpp"
#include "treefold/version.hpp"

namespace treefold::cli {
namespace {

void add(CLI::App& app, const Argument& argument) {
  if (argument.value_name.empty()) {
    app.add_flag_callback(argument.names, [&argument] { argument.store({}); }, argument.help);
    return;
  }
  const auto store = [&argument](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) argument.store(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(argument.names.substr(argument.names.rfind(',') + 1),
                                 error.what());
    }
    return true;
  };
  CLI::Option* option = app.add_option(argument.names, store, argument.help);
  option->required(argument.count == Count::One || argument.count == Count::Some);
  const bool repeats = argument.count == Count::Any || argument.count == Count::Some;
  if (repeats) option->take_all();
  if (!option->get_positional()) {
    option->type_name(argument.value_name);
  } else if (repeats) {
    option->expected(1, -1)->allow_extra_args();
  }
}

}  // namespace

std::optional<std::size_t> parse_command_line(std::span<const Syntax> syntaxes, int argc,
                                              const char* const* argv) {
  CLI::App app("Tensor reductions with the same bits everywhere, at the speed of memory",
               "treefold");
  app.set_version_flag("--version", "treefold " + std::string(version()));
  app.footer("Exit status: 0 done, 1 a finding, 2 bad input or usage.");
  app.require_subcommand(0, 1);
  for (const Syntax& syntax : syntaxes) {
    CLI::App* command = app.add_subcommand(syntax.command, syntax.summary);
    // The options of all the other commands would add a third to the time it takes to start.
    if (std::find(argv, argv + argc, syntax.command) == argv + argc) continue;
    for (const Argument& argument : syntax.arguments.list()) add(*command, argument);
  }

  std::string choices;
  for (const Syntax& syntax : syntaxes) choices += syntax.command + ", ";
  choices += "or --help";
  if (argc > 1 && argv[1][0] != '-' &&
      std::ranges::count(syntaxes, argv[1], &Syntax::command) == 0) {
    throw Error(ErrorKind::InvalidArgument,
                "unknown command '" + std::string(argv[1]) + "'; use " + choices);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> given = app.get_subcommands();
    const std::string command = given.empty() ? "" : " " + given[0]->get_name();
    throw Error(ErrorKind::InvalidArgument,
                error.what() + ("; see `treefold" + command + " --help`"));
  }
  for (std::size_t i = 0; i < syntaxes.size(); ++i) {
    if (app.got_subcommand(syntaxes[i].command)) return i;
  }
  throw Error(ErrorKind::InvalidArgument, "give a command: " + choices);
}

}  // namespace treefold::cli
