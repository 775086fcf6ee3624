// Programs whose statements are placed on chips, run with one device for each chip.
//
// The result has the bits of `Program::run` on any one device.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "treefold/group.hpp"
#include "treefold/ir.hpp"
#include "treefold/program.hpp"

namespace treefold {

/// The range of an input that one chip loads, and the name that it has there.
struct InputSlice {
  std::string name;
  int chip = 0;
  std::string tensor;
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t length = 0;

  friend bool operator==(const InputSlice&, const InputSlice&) = default;
};

/// What lies where. Each list is in the program's order.
struct Manifest {
  int chips = 1;
  std::vector<std::pair<std::string, int>> chip_of;  ///< Every chip-local name.
  std::vector<InputSlice> slices;
  std::vector<ir::TpCollective> collectives;

  friend bool operator==(const Manifest&, const Manifest&) = default;
};

Manifest manifest_of(const Program& program);

/// Rewrites a program that has no chips to run on `chips` of them. Each matmul whose result reaches
/// only further matmuls, through element-wise work, is cut by columns. Those further matmuls are
/// cut by rows, between blocks, and their unrounded partials are added in `order`. Throws if there
/// is no such pair of matmuls.
///
/// Every split over 1 to 8 chips has the same bits. If the matmuls that are cut by rows name their
/// `block`, so has any other split, and so has `program`. The order changes no bit, but a chain
/// shares the work among fewer chips.
Program split_program(const Program& program, int chips, FoldOrder order = FoldOrder::Tree);

/// What one chip runs. Its slices are inputs, and an `all_reduce` stands for each collective.
Program chip_program(const Program& program, int chip);

struct AllReduceStatement {
  std::string name;
  ir::AllReduceOpIr op;  ///< The `index_id` of each device is its chip.
  FoldOrder order = FoldOrder::Chain;
  Accumulator accumulator = Accumulator::Own;

  friend bool operator==(const AllReduceStatement&, const AllReduceStatement&) = default;
};

/// The `all_reduce` statements of a chip's program, in the order that they run.
std::vector<AllReduceStatement> all_reduces_of(const Program& program);

/// Runs each chip on a thread of its own. `devices` has one for each chip, and they may repeat, or
/// one for them all; `options.device` must not be set. It waits for the work, and returns the
/// outputs on the device of the first input.
NamedTensors run_on_chips(const Program& program, const NamedViews& inputs,
                          std::span<const Device> devices, const ProgramOptions& options = {});

/// Runs the chip `group.rank()`, while the other ranks run theirs; each gets every output. Only
/// what this chip reads need be given, and a slice may come under its own name instead of the
/// whole. If the ranks' programs differ, or one rank's inputs are wrong, every rank throws and the
/// group stays usable.
NamedTensors run_as_rank(const Program& program, const NamedViews& inputs, Group& group,
                         const ProgramOptions& options = {});

}  // namespace treefold
