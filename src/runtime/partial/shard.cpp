#include "runtime/partial/shard.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "runtime/transfer.hpp"
#include "treefold/reduce.hpp"

namespace treefold::runtime {
namespace {

std::uint8_t encode(std::optional<DType> type) {
  return type ? static_cast<std::uint8_t>(*type) : PartialHeader::no_type;
}

std::optional<DType> decode(std::uint8_t type) {
  return type == PartialHeader::no_type ? std::nullopt : std::optional(static_cast<DType>(type));
}

std::string type_name(std::uint8_t code) {
  const std::optional<DType> type = decode(code);
  return std::string(type ? to_string(*type) : "none");
}

// A view to check a call with. Nothing reads it.
TensorView shape_only(DType type, const Dims& shape, Device device) {
  static constexpr std::int64_t anything = 0;
  return TensorView::contiguous(&anything, type, {}, device).broadcast_to(shape);
}

ReduceOptions options_of(const PartialHeader& signature, Device device) {
  Dims axes;
  for (int axis = 0; axis < signature.rank; ++axis) {
    if (signature.reduced()[axis]) axes.push_back(axis);
  }
  ReduceOptions options{.axes = axes,
                        .keepdims = signature.keepdims != 0,
                        .dtype = decode(signature.dtype),
                        .accumulate = decode(signature.accumulate),
                        .index_dtype = decode(signature.index_dtype),
                        .skip_nan = signature.skip_nan != 0,
                        .correction = signature.correction,
                        .ord = signature.ord,
                        .numerics = signature.numerics};
  if (signature.has_where != 0) options.where = shape_only(DType::Bool, {}, device);
  if (signature.op == Reduction::Dot) options.other = shape_only(signature.type, {}, device);
  return options;
}

PartialHeader signature_of(Reduction op, DType type, const Dims& shape,
                           const ReduceOptions& options) {
  const AxisSet reduced = ops::reduced_axes(op, options.axes, shape);
  if (reduced.none()) {
    fail(ErrorKind::InvalidAxis, "{}: pieces are cut along a reduced axis, and none is reduced",
         to_string(op));
  }
  PartialHeader signature{.op = op,
                          .type = type,
                          .dtype = encode(options.dtype),
                          .accumulate = encode(options.accumulate),
                          .index_dtype = encode(options.index_dtype),
                          .keepdims = static_cast<std::uint8_t>(options.keepdims),
                          .skip_nan = static_cast<std::uint8_t>(options.skip_nan),
                          .has_where = static_cast<std::uint8_t>(options.where.has_value()),
                          .rank = static_cast<std::uint16_t>(shape.size()),
                          .reduced_axes = static_cast<std::uint16_t>(reduced.to_ulong()),
                          .numerics = options.numerics,
                          .correction = options.correction,
                          .ord = options.ord};
  std::ranges::copy(shape, signature.lengths.begin());
  signature.lengths.at(signature.cut_axis()) = 1;
  return signature;
}

// An empty piece says nothing about the whole, so it is checked as one that has an element.
ops::Call check_empty_shard(const PartialHeader& signature, TensorView x, ReduceOptions options) {
  const auto fill = [&](TensorView& view) {
    const int axis = signature.cut_axis() - (signature.rank - view.rank());
    if (axis < 0 || view.shape[axis] != 0) return;
    view.shape[axis] = 1;
    view = shape_only(view.dtype, view.shape, view.device);
  };
  fill(x);
  if (options.where) fill(*options.where);
  if (options.other) fill(*options.other);
  return ops::check_call(signature.op, x, options);
}

void stage_inputs(Shard& piece) {
  for (int input = 0; TensorView & view : piece.call.inputs) {
    const bool is_read =
        piece.length > 0 || piece.call.graph.operand_scope(input) == graph::Scope::Row;
    ++input;
    if (!is_read || view.device == piece.execution.device) continue;
    piece.staged.push_back(bring_to(view, piece.execution.device, piece.execution.stream));
    view = piece.staged.back();
  }
}

}  // namespace

int PartialHeader::cut_axis() const { return std::countr_zero(reduced_axes); }

Dims PartialHeader::shape(std::int64_t length) const {
  Dims dims{std::span(lengths.data(), rank)};
  dims[cut_axis()] = length;
  return dims;
}

std::int64_t PartialHeader::positions(std::int64_t length) const {
  return element_count({length, reduced_length(shape(1), reduced())});
}

std::vector<Field> fields_of(const PartialHeader& signature) {
  const auto flag = [](std::uint8_t value) { return value != 0 ? "true" : "false"; };
  return {{"numerics version", std::to_string(signature.numerics)},
          {"op", std::string(to_string(signature.op))},
          {"type", std::string(to_string(signature.type))},
          {"axes", to_string(options_of(signature, {}).axes.list().value_or(Dims{}))},
          {"shape, which may differ only along the outermost reduced axis (shown as -1)",
           to_string(signature.shape(-1))},
          {"dtype", type_name(signature.dtype)},
          {"accumulate", type_name(signature.accumulate)},
          {"index_dtype", type_name(signature.index_dtype)},
          {"keepdims", flag(signature.keepdims)},
          {"skip_nan", flag(signature.skip_nan)},
          {"where", signature.has_where != 0 ? "a mask" : "none"},
          {"correction", fmt::format("{}", signature.correction)},
          {"ord", fmt::format("{}", signature.ord)}};
}

void require_same(std::string_view parties, std::string_view a_name, const std::vector<Field>& a,
                  std::string_view b_name, const std::vector<Field>& b) {
  const auto [left, right] = std::ranges::mismatch(a, b, {}, &Field::value, &Field::value);
  if (left == a.end() || right == b.end()) return;
  fail(ErrorKind::Mismatch, "{} disagree on {}: {} has {}, {} has {}", parties, left->name, a_name,
       left->value, b_name, right->value);
}

void Shard::append_to(PartialFold& fold) const {
  fold.append(signature.shape(length), call.inputs);
}

Shard check_shard(Reduction op, const TensorView& x, const ReduceOptions& options) {
  if (!ops::is_decomposed(op) || ops::keeps_shape(op)) {
    fail(ErrorKind::InvalidArgument, "{}: this op cannot be computed from pieces", to_string(op));
  }
  if (!options.out.empty()) {
    fail(ErrorKind::InvalidArgument, "{}: a reduction of pieces does not take out", to_string(op));
  }
  const Dims shape = options.other ? broadcast_shapes(x.shape, options.other->shape) : x.shape;
  const PartialHeader signature = signature_of(op, x.dtype, shape, options);
  const std::int64_t length = shape[signature.cut_axis()];
  Shard piece{.signature = signature,
              .length = length,
              .call = length == 0 ? check_empty_shard(signature, x, options)
                                  : ops::check_call(op, x, options),
              .execution = execution_of(options, x.device)};
  stage_inputs(piece);
  return piece;
}

void check_whole(const PartialHeader& header, std::int64_t length) {
  if (length == 0) return;
  ReduceOptions options = options_of(header, {});
  if (header.op == Reduction::LogProb) options.ids = shape_only(DType::Int64, {}, {});
  ops::check_call(header.op, shape_only(header.type, header.shape(length), {}), options);
}

graph::Graph graph_of(const PartialHeader& signature) {
  const auto is_type = [](std::uint8_t code) {
    return code == PartialHeader::no_type || code < all_dtypes.size();
  };
  const bool is_sound = static_cast<std::size_t>(signature.op) < all_reductions().size() &&
                        static_cast<std::size_t>(signature.type) < all_dtypes.size() &&
                        is_type(signature.dtype) && is_type(signature.accumulate) &&
                        is_type(signature.index_dtype) && signature.rank <= max_rank &&
                        signature.reduced_axes != 0 &&
                        signature.reduced_axes >> signature.rank == 0;
  if (!is_sound) fail(ErrorKind::InvalidFormat, "it names an unknown op, type or axis");
  const TensorView x = shape_only(signature.type, signature.shape(1), {});
  return check_shard(signature.op, x, options_of(signature, {})).call.graph;
}

std::vector<Tensor> results_of(const PartialHeader& signature, const PartialFold& fold,
                               std::span<const TensorView> inputs, Device device) {
  const Dims shape =
      reduced_shape(signature.shape(1), signature.reduced(), signature.keepdims != 0);
  std::vector<Tensor> results = fold.finish(inputs);
  for (Tensor& result : results) {
    result = {result.owner(), result.view().reshape(shape)};
    if (result.device() != device) result = copy_to(result, device, fold.execution().stream);
  }
  return results;
}

std::vector<Tensor> results_of_nothing(const PartialHeader& signature, Device device,
                                       Stream stream) {
  // The options' views are read on the device, so they too must be empty.
  const TensorView x = shape_only(signature.type, signature.shape(0), device);
  ReduceOptions options = options_of(signature, device);
  if (options.where) options.where = shape_only(DType::Bool, x.shape, device);
  if (options.other) options.other = x;
  options.stream = stream;
  return reduce(signature.op, x, options);
}

}  // namespace treefold::runtime
