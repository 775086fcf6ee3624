// Turns a cluster of statements into one graph.
#pragma once

#include <span>

#include "plan/fusion.hpp"
#include "plan/task.hpp"

namespace treefold::plan {

/// `views` are the cluster's loads, then its stores, with the shapes that the program gives them.
Task make_task(const ir::Listing& listing, const Cluster& cluster,
               std::span<const TensorView> views);

/// Copies between two views of one type and shape.
Task make_copy_task(const TensorView& from, const TensorView& to);

}  // namespace treefold::plan
