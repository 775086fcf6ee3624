// Makes sure that the ranks of a group run the parts of one program.
//
// An all-reduce compares only shapes and types, so ranks with different programs would add up
// unrelated partial sums and get a plausible result. They compare fingerprints of their programs
// before the first kernel instead.
#pragma once

#include <cstdint>
#include <functional>

#include "program/module.hpp"
#include "treefold/group.hpp"

namespace treefold::program {

/// Identifies the program of one chip. Chips differ in their own statements, so those cannot be
/// compared; and a chip's program that was read from text does not know where it came from.
struct Fingerprint {
  static constexpr std::uint64_t unknown = 0;
  static constexpr std::int64_t any_chip = -1;

  std::uint64_t interface = 0;    ///< Of the all-reduces and outputs, which all chips share.
  std::uint64_t whole = unknown;  ///< Of the program that this one is a part of.
  std::int64_t chip = any_chip;
};

/// Comments and blank lines do not count.
Fingerprint fingerprint_of(const Module& module);

/// The same for `part`, which is what `chip` runs of `whole`.
Fingerprint fingerprint_of(const Module& part, const Module& whole, int chip);

/// Calls `run` if `prepare` succeeds on every rank and their fingerprints agree. Otherwise every
/// rank throws, and the group stays usable. If `run` throws, the group is aborted, since the other
/// ranks go on to all-reduces that this one will miss.
void run_together(Group& group, Stream stream, const std::function<Fingerprint()>& prepare,
                  const std::function<void()>& run);

}  // namespace treefold::program
