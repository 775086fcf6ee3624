#pragma once

#include <memory>
#include <string>
#include <vector>

#include "command.hpp"

namespace treefold::cli {

struct NamedCommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

/// In the order of the help text.
std::vector<NamedCommand> all_commands();

}  // namespace treefold::cli
