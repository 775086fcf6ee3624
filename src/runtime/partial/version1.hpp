// Reads the partial states of format version 1, which docs/partial-states.md describes.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "runtime/partial/header.hpp"
#include "treefold/tensor.hpp"

namespace treefold::runtime::version1 {

PartialHeader read_header(ByteReader& reader);

/// The types of the arrays that version 1 stored for one round. `graph` is that of the
/// header's `StateForm`.
std::vector<DType> state_types(const PartialHeader& header, const graph::Graph& graph, int round);

/// The fields of a subtree's state, which have these `types`, from those that version 1 stored for
/// it. `shift` holds the states of earlier rounds. All are on the host.
std::vector<Tensor> migrate(const PartialHeader& header, std::span<const DType> types,
                            std::span<const Tensor> shift, std::span<const TensorView> stored);

}  // namespace treefold::runtime::version1
