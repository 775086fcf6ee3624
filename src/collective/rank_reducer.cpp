#include "collective/rank_reducer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "numerics/types.hpp"
#include "ops/decomposer.hpp"
#include "runtime/plan_cache.hpp"
#include "treefold/reduce.hpp"

namespace treefold::collective {
namespace {

using graph::Op;
using graph::Value;

// The most terms that one kernel folds. It is a power of two, so that each kernel of a tree folds a
// whole subtree and the grouping of the additions stays the same.
constexpr int max_terms = 8;

constexpr std::array rank_ops{Reduction::Sum, Reduction::Mean, Reduction::Prod, Reduction::Min,
                              Reduction::Max};

Op step_of(Reduction op) {
  switch (op) {
    case Reduction::Prod: return Op::Mul;
    case Reduction::Min: return Op::Min;
    case Reduction::Max: return Op::Max;
    default: return Op::Add;
  }
}

bool is_extremum(Reduction op) { return op == Reduction::Min || op == Reduction::Max; }

DType wide_type(DType type) {
  if (is_float(type)) return numerics::working_type(type);
  return is_signed_integer(type) ? DType::Int64 : DType::UInt64;
}

DType accumulator_type(DType type, const CollectiveOptions& options) {
  // Extrema never round, and a sum or product of integers wraps alike in every width.
  const bool is_exact =
      is_extremum(options.op) || (!is_float(type) && options.op != Reduction::Mean);
  if (is_exact) return numerics::working_type(type);
  if (options.accumulator == Accumulator::Own) return type;
  return options.accumulator == Accumulator::Float64 ? DType::Float64 : wide_type(type);
}

Value combine(graph::Graph& graph, Op step, FoldOrder order, std::span<const Value> terms) {
  if (terms.size() == 1) return terms[0];
  const std::size_t rest = terms.size() - 1;
  const std::size_t left = order == FoldOrder::Chain ? rest : std::bit_floor(rest);
  const Value first = combine(graph, step, order, terms.first(left));
  return graph.map(step, first, combine(graph, step, order, terms.subspan(left)));
}

Value remainder(graph::Graph& graph, Value value, Value divisor) {
  const Value quotient = graph.map(Op::Div, value, divisor);
  return graph.map(Op::Sub, value, graph.map(Op::Mul, quotient, divisor));
}

// `quotients` + `remainders` / `ranks`, truncated toward zero. The two parts may have opposite
// signs, in which case the truncated sum lies one closer to zero.
Value join(graph::Graph& graph, Value quotients, Value remainders, Value ranks) {
  const DType type = graph[ranks].type;
  const Value mean = graph.map(Op::Add, quotients, graph.map(Op::Div, remainders, ranks));
  const Value rest = remainder(graph, remainders, ranks);
  const auto opposed = [&](Value positive, Value negative) {
    const Value zero = graph.constant(type, 0);
    const Value above = graph.map(Op::Less, zero, positive);
    return graph.cast(graph.map(Op::Min, above, graph.map(Op::Less, negative, zero)), type);
  };
  const Value lowered = graph.map(Op::Sub, mean, opposed(mean, rest));
  return graph.map(Op::Add, lowered, opposed(rest, mean));
}

bool is_all_finite(const TensorView& on_host) {
  double greatest = 0;
  absmax(on_host, {.dtype = DType::Float64,
                   .out = {TensorView::contiguous(&greatest, DType::Float64, {})},
                   .threads = 1,
                   .tune = TuneMode::Off});
  return std::isfinite(greatest);
}

}  // namespace

Arithmetic arithmetic_for(std::string_view caller, DType type, const CollectiveOptions& options) {
  if (options.numerics < 1 || options.numerics > latest_numerics) {
    fail(ErrorKind::InvalidArgument, "{}: numerics version {} is unknown; this build has 1 to {}",
         caller, options.numerics, latest_numerics);
  }
  if (std::ranges::find(rank_ops, options.op) == rank_ops.end()) {
    fail(ErrorKind::InvalidArgument,
         "{}: ranks cannot combine with {}; use sum, mean, prod, min or max, or reduce_sharded",
         caller, to_string(options.op));
  }
  if (numerics::is_float8(type)) {
    fail(ErrorKind::InvalidType, "{}: {} is for input only; cast it first", caller,
         to_string(type));
  }
  if (type == DType::Bool && !is_extremum(options.op)) {
    fail(ErrorKind::InvalidType, "{}: a bool cannot hold a {}; use min or max, or cast it first",
         caller, to_string(options.op));
  }
  if (options.accumulator == Accumulator::Float64 && !is_float(type)) {
    fail(ErrorKind::InvalidType, "{}: {} cannot accumulate in float64", caller, to_string(type));
  }
  const bool divides_first = options.op == Reduction::Mean && is_integer(type) &&
                             size_of(type) == 8 && options.accumulator == Accumulator::Wide;
  const DType accumulator = accumulator_type(type, options);
  const bool is_default_fold = is_float(type) && options.order == FoldOrder::Tree &&
                               accumulator == numerics::working_type(accumulator);
  const bool keeps_range =
      is_default_fold &&
      (options.op == Reduction::Prod ||
       (options.op == Reduction::Mean && ops::can_leave_range(type, accumulator)));
  return {options.op, options.order, type, accumulator, divides_first, keeps_range};
}

void RankReducer::reduce(const Arithmetic& arithmetic, std::span<void*> terms, void* out,
                         std::int64_t count, Stream stream) {
  if (count == 0) return;
  const auto pass = [&](Quantity quantity) {
    return Pass{count, arithmetic, static_cast<int>(terms.size()), quantity};
  };
  if (arithmetic.keeps_range) {
    // The host can afford to look first whether a plain mean has overflowed.
    if (arithmetic.op == Reduction::Mean && device_.kind == DeviceKind::Cpu) {
      std::vector<void*> same_terms(terms.begin(), terms.end());
      run_passes(pass(Quantity::Whole), same_terms, out, stream);
      if (is_all_finite(TensorView::contiguous(out, arithmetic.type, {count}))) return;
    }
    return reduce_stacked(arithmetic, terms, out, count, stream);
  }
  if (!arithmetic.divides_first) return run_passes(pass(Quantity::Whole), terms, out, stream);

  const Tensor quotients = Tensor::empty({arithmetic.type, {count}}, device_, stream);
  const Tensor remainders = Tensor::empty({arithmetic.type, {count}}, device_, stream);
  std::vector<void*> same_terms(terms.begin(), terms.end());
  run_passes(pass(Quantity::Quotients), terms, quotients.data(), stream);
  run_passes(pass(Quantity::Remainders), same_terms, remainders.data(), stream);
  run(pass(Quantity::Join), std::array{quotients.data(), remainders.data()}, out, stream);
}

void RankReducer::reduce_stacked(const Arithmetic& arithmetic, std::span<void* const> terms,
                                 void* out, std::int64_t count, Stream stream) const {
  const auto block = [&](const void* data) {
    return TensorView::contiguous(data, arithmetic.type, {1, count}, device_);
  };
  const Tensor stacked =
      Tensor::empty({arithmetic.type, {std::ssize(terms), count}}, device_, stream);
  for (std::int64_t rank = 0; rank < std::ssize(terms); ++rank)
    copy(block(terms[rank]), stacked.view().slice(0, rank, 1), stream);
  treefold::reduce(arithmetic.op, stacked,
                   {.axes = 0,
                    .keepdims = true,
                    .accumulate = arithmetic.accumulator,
                    .out = {block(out)},
                    .stream = stream,
                    .threads = 1,
                    .tune = TuneMode::Off});
}

void RankReducer::run_passes(Pass pass, std::span<void*> terms, void* out, Stream stream) {
  std::vector<Tensor> scratch;
  const auto fold_some = [&](std::span<void* const> some) {
    scratch.push_back(Tensor::empty({pass.arithmetic.accumulator, {pass.count}}, device_, stream));
    run(pass, some, scratch.back().data(), stream);
    return scratch.back().data();
  };
  while (terms.size() > max_terms) {
    if (pass.arithmetic.order == FoldOrder::Chain) {
      terms[max_terms - 1] = fold_some(terms.first(max_terms));
      terms = terms.subspan(max_terms - 1);
      pass.folded_terms = 1;
    } else {
      std::size_t parents = 0;
      for (std::size_t first = 0; first < terms.size(); first += max_terms) {
        const std::size_t size = std::min<std::size_t>(max_terms, terms.size() - first);
        terms[parents++] = fold_some(terms.subspan(first, size));
      }
      terms = terms.first(parents);
      pass.folded_terms = max_terms;
    }
  }
  pass.is_last = true;
  run(pass, terms, out, stream);
}

graph::Graph RankReducer::graph_of(const Pass& pass) {
  const auto [op, order, type, accumulator, divides_first, keeps_range] = pass.arithmetic;
  graph::Graph graph;
  // The tensor's own type may be too narrow for the count.
  const auto ranks = [&] {
    return graph.constant(wide_type(pass.arithmetic.accumulator), pass.ranks);
  };
  std::vector<Value> terms;
  while (std::ssize(terms) < pass.terms) {
    const bool is_folded = std::ssize(terms) < pass.folded_terms;
    Value term = graph.cast(graph.input(is_folded ? accumulator : type), accumulator);
    if (!is_folded && pass.quantity == Quantity::Quotients)
      term = graph.map(Op::Div, term, ranks());
    if (!is_folded && pass.quantity == Quantity::Remainders) term = remainder(graph, term, ranks());
    terms.push_back(term);
  }
  Value total = pass.quantity == Quantity::Join ? join(graph, terms[0], terms[1], ranks())
                                                : combine(graph, step_of(op), order, terms);
  if (pass.is_last && op == Reduction::Mean && !divides_first) {
    const Value sum = graph.cast(total, wide_type(accumulator));
    total = graph.map(Op::Div, sum, ranks());
  }
  graph.output(pass.is_last ? graph.cast(total, type) : total, graph::Scope::Element);
  return graph;
}

void RankReducer::run(Pass pass, std::span<void* const> terms, void* out, Stream stream) {
  std::array<void*, max_terms + 1> storage{};
  *std::ranges::copy(terms, storage.begin()).out = out;
  const auto operands = std::span(storage).first(terms.size() + 1);
  pass.terms = static_cast<int>(terms.size());
  pass.alignment = max_alignment;
  for (void* operand : operands) pass.alignment = std::min(pass.alignment, alignment_of(operand));

  const auto write_key = [&](runtime::PlanKey& key) {
    const auto add = [&](auto... fields) { (key.add(fields), ...); };
    const Arithmetic& how = pass.arithmetic;
    add(runtime::PlanOf::RankFold, device_, how.op, how.order, how.type, how.accumulator,
        how.divides_first);
    add(pass.count, pass.ranks, pass.quantity, pass.is_last, pass.folded_terms, pass.terms,
        pass.alignment);
  };
  runtime::PlanCache::of_this_thread()
      .get(write_key, [&] { return prepare(pass, stream); })
      ->run(operands, stream);
}

std::shared_ptr<runtime::PreparedTask> RankReducer::prepare(const Pass& pass, Stream stream) const {
  const graph::Graph graph = graph_of(pass);
  const void* const stand_in = advance(nullptr, pass.alignment);
  std::vector<TensorView> operands(graph.operand_count());
  for (int operand = 0; operand < graph.operand_count(); ++operand) {
    operands[operand] =
        TensorView::contiguous(stand_in, graph.operand_type(operand), {pass.count}, device_);
  }
  // One thread, as the other ranks use the other cores; and no tuning, which would make them wait.
  const runtime::ExecutionOptions execution{
      .device = device_, .stream = stream, .threads = 1, .tune = TuneMode::Off};
  return std::make_shared<runtime::PreparedTask>(
      graph::make_fold_task(graph, {pass.count}, {}, operands), execution);
}

}  // namespace treefold::collective
