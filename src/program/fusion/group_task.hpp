// Turns a group of statements into one graph.
#pragma once

#include <span>

#include "graph/fold_task.hpp"
#include "program/fusion/groups.hpp"

namespace treefold::program {

/// `views` are the group's loads, then its stores, with the shapes that the program gives them.
graph::FoldTask make_task(const Module& module, const FusionGroup& group,
                          std::span<const TensorView> views);

/// Copies between two views of one type and shape.
graph::FoldTask make_copy_task(const TensorView& from, const TensorView& to);

}  // namespace treefold::program
