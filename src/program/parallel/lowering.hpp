// Gives each chip a program of its own.
#pragma once

#include <span>

#include "program/parallel/collectives.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::program {

/// Whether a chip is given the statement's result: an input, or its own slice of one.
bool is_loaded(const Module& module, const Statement& statement);

Manifest make_manifest(const Module& module, std::span<const Collective> collectives);

/// The statements that `chip` needs for the outputs and for every live collective.
Module lower(const Module& module, std::span<const Collective> collectives, int chip);

}  // namespace treefold::program
