// The state that a scan's kernel keeps for each element. states.cl explains the kinds of field.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace treefold::gpu::scan {

struct Field {
  enum class Kind : std::uint8_t { Ordered, Free, Far };

  std::string name;
  DType type;  ///< Of 4 or 8 bytes.
  numerics::Combiner combiner;
  Kind kind;
};

/// Whether a fold is a product with a range rule, whose fields are those of product.cl.
bool is_float_product(const graph::Node& fold);

/// Any other fold has one field, with the name of its node.
std::vector<Field> fields_of(const graph::Graph& graph);

/// Their size in words of 4 bytes. Far fields take no room `within_tile`.
int words_of(const std::vector<Field>& fields, bool within_tile);

}  // namespace treefold::gpu::scan
