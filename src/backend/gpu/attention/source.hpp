// The kernels of attention, and the few things that specialise them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/gpu/attention/parameters.hpp"
#include "backend/gpu/driver.hpp"
#include "graph/attention_task.hpp"

namespace treefold::gpu::attention {

inline constexpr const char* kernel_entry = "attention";

/// The threads in a block of every kernel but those for the tensor cores.
inline constexpr int plain_threads = 128;

/// The most queries of one key head that TensorDecoding takes.
inline constexpr int decoding_rows = 8;

/// All that Hopper gives a block.
inline constexpr int tensor_shared_bytes = 227 << 10;

/// Each has a file in kernels/, but that OrdinaryScores is a form of OrdinaryQueries, and
/// TensorDecoding one of TensorForward.
enum class KernelKind : std::uint8_t {
  Copy,
  FindSpans,
  FindReaches,
  Join,
  OrdinaryForward,
  OrdinaryQueries,
  OrdinaryKeys,
  OrdinaryScores,
  TensorForward,
  TensorDecoding,
  TensorQueries,
  TensorKeys,
};

constexpr bool uses_tensor_cores(KernelKind kind) {
  using enum KernelKind;
  return kind == TensorForward || kind == TensorDecoding || kind == TensorQueries ||
         kind == TensorKeys;
}

/// Whether the kernel's tiles hold keys, and not queries.
constexpr bool holds_keys(KernelKind kind) {
  return kind == KernelKind::OrdinaryKeys || kind == KernelKind::TensorKeys;
}

/// What a kernel's source depends on. No length is part of it.
struct Variant {
  DType type = DType::Float32;
  int columns = 64;  ///< 64, 128 or 256: room for either head size.
  MaskType mask = NoMask;
  int ordinary_rows = 4;

  /// The rows in a tile, and those that stream past it in one step.
  int tile_rows(KernelKind kind) const;
  int streamed_rows(KernelKind kind) const;

  int threads(KernelKind kind) const;

  bool has_mask() const { return mask != NoMask; }
};

Variant variant_for(const graph::AttentionTask& task, const Capabilities& capabilities);

/// All kernels that a pass may launch, whatever its lengths, but for Copy.
std::vector<KernelKind> kernels_of(graph::AttentionPass pass, bool on_tensor_cores, bool has_mask);

/// It follows the prelude.
std::string kernel_source(KernelKind kind, const Variant& variant);

/// The text of all kernels, for the back end's checksum.
std::string kernel_templates();

}  // namespace treefold::gpu::attention
