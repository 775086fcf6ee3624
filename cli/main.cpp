#include <unistd.h>

#include <csignal>
#include <new>

#include "commands.hpp"
#include "support/console.hpp"
#include "support/parser.hpp"

namespace treefold::cli {
namespace {

void on_bus_error(int /*signal*/) {
  constexpr std::string_view message =
      "treefold: an input file shrank, or its storage failed, while it was being read\n";
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, message.data(), message.size());
  ::_exit(static_cast<int>(Status::BadInput));
}

Status dispatch(int argc, const char* const* argv) {
  const std::vector<NamedCommand> commands = all_commands();
  bool json = false;
  std::vector<Syntax> syntaxes;
  for (const auto& [name, summary, command] : commands) {
    Arguments& arguments = syntaxes.emplace_back(Syntax{name, summary, {}}).arguments;
    command->declare(arguments);
    arguments.flag("--json", "Print strict JSON", json);
  }
  const std::optional<std::size_t> chosen = parse_command_line(syntaxes, argc, argv);
  const Status status = chosen ? commands[*chosen].command->run(json) : Status::Done;
  flush_output();
  return status;
}

}  // namespace
}  // namespace treefold::cli

int main(int argc, char** argv) {
  using namespace treefold::cli;
  std::signal(SIGBUS, on_bus_error);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the size limit then fails like any other.
  try {
    return static_cast<int>(dispatch(argc, argv));
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return static_cast<int>(Status::BadInput);
}
