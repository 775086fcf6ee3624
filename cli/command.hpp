#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <memory>

namespace treefold::cli {

/// The exit status.
enum class Status : std::uint8_t { Done = 0, Finding = 1, BadInput = 2 };

/// One `treefold NAME`. Anything that `run` throws is reported, and gives `BadInput`.
class Command {
 public:
  virtual ~Command() = default;

  /// Binds the command's arguments to its members. `--json` is added for it.
  virtual void declare(CLI::App& app) = 0;

  virtual Status run(bool json) = 0;
};

std::unique_ptr<Command> make_reduce();
std::unique_ptr<Command> make_stats();
std::unique_ptr<Command> make_diff();
std::unique_ptr<Command> make_explain();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_plan();
std::unique_ptr<Command> make_tune();
std::unique_ptr<Command> make_devices();

}  // namespace treefold::cli
