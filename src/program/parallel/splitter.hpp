#pragma once

#include "program/module.hpp"
#include "treefold/group.hpp"

namespace treefold::program {

/// See `split_program`.
Module split(const Module& module, int chips, FoldOrder order);

}  // namespace treefold::program
