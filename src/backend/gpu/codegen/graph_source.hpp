#pragma once

#include <string>

#include "backend/gpu/schedule/launch_spec.hpp"

namespace treefold::gpu {

/// Writes the part of a kernel that depends on the graph's inputs, maps and outputs. Node n of the
/// graph is the variable `vn`.
///
///   access_N      how operand N lies in memory
///   Pack          the words of each input of element scope, and costly values kept between passes
///   Row           every value of row scope
///   load_pack     loads what a pass needs of a pack; the pass after the rounds writes the elements
///   start_rows    loads and computes the row values that need no fold
///   put_leaf      the states that one element gives the folds of a round
///   finish_round  computes the row values that a round's result makes known
///   has_alarm     whether the graph's alarm, if it has one, is raised in any of the rows
///   store_rows    writes the outputs of row scope
///   emit_pack     writes the outputs of element scope
std::string graph_source(const LaunchSpec& spec);

}  // namespace treefold::gpu
