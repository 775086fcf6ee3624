#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <new>

#include "command.hpp"
#include "support/console.hpp"
#include "treefold/version.hpp"

namespace treefold::cli {
namespace {

void on_bus_error(int /*signal*/) {
  constexpr std::string_view message =
      "treefold: an input file shrank, or its storage failed, while it was being read\n";
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(static_cast<int>(Status::BadInput));
}

struct CommandRow {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
};

constexpr std::array<CommandRow, 8> commands{{
    {"reduce", "Reduce a tensor in a file", make_reduce},
    {"stats", "Summarise each tensor of a checkpoint", make_stats},
    {"diff", "Compare two checkpoints bit for bit, or two records of a model", make_diff},
    {"explain", "Show how a reduction would run", make_explain},
    {"run", "Run a program", make_run},
    {"plan", "Show a program's kernels, chips and collectives", make_plan},
    {"tune", "Time schedules, and manage the stored winners", make_tune},
    {"devices", "List the devices", make_devices},
}};

std::string command_choices() {
  std::string choices;
  for (const CommandRow& row : commands) choices.append(row.name).append(", ");
  return choices + "or --help";
}

/// An option takes one value each time, so that it never swallows a path after it. An empty value
/// is refused, since it is most often a shell variable that was not set.
void restrict_values(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_expected_min() == 0 && option->nonpositional()) continue;
    if (option->nonpositional()) option->allow_extra_args(false);
    option->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
  }
}

Status dispatch(int argc, const char* const* argv) {
  CLI::App app("Tensor reductions with the same bits everywhere, at the speed of memory",
               "treefold");
  app.set_version_flag("--version", "treefold " + std::string(version()));
  app.footer("Exit status: 0 done, 1 a finding, 2 bad input or usage.");
  app.require_subcommand(0, 1);

  // Only the chosen command declares its options: the others' would slow every start.
  const auto* const end = argv + argc;
  const auto* const word =
      std::find_if(argv + 1, end, [](const char* text) { return *text != '-'; });
  const std::string_view name = word != end ? *word : "";
  std::unique_ptr<Command> command;
  bool json = false;
  for (const CommandRow& row : commands) {
    CLI::App& parser = *app.add_subcommand(std::string(row.name), std::string(row.summary));
    if (row.name != name) continue;
    command = row.make();
    command->declare(parser);
    parser.add_flag("--json", json, "Print strict JSON");
    restrict_values(parser);
  }
  if (!command && word != end) {
    refuse("unknown command '{}'; use {}", name, command_choices());
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Status::Done;
  } catch (const CLI::ParseError& error) {
    refuse("{}; see `treefold {}--help`", error.what(), command ? std::string(name) + " " : "");
  }
  if (!command) refuse("give a command: {}", command_choices());
  return command->run(json);
}

}  // namespace
}  // namespace treefold::cli

int main(int argc, char** argv) {
  using namespace treefold::cli;
  std::signal(SIGBUS, on_bus_error);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the size limit then fails like any other.
  try {
    const Status status = dispatch(argc, argv);
    flush_output();
    return static_cast<int>(status);
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return static_cast<int>(Status::BadInput);
}
