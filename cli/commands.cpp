#include "commands.hpp"

namespace treefold::cli {

std::unique_ptr<Command> make_reduce();
std::unique_ptr<Command> make_stats();
std::unique_ptr<Command> make_diff();
std::unique_ptr<Command> make_explain();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_plan();
std::unique_ptr<Command> make_devices();
std::unique_ptr<Command> make_tune();

std::vector<NamedCommand> all_commands() {
  std::vector<NamedCommand> list;
  list.push_back({"reduce", "Reduce a tensor in a file", make_reduce()});
  list.push_back({"stats", "Summarise each tensor of a checkpoint", make_stats()});
  list.push_back({"diff", "Compare two checkpoints bit for bit", make_diff()});
  list.push_back({"explain", "Show how a reduction would run", make_explain()});
  list.push_back({"run", "Run a program", make_run()});
  list.push_back({"plan", "Show a program's kernels, chips and collectives", make_plan()});
  list.push_back({"tune", "Time schedules, and manage the stored winners", make_tune()});
  list.push_back({"devices", "List the devices", make_devices()});
  return list;
}

}  // namespace treefold::cli
