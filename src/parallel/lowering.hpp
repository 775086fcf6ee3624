// Gives each chip a program of its own.
#pragma once

#include <span>

#include "parallel/collectives.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::parallel {

/// Whether a chip is given the statement's result: an input, or its own slice of one.
bool is_loaded(const ir::Listing& listing, const ir::Statement& statement);

Manifest make_manifest(const ir::Listing& listing, std::span<const Collective> collectives);

/// The statements that `chip` needs for the outputs and for every live collective.
ir::Listing lower(const ir::Listing& listing, std::span<const Collective> collectives, int chip);

}  // namespace treefold::parallel
