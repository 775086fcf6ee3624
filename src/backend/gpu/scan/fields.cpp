#include "backend/gpu/scan/fields.hpp"

namespace treefold::gpu::scan {

using numerics::Combiner;

bool is_float_product(const graph::Node& fold) {
  return fold.combiner() == Combiner::Mul && is_float(fold.type);
}

std::vector<Field> fields_of(const graph::Graph& graph) {
  using enum Field::Kind;
  std::vector<Field> fields;
  for (const graph::Value value : graph.folds()) {
    const graph::Node& fold = graph[value];
    if (is_float_product(fold)) {
      fields.push_back({"far_exponent", DType::Int64, Combiner::Add, Far});
      fields.push_back({"fraction", fold.type, Combiner::Mul, Ordered});
      fields.push_back({"plain", fold.type, Combiner::Mul, Ordered});
      fields.push_back({"exponent", DType::Int32, Combiner::Add, Free});
    } else {
      fields.push_back({"v" + std::to_string(value),
                        fold.type == DType::Bool ? DType::UInt32 : fold.type, fold.combiner(),
                        numerics::is_associative(fold.combiner(), fold.type) ? Free : Ordered});
    }
  }
  return fields;
}

int words_of(const std::vector<Field>& fields, bool within_tile) {
  int words = 0;
  for (const Field& field : fields) {
    if (!within_tile || field.kind != Field::Kind::Far) words += size_of(field.type) / 4;
  }
  return words;
}

}  // namespace treefold::gpu::scan
