// Attention bound to a memory layout. docs/attention-numerics.md defines its bits.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/task_info.hpp"

namespace treefold::graph {

inline constexpr int max_head_size = 256;

/// The most queries or keys that a head can have. Kernels count them in 32 bits.
inline constexpr std::int64_t max_attention_length = std::int64_t{1} << 30;

enum class AttentionPass : std::uint8_t {
  Forward,       ///< Writes Result, and LogSum if the task has one.
  Backward,      ///< Writes the gradients of Queries, Keys and Values.
  MaskBackward,  ///< Writes ScoreGradient.
};

std::string_view to_string(AttentionPass pass);

/// What a tensor is to a task, which is run with the pointers of those that it has, in this order.
/// Both backward passes read all up to LogSum, of which only the mask may be absent.
enum class AttentionRole : std::uint8_t {
  Queries,         ///< [batch, heads, queries, size]
  Keys,            ///< [batch, key heads, keys, size]
  Values,          ///< [batch, key heads, keys, value size]
  Mask,            ///< [batch, heads, queries, keys]: bool, the inputs' type or float32.
  ResultGradient,  ///< As Result.
  Result,          ///< [batch, heads, queries, value size]
  LogSum,          ///< [batch, heads, queries, 1], in the accumulator type.
  QueryGradient,   ///< As Queries.
  KeyGradient,     ///< As Keys.
  ValueGradient,   ///< As Values.
  ScoreGradient,   ///< [batch, heads, queries, keys], in the accumulator type.
};

inline constexpr int attention_roles = 11;

/// A matrix for each head of each batch entry, whose first element is at the pointer that the task
/// is run with. Strides are in bytes. They may be 0, negative, or no multiple of the element's
/// size; along a length of 1 they are 0.
struct HeadsOperand {
  DType type = DType::Float32;
  int alignment = 1;  ///< Of the pointer, up to `max_alignment`.
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  bool byte_swapped = false;  ///< Never an output.
};

struct AttentionTask {
  AttentionPass pass = AttentionPass::Forward;
  bool causal = false;  ///< Query i sees no key after i + keys - queries.
  double scale = 1;

  /// Any length may be 0, as long as some output has an element.
  std::int64_t batch = 1;
  std::int64_t key_heads = 1;
  std::int64_t group = 1;  ///< Head h of the queries reads head h / group of the keys and values.
  std::int64_t queries = 1;
  std::int64_t keys = 1;
  std::int64_t size = 1;  ///< At most `max_head_size`, as is `value_size`.
  std::int64_t value_size = 1;

  std::array<std::optional<HeadsOperand>, attention_roles> operands{};

  const std::optional<HeadsOperand>& operator[](AttentionRole role) const {
    return operands[static_cast<int>(role)];
  }

  /// The roles that it has, in the order of its pointers.
  std::vector<AttentionRole> roles() const;
  bool is_output(AttentionRole role) const;
  Dims shape_of(AttentionRole role) const;

  std::int64_t heads() const { return key_heads * group; }

  /// Of queries, keys, values, the result and their gradients: a float of 16 bits or more.
  DType type() const { return (*this)[AttentionRole::Queries]->type; }
  bool is_narrow() const { return size_of(type()) == 2; }
  DType accumulator() const { return is_narrow() ? DType::Float32 : type(); }

  /// What turns a product into a score: the scale times the unit, rounded to the accumulator type.
  double score_factor() const;

  /// Its domain is the batch, key heads, group, queries, keys, and the greater size.
  TaskInfo info() const;
  AttentionTask with_operands(const Dims& shape, AxisSet reduced,
                              std::span<const TensorView> views) const;
};

/// `views` have the shapes that `AttentionRole` gives, in its order; the mask is broadcast already.
/// The forward pass may leave out LogSum. Of their addresses only the alignment is read.
AttentionTask make_attention_task(AttentionPass pass, bool causal, double scale, bool has_mask,
                                  std::span<const TensorView> views);

}  // namespace treefold::graph
