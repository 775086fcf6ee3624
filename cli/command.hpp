#pragma once

#include <cstdint>
#include <memory>

#include "support/arguments.hpp"

namespace treefold::cli {

/// The exit status.
enum class Status : std::uint8_t { Done = 0, Finding = 1, BadInput = 2 };

/// One `treefold NAME`. Anything that `run` throws is reported, and gives `BadInput`.
class Command {
 public:
  virtual ~Command() = default;

  /// Binds the command's arguments to its members. `--json` is added for it.
  virtual void declare(Arguments& arguments) = 0;

  virtual Status run(bool json) = 0;
};

}  // namespace treefold::cli
