#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"

namespace treefold::cpu {

/// The CPU. A config's `threads` is a limit: small tasks use fewer, and 0 means `thread_limit()`
/// as it stands when the executable is compiled.
backend::Backend& backend();

/// What `set_num_threads` and `num_threads` act on.
void set_thread_limit(int count);
int thread_limit();

/// The instruction sets that both this build and this processor have, the best first.
std::vector<std::string> instruction_sets();

struct InstructionSet;

/// The one in use.
const InstructionSet& current_set();

/// Makes executables compiled from now on use one of them, so that tests can try each.
void use_instruction_set(std::string_view name);

}  // namespace treefold::cpu
