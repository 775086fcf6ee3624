#include "graph/attention_task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "core/hash.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/attention.hpp"

namespace treefold::graph {
namespace {

enum AttentionAxis : std::uint8_t {
  BatchAxis,
  KeyHeadAxis,
  GroupAxis,
  QueryAxis,
  KeyAxis,
  SizeAxis
};

bool has_a_row_per_key(AttentionRole role) {
  using enum AttentionRole;
  return role == Keys || role == Values || role == KeyGradient || role == ValueGradient;
}

bool has_a_column_per_key(AttentionRole role) {
  return role == AttentionRole::Mask || role == AttentionRole::ScoreGradient;
}

AttentionAxis row_axis(AttentionRole role) { return has_a_row_per_key(role) ? KeyAxis : QueryAxis; }
AttentionAxis column_axis(AttentionRole role) {
  return has_a_column_per_key(role) ? KeyAxis : SizeAxis;
}

/// The operand over the domain, with a length of 1 along the axes that it lacks.
TaskOperand heads_over_domain(const AttentionTask& task, AttentionRole role) {
  const HeadsOperand& operand = *task[role];
  const Dims shape = task.shape_of(role);
  const std::int64_t group = has_a_row_per_key(role) ? 1 : task.group;
  TensorView view{.dtype = operand.type,
                  .shape = Dims::filled(SizeAxis + 1, 1),
                  .byte_strides = Dims::filled(SizeAxis + 1, 0),
                  .byte_swapped = operand.byte_swapped};
  const auto set = [&](AttentionAxis axis, std::int64_t length, std::int64_t stride) {
    view.shape[axis] = length;
    view.byte_strides[axis] = length > 1 ? stride : 0;
  };
  set(BatchAxis, task.batch, operand.batch_stride);
  set(KeyHeadAxis, task.key_heads, operand.head_stride * group);
  set(GroupAxis, group, operand.head_stride);
  set(row_axis(role), shape[2], operand.row_stride);
  set(column_axis(role), shape[3], operand.column_stride);
  return {view, 0, operand.alignment};
}

/// The inverse of `heads_over_domain`.
TensorView as_heads(TensorView view, AttentionRole role) {
  const Dims shape = view.shape;
  const Dims strides = view.byte_strides;
  view.shape = {shape[BatchAxis], shape[KeyHeadAxis] * shape[GroupAxis], shape[row_axis(role)],
                shape[column_axis(role)]};
  // A key head's stride is at least that of its whole group, so the heads stay within the view.
  const std::int64_t head_stride = strides[shape[GroupAxis] > 1 ? GroupAxis : KeyHeadAxis];
  view.byte_strides = {strides[BatchAxis], head_stride, strides[row_axis(role)],
                       strides[column_axis(role)]};
  return view;
}

std::vector<AttentionRole> roles_of(AttentionPass pass, bool has_mask) {
  using enum AttentionRole;
  std::vector roles{Queries, Keys, Values};
  if (has_mask) roles.push_back(Mask);
  if (pass != AttentionPass::Forward) roles.push_back(ResultGradient);
  roles.insert(roles.end(), {Result, LogSum});
  if (pass == AttentionPass::MaskBackward) roles.push_back(ScoreGradient);
  if (pass == AttentionPass::Backward) {
    roles.insert(roles.end(), {QueryGradient, KeyGradient, ValueGradient});
  }
  return roles;
}

}  // namespace

std::string_view to_string(AttentionPass pass) {
  if (pass == AttentionPass::Forward) return "attention";
  return pass == AttentionPass::Backward ? "attention backward" : "attention mask backward";
}

std::vector<AttentionRole> AttentionTask::roles() const {
  std::vector<AttentionRole> present;
  for (int i = 0; i < attention_roles; ++i) {
    if (operands[i]) present.push_back(static_cast<AttentionRole>(i));
  }
  return present;
}

bool AttentionTask::is_output(AttentionRole role) const {
  using enum AttentionRole;
  if (role == Result || role == LogSum) return pass == AttentionPass::Forward;
  return role == QueryGradient || role == KeyGradient || role == ValueGradient ||
         role == ScoreGradient;
}

Dims AttentionTask::shape_of(AttentionRole role) const {
  using enum AttentionRole;
  const bool is_multiplied_by_keys =
      role == Queries || role == Keys || role == QueryGradient || role == KeyGradient;
  const std::int64_t columns = has_a_column_per_key(role) ? keys
                               : role == LogSum           ? 1
                               : is_multiplied_by_keys    ? size
                                                          : value_size;
  if (has_a_row_per_key(role)) return {batch, key_heads, keys, columns};
  return {batch, heads(), queries, columns};
}

double AttentionTask::score_factor() const {
  if (type() == DType::Float64) return scale;
  return static_cast<float>(is_narrow() ? scale * TF_SCORE_UNIT_narrow : scale);
}

TaskInfo AttentionTask::info() const {
  const std::optional<HeadsOperand>& mask = (*this)[AttentionRole::Mask];
  const std::string rules = fmt::format("size={} value_size={}{}{}", size, value_size,
                                        causal ? ", causal" : "", mask ? ", masked" : "");
  TaskInfo info{.kind = "attention",
                .layout_class = to_string(pass),
                .layout = fmt::format("batch={} heads={} key_heads={} queries={} keys={} {}", batch,
                                      heads(), key_heads, queries, keys, rules),
                // The tuner sorts by the count of all rows, but decoding and prefill differ.
                .arithmetic = stable_hash(fmt::format("{} {}", rules, ceil_log2(group * queries))),
                .shape = {batch, key_heads, group, queries, keys, std::max(size, value_size)},
                .main = 1};
  info.reduced.set(KeyAxis).set(SizeAxis);
  bool writes = false;
  for (const AttentionRole role : roles()) {
    info.operands.push_back(heads_over_domain(*this, role));
    info.inputs += is_output(role) ? 0 : 1;
    writes |= is_output(role) && element_count(shape_of(role)) > 0;
  }
  if (!writes) {
    info.layout_class = "empty";
    info.operands.clear();
  }
  return info;
}

AttentionTask AttentionTask::with_operands(const Dims& /*shape*/, AxisSet /*reduced*/,
                                           std::span<const TensorView> views) const {
  std::vector<TensorView> heads;
  for (const AttentionRole role : roles()) heads.push_back(as_heads(views[heads.size()], role));
  return make_attention_task(pass, causal, scale, (*this)[AttentionRole::Mask].has_value(), heads);
}

AttentionTask make_attention_task(AttentionPass pass, bool causal, double scale, bool has_mask,
                                  std::span<const TensorView> views) {
  const Dims& q = views[0].shape;
  const Dims& v = views[2].shape;
  AttentionTask task{.pass = pass,
                     .causal = causal,
                     .scale = scale,
                     .batch = q[0],
                     .key_heads = v[1],
                     .group = v[1] == 0 ? 1 : q[1] / v[1],
                     .queries = q[2],
                     .keys = v[2],
                     .size = q[3],
                     .value_size = v[3]};
  const std::vector<AttentionRole> roles = roles_of(pass, has_mask);
  for (std::size_t i = 0; i < views.size(); ++i) {
    const TensorView& view = views[i];
    const auto stride = [&](int axis) {
      return view.shape[axis] > 1 ? view.byte_strides[axis] : 0;
    };
    task.operands[static_cast<int>(roles.at(i))] =
        HeadsOperand{.type = view.dtype,
                     .alignment = alignment_of(view.data),
                     .batch_stride = stride(0),
                     .head_stride = stride(1),
                     .row_stride = stride(2),
                     .column_stride = stride(3),
                     .byte_swapped = view.byte_swapped && size_of(view.dtype) > 1};
  }
  return task;
}

}  // namespace treefold::graph
