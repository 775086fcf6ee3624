// A state of version 2 has the fields of version 1, and then further ones: the folds of scaled
// elements that keep a result in range, and the maximum that checks logsumexp's shift. This file
// derives the further fields from the stored ones. That is exact, unless the stored fields had
// already overflowed or underflowed.
#include "runtime/partial/version1.hpp"

#include <array>

#include "graph/split.hpp"
#include "ops/decomposer.hpp"
#include "runtime/prepared_task.hpp"

namespace treefold::runtime::version1 {
namespace {

using ops::Term;
using ops::Terms;

struct StoredHeader {
  static constexpr std::uint8_t no_type = 0xff;

  std::uint8_t op;
  std::uint8_t type;
  std::uint8_t dtype;
  std::uint8_t accumulate;
  std::uint8_t index_dtype;
  std::uint8_t keepdims;
  std::uint8_t skip_nan;
  std::uint8_t has_where;
  std::uint16_t rank;
  std::uint16_t reduced_axes;
  std::int32_t numerics;
  double correction;
  double ord;
  std::array<std::int64_t, max_rank> shape;
};
static_assert(sizeof(StoredHeader) == 160);

std::optional<DType> optional_type(std::uint8_t id) {
  return id == StoredHeader::no_type ? std::nullopt : std::optional(stored_type(id));
}

/// The fields that follow the `stored` ones, if the op's state has any.
Terms further_fields(Reduction op, const Terms& stored, const Terms& shift) {
  const Term first = stored[0];
  const double step = numerics::range_of(first.type()).step;
  const auto scaled_moments = [&](double scale) {
    return Terms{first * scale, stored[1] * scale * scale, stored[2]};
  };
  Terms fields;
  const auto add = [&](const Terms& more) {
    fields.insert(fields.end(), more.begin(), more.end());
  };
  switch (op) {
    case Reduction::Mean: return {first * (1 / numerics::sum_step)};
    case Reduction::Prod: return {first, first.like(0)};
    case Reduction::Norm:
      return {first * (1 / step) * (1 / step), first * step * step, first.as(DType::Bool)};
    case Reduction::Var: return scaled_moments(1 / step);
    case Reduction::VarMean:
      add(scaled_moments(1 / step));
      add({stored[3] * (1 / numerics::sum_step)});
      return fields;
    case Reduction::Std:
      add(scaled_moments(1 / step));
      add(scaled_moments(step));
      add({first.as(DType::Bool) | stored[1].as(DType::Bool)});
      return fields;
    case Reduction::LogSumExp:
      return {select(equal(first, 0), first.like(-ops::infinity), shift[0])};
    default: return fields;
  }
}

/// How many fields `further_fields` adds to a state with this header.
std::size_t count_further_fields(const PartialHeader& header, const graph::Graph& graph) {
  const ReduceOptions options = header.options();
  const DType accumulator = ops::float_accumulator(header.type(), options);
  if (header.op() == Reduction::Prod) return is_float(graph[graph.folds()[0]].type) ? 2 : 0;
  const bool is_scaled = ops::can_leave_range(header.type(), accumulator) && options.ord == 2;
  if (!is_scaled && header.op() != Reduction::LogSumExp) return 0;
  graph::Graph scratch;
  const Terms any(4, Term(scratch, scratch.input(accumulator)));
  return further_fields(header.op(), any, any).size();
}

}  // namespace

PartialHeader read_header(ByteReader& reader) {
  const auto stored = reader.value<StoredHeader>();
  if (stored.rank > max_rank || stored.numerics != latest_numerics) {
    fail(ErrorKind::InvalidFormat, "it has {} axes and numerics version {}", stored.rank,
         stored.numerics);
  }
  const Reduction op = stored_op(stored.op);
  const DType type = stored_type(stored.type);
  ReduceOptions options{.axes = axes_of(stored.reduced_axes),
                        .keepdims = stored.keepdims != 0,
                        .dtype = optional_type(stored.dtype),
                        .accumulate = optional_type(stored.accumulate),
                        .index_dtype = optional_type(stored.index_dtype),
                        .skip_nan = stored.skip_nan != 0,
                        .correction = stored.correction,
                        .ord = stored.ord};
  if (stored.has_where != 0) options.where = shape_only(DType::Bool, {});
  if (op == Reduction::Dot) options.other = shape_only(type, {});
  return {op, type, Dims(std::span(stored.shape).first(stored.rank)), options};
}

std::vector<DType> state_types(const PartialHeader& header, const graph::Graph& graph, int round) {
  std::vector<DType> types = graph::state_types(graph, round);
  if (round == graph.rounds()) types.resize(types.size() - count_further_fields(header, graph));

  // In version 1, no integer result widened the accumulator.
  ReduceOptions options = header.options();
  if (options.dtype && is_integer(*options.dtype)) options.dtype.reset();
  std::ranges::replace(types, DType::Float64, ops::float_accumulator(header.type(), options));
  return types;
}

std::vector<Tensor> migrate(const PartialHeader& header, std::span<const DType> types,
                            std::span<const Tensor> shift, std::span<const TensorView> stored) {
  graph::Graph graph;
  std::vector<TensorView> operands;
  const auto input = [&](const TensorView& view) {
    return Term(graph, graph.input(operands.emplace_back(view).dtype));
  };
  Terms fields;
  for (const TensorView& view : stored) fields.push_back(input(view).as(types[fields.size()]));
  if (fields.size() < types.size()) {
    const Terms further =
        further_fields(header.op(), fields, shift.empty() ? Terms{} : Terms{input(shift[0])});
    fields.insert(fields.end(), further.begin(), further.end());
  }
  std::vector<Tensor> results;
  for (const Term field : fields) {
    graph.output(field.value(), graph::Scope::Element);
    operands.push_back(results.emplace_back(Tensor::empty({field.type(), stored[0].shape})));
  }
  run_graph(graph, stored[0].shape, {}, operands, {.tune = TuneMode::Off});
  return results;
}

}  // namespace treefold::runtime::version1
