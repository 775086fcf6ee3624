#include "backend/gpu/attention/launches.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"
#include "numerics/attention.hpp"

namespace treefold::gpu::attention {
namespace {

using graph::AttentionPass;
using graph::AttentionRole;
using graph::AttentionTask;

constexpr std::int64_t max_copy_blocks = 1 << 20;
constexpr std::int64_t least_tile_queries = 8;  ///< Of one head, if it has so many.
constexpr std::int64_t ordinary_blocks_per_unit = 4;
constexpr std::int64_t items_per_block =
    8;                                 ///< That splitting aims at, so that blocks end together.
constexpr std::int64_t few_rows = 16;  ///< With no more, stored segments cost little traffic.
constexpr std::int64_t max_optional_partial_bytes = 64 << 20;
constexpr std::int64_t cache_share = 3;  ///< A section's streamed rows get this part of the cache.
constexpr std::int64_t span_bytes_per_thread = 64;

i32 counted(std::int64_t count) {
  if (count <= std::numeric_limits<i32>::max()) return static_cast<i32>(count);
  fail(ErrorKind::InvalidArgument,
       "attention: {} pieces of work are more than one launch can have; pass the batch in parts",
       count);
}

u64 bits_in(DType accumulator, double value) {
  if (accumulator == DType::Float64) return std::bit_cast<u64>(value);
  return std::bit_cast<u32>(static_cast<float>(value));
}

std::int64_t segments_of(const AttentionTask& task) {
  return ceil_div(task.keys, TF_ATTENTION_SEGMENT);
}

std::int64_t resident_blocks(bool on_tensor_cores, const Driver& driver) {
  return driver.info().compute_units * (on_tensor_cores ? 1 : ordinary_blocks_per_unit);
}

/// A tile takes the same few queries of all heads in a group, rather than many of one. They share
/// their keys, and fewer queries differ less in what they see.
void cut_queries(Parameters& p, std::int64_t rows) {
  const std::int64_t share = std::max(rows / p.group, std::min(rows, least_tile_queries));
  p.tile_rows = counted(std::min<std::int64_t>(p.queries, share));
  p.tile_heads = counted(std::min<std::int64_t>(p.group, rows / p.tile_rows));
  p.head_tiles = counted(ceil_div(p.group, p.tile_heads));
  p.row_tiles = counted(ceil_div(p.queries, p.tile_rows));
}

void cut_keys(Parameters& p, int rows) {
  p.tile_rows = rows;
  p.head_tiles = 1;
  p.row_tiles = counted(ceil_div(p.keys, rows));
}

std::int64_t tile_count(const Parameters& p) {
  return element_count({p.batch, p.key_heads, p.head_tiles, p.row_tiles});
}

Parameters lengths_of(const AttentionTask& task) {
  counted(task.heads());
  return {.factor = bits_in(task.accumulator(), task.score_factor()),
          .scale = bits_in(task.accumulator(), task.scale),
          .batch = counted(task.batch),
          .key_heads = counted(task.key_heads),
          .group = counted(task.group),
          .queries = counted(task.group > 0 ? task.queries : 0),
          .keys = counted(task.keys),
          .is_causal = task.causal ? 1 : 0,
          .splits = 1,
          .has_log_sum = task[AttentionRole::LogSum] ? 1 : 0};
}

class Planner {
 public:
  Planner(const AttentionTask& task, Method method, const Driver& driver)
      : task_(task),
        method_(method),
        driver_(driver),
        variant_(variant_for(task, driver.capabilities())),
        common_(lengths_of(task)) {}

  Launches plan() && {
    const std::vector<AttentionRole> roles = task_.roles();
    for (int i = 0; i < std::ssize(roles); ++i) bind(roles[i], {i});
    common_.mask_type = variant_.mask;
    common_.size = counted(tensors_[Queries].columns);
    common_.value_size = counted(tensors_[Values].columns);

    add_spans();
    switch (task_.pass) {
      case AttentionPass::Forward: add_forward(); break;
      case AttentionPass::Backward: add_backward(); break;
      case AttentionPass::MaskBackward: add_tiled(KernelKind::OrdinaryScores, common_); break;
    }
    for (KernelLaunch& copy : copies_out_) launches_.kernels.push_back(std::move(copy));
    return std::move(launches_);
  }

 private:
  /// Gives a tensor a dense place in the workspace.
  void reserve(int role, const Matrices& shape) {
    tensors_[role] = shape.packed();
    common_.strides[role] = tensors_[role].strides;
    places_[role] = reserve_place(launches_.workspace_bytes,
                                  element_count({tensors_[role].elements(), shape.element_bytes}));
  }

  /// Lets the kernels use an operand where it lies, or else a copy of it.
  void bind(AttentionRole role, Place place) {
    const int index = static_cast<int>(role);
    const Matrices given = matrices_of(task_, role);
    const bool is_output = task_.is_output(role);
    const bool is_mapped = method_.on_tensor_cores && given.has_vector_rows && !is_output;
    if (is_mapped ? given.suits_copy_engine() : given.suits_kernels()) {
      tensors_[index] = given;
      common_.strides[index] = given.strides;
      places_[index] = place;
      return;
    }
    reserve(index, given);
    if ((is_output ? given : tensors_[index]).elements() == 0) return;
    launches_.copied.push_back(role);
    if (is_output) {
      copies_out_.push_back(copy(tensors_[index], places_[index], given, place));
    } else {
      launches_.kernels.push_back(copy(given, place, tensors_[index], places_[index]));
    }
  }

  static KernelLaunch copy(const Matrices& from, Place source, const Matrices& to, Place target) {
    const std::int64_t blocks = std::min(ceil_div(to.elements(), plain_threads), max_copy_blocks);
    return {.launch = {.blocks = blocks, .threads = plain_threads},
            .pointers = {source, target},
            .parameters = CopyParameters{.from = from.strides,
                                         .to = to.strides,
                                         .heads = to.heads,
                                         .rows = to.rows,
                                         .from_columns = from.columns,
                                         .to_columns = to.columns,
                                         .elements = to.elements(),
                                         .element_bytes = to.element_bytes,
                                         .swaps_bytes = from.byte_swapped ? 1 : 0,
                                         .blocks = counted(blocks)}};
  }

  void add(KernelKind kind, Parameters p, std::int64_t blocks, bool may_overlap = true) {
    p.blocks = counted(blocks);
    if (blocks == 0) return;
    launches_.kernels.push_back(
        {.kind = kind,
         .launch = {.blocks = blocks,
                    .threads = variant_.threads(kind),
                    .overlaps_previous = may_overlap && driver_.capabilities().overlaps_launches,
                    .shared_bytes = uses_tensor_cores(kind) ? tensor_shared_bytes : 0},
         .pointers = {places_.begin(), places_.end()},
         .parameters = p,
         .mapped = uses_tensor_cores(kind) ? mapped_tensors(kind, p) : MappedTensors{}});
  }

  MappedTensors mapped_tensors(KernelKind kind, const Parameters& p) const {
    MappedTensors mapped;
    for (const Role role : {Queries, Keys, Values, ResultGradient, Result}) {
      if (role == ResultGradient && task_.pass == AttentionPass::Forward) continue;
      if (role == Result && kind != KernelKind::TensorQueries) continue;
      const bool is_held = holds_keys(kind) == (role == Keys || role == Values);
      const int rows = is_held ? p.tile_rows : variant_.streamed_rows(kind);
      const Matrices& tensor = tensors_[role];
      mapped[role] = {tensor.boxed(rows), tensor.map_steps(rows), -rows * tensor.pitch()};
    }
    return mapped;
  }

  /// The parameters of a kernel that runs over the mask's distinct matrices.
  Parameters over_mask() const {
    Parameters p = common_;
    p.batch = counted(tensors_[Mask].batch);
    p.key_heads = counted(tensors_[Mask].heads);
    p.group = 1;
    return p;
  }

  /// Whether a product on the tensor cores may have hidden terms, which can turn into NaN there.
  bool needs_repair() const {
    return method_.on_tensor_cores && (variant_.has_mask() || (task_.causal && task_.queries > 1) ||
                                       task_.pass != AttentionPass::Forward);
  }

  void add_spans() {
    if (needs_repair()) {
      reserve(Control, {.element_bytes = sizeof(Signals)});
      common_.has_signals = 1;
    } else if (!variant_.has_mask()) {
      return;
    }
    const Matrices& mask = tensors_[Mask];
    if (variant_.has_mask()) reserve(Spans, {mask.batch, mask.heads, mask.rows, 1, sizeof(Span)});
    if (mask.batch * mask.heads * mask.rows == 0) return;
    const std::int64_t lanes = ceil_pow2(task_.keys * mask.element_bytes / span_bytes_per_thread);
    Parameters p = over_mask();
    p.queries = counted(mask.rows);
    p.tile_rows = counted(std::max<std::int64_t>(plain_threads / lanes, 1));
    add(KernelKind::FindSpans, p, ceil_div(mask.batch * mask.heads * mask.rows, p.tile_rows));
  }

  /// Adds a kernel that works on tiles.
  void add_tiled(KernelKind kind, Parameters p) {
    if ((holds_keys(kind) ? p.keys : p.queries) == 0) return;
    (holds_keys(kind) ? cut_keys(p, variant_.tile_rows(kind))
                      : cut_queries(p, variant_.tile_rows(kind)));
    const std::int64_t resident = resident_blocks(uses_tensor_cores(kind), driver_);
    if (p.stores_segments != 0) {
      // A mask may hide most of a cache, and a segment costs less to skip than an item does.
      const std::int64_t segments = segments_of(task_);
      const std::int64_t wanted = ceil_div(items_per_block * resident, tile_count(p));
      p.splits = counted(variant_.has_mask() ? std::min(segments, ceil_pow2(wanted)) : segments);
    }
    if (kind == KernelKind::TensorKeys) p.splits = counted(ceil_div(variant_.columns, 128));
    p.items = counted(tile_count(p) * p.splits);
    p.section = counted(section_for(holds_keys(kind) ? task_.group * task_.queries : task_.keys));

    // Ordinary blocks that started early would crowd onto the units that come free first.
    const bool is_resident = uses_tensor_cores(kind) || p.repairs != 0;
    add(kind, p, is_resident ? std::min<std::int64_t>(p.items, resident) : p.items, is_resident);
  }

  /// The key heads in each of a few equal sections, given the rows that one of them streams.
  std::int64_t section_for(std::int64_t rows) const {
    const std::int64_t matrices = task_.batch * task_.key_heads;
    const std::int64_t bytes = rows * (common_.size + common_.value_size) * size_of(variant_.type);
    const std::int64_t fitting = driver_.info().cache_bytes / cache_share / (bytes + 1);
    return ceil_div(matrices, ceil_div(matrices, std::max<std::int64_t>(fitting, 1)));
  }

  void add_repair(KernelKind kind) {
    Parameters p = common_;
    p.repairs = 1;
    if (needs_repair()) add_tiled(kind, p);
  }

  void add_forward() {
    if (method_.stores_segments) {
      // A maximum and a divisor follow the sums.
      const int record_bytes = common_.value_size * size_of(task_.accumulator()) + max_alignment;
      reserve(Partials,
              {task_.batch, task_.heads(), task_.queries, segments_of(task_), record_bytes});
    }
    Parameters p = common_;
    p.stores_segments = method_.stores_segments ? 1 : 0;
    add_tiled(main_kernel(task_, method_.on_tensor_cores), p);
    if (method_.stores_segments) {
      add(KernelKind::Join, p, element_count({task_.batch, task_.heads(), task_.queries}));
    }
    add_repair(KernelKind::OrdinaryForward);
  }

  void add_backward() {
    reserve(Deltas, {task_.batch, task_.heads(), task_.queries, 1, size_of(task_.accumulator())});
    if (variant_.has_mask()) {
      const Matrices& mask = tensors_[Mask];
      const std::int64_t blocks = ceil_div(task_.keys, TF_ATTENTION_BLOCK);
      reserve(Reaches, {mask.batch, mask.heads, blocks, 1, sizeof(Reach)});
      Parameters p = over_mask();
      p.row_tiles = counted(blocks);
      add(KernelKind::FindReaches, p, tensors_[Reaches].elements());
    }
    const bool fast = method_.on_tensor_cores;
    add_tiled(fast ? KernelKind::TensorQueries : KernelKind::OrdinaryQueries, common_);
    add_tiled(fast ? KernelKind::TensorKeys : KernelKind::OrdinaryKeys, common_);
    add_repair(KernelKind::OrdinaryQueries);
    add_repair(KernelKind::OrdinaryKeys);
  }

  const AttentionTask& task_;
  Method method_;
  const Driver& driver_;
  Variant variant_;
  Parameters common_;
  std::array<Matrices, RoleCount> tensors_{};
  std::array<Place, RoleCount> places_{};
  std::vector<KernelLaunch> copies_out_;
  Launches launches_;
};

}  // namespace

KernelKind main_kernel(const AttentionTask& task, bool on_tensor_cores) {
  using enum KernelKind;
  if (task.pass == AttentionPass::MaskBackward) return OrdinaryScores;
  if (task.pass == AttentionPass::Backward)
    return on_tensor_cores ? TensorQueries : OrdinaryQueries;
  if (!on_tensor_cores) return OrdinaryForward;
  return task.group * task.queries <= decoding_rows ? TensorDecoding : TensorForward;
}

bool may_store_segments(const AttentionTask& task) {
  const std::int64_t bytes = element_count({task.batch, task.heads(), task.queries, task.value_size,
                                            segments_of(task), size_of(task.accumulator())});
  return task.pass == AttentionPass::Forward && segments_of(task) > 1 &&
         bytes <= max_optional_partial_bytes;
}

bool should_store_segments(const AttentionTask& task, bool on_tensor_cores, const Driver& driver) {
  if (task.pass != AttentionPass::Forward || segments_of(task) < 2) return false;
  Parameters p = lengths_of(task);
  const Variant variant = variant_for(task, driver.capabilities());
  cut_queries(p, variant.tile_rows(main_kernel(task, on_tensor_cores)));
  if (2 * tile_count(p) <= resident_blocks(on_tensor_cores, driver)) {
    return 2 * task.queries <= task.keys;
  }
  return task.group * task.queries <= few_rows && may_store_segments(task);
}

Launches plan_launches(const AttentionTask& task, Method method, const Driver& driver) {
  return Planner(task, method, driver).plan();
}

}  // namespace treefold::gpu::attention
