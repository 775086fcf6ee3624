#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/once_map.hpp"
#include "ir/listing.hpp"
#include "parallel/collectives.hpp"
#include "treefold/program.hpp"

namespace treefold {

struct Program::Impl {
  /// Throws if the listing's collectives are wrong.
  explicit Impl(ir::Listing finished);

  ir::Listing listing;
  std::vector<parallel::Collective> collectives;
  std::vector<NamedSpec> inputs;
  std::vector<NamedSpec> outputs;

  // These only remember what the rest determines.
  mutable std::mutex plans_mutex;
  mutable std::unordered_map<std::string, ProgramPlan> plans;
  mutable OnceMap<Program> chip_programs;
};

Program make_program(ir::Listing finished);

[[noreturn]] void fail_missing_input(const NamedSpec& declared);

/// Throws unless `view` has the type and shape that the program declares, and is well formed.
void check_input(const NamedSpec& declared, const TensorView& view);

/// The views in the order of the program's inputs. Throws if one is missing, unknown or wrong.
std::vector<TensorView> ordered_inputs(const Program& program, const NamedViews& inputs);

/// `Program::run`, as one rank of `group` if the program has all-reduces.
NamedTensors run_program(const Program& program, const NamedViews& inputs,
                         const ProgramOptions& options, Group* group);

}  // namespace treefold
