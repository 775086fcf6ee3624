#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/once_map.hpp"
#include "program/module.hpp"
#include "program/parallel/agreement.hpp"
#include "program/parallel/collectives.hpp"
#include "runtime/steps.hpp"
#include "treefold/program.hpp"

namespace treefold {

struct Program::Impl {
  /// Throws if the module's collectives are wrong.
  explicit Impl(program::Module finished);

  program::Module module;
  std::vector<program::Collective> collectives;
  std::vector<NamedSpec> inputs;
  std::vector<NamedSpec> outputs;

  /// What ranks compare before they run this together. `chip_program` sets it; for any other
  /// program it is worked out on first use.
  const program::Fingerprint& fingerprint() const {
    return fingerprints.get({}, [&] { return program::fingerprint_of(module); });
  }

  std::uint64_t id;  ///< No other program of this process has it, so it can be a key of plans.

  // Caches of what can be derived from the module.
  mutable OnceMap<Program> chip_programs;
  mutable OnceMap<program::Fingerprint> fingerprints;
};

Program make_program(program::Module finished);

[[noreturn]] void fail_missing_input(const NamedSpec& declared);

/// Throws unless `view` has the type and shape that the program declares, and is well formed.
void check_input(const NamedSpec& declared, const TensorView& view);

/// The views in the order of the program's inputs. Throws if one is missing, unknown or wrong.
std::vector<TensorView> ordered_inputs(const Program& program, const NamedViews& inputs);

/// What `Program::prepare` makes, or finds in the cache, for inputs in the program's order.
std::shared_ptr<const runtime::Steps> steps_of_program(const Program::Impl& program,
                                                       std::span<const TensorView> inputs,
                                                       const ProgramOptions& options);

/// `Program::run`, as one rank of `group` if the program has all-reduces.
NamedTensors run_program(const Program& program, const NamedViews& inputs,
                         const ProgramOptions& options, Group* group,
                         const Allocator& allocator = {});

}  // namespace treefold
