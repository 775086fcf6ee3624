// The launches of one task, with their arguments and their parts of the workspace.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "backend/gpu/attention/operands.hpp"
#include "backend/gpu/attention/source.hpp"
#include "backend/gpu/place.hpp"

namespace treefold::gpu::attention {

/// The choices that change a task's speed, and never its bits.
struct Method {
  bool on_tensor_cores = false;
  /// Whether segments go to the workspace, so that several blocks can share a query.
  bool stores_segments = false;
};

/// A tensor that the copy engine reads, from `offset` bytes after its pointer.
struct MappedTensor {
  BoxedTensor boxed;
  MapSteps steps{};
  std::int64_t offset = 0;
};

using MappedTensors = std::array<std::optional<MappedTensor>, Result + 1>;

struct KernelLaunch {
  KernelKind kind = KernelKind::Copy;
  Launch launch;
  std::vector<Place> pointers;
  std::variant<Parameters, CopyParameters> parameters;
  MappedTensors mapped{};
};

struct Launches {
  std::vector<KernelLaunch> kernels;
  std::int64_t workspace_bytes = 0;
  std::vector<graph::AttentionRole> copied;  ///< The tensors that do not suit the kernels.
};

/// The first kernel that works on tiles.
KernelKind main_kernel(const graph::AttentionTask& task, bool on_tensor_cores);

/// Whether there are segments to store, in a workspace of bounded size.
bool may_store_segments(const graph::AttentionTask& task);

/// Whether storing them is likely to be faster. If the device would stand idle, any size will do.
bool should_store_segments(const graph::AttentionTask& task, bool on_tensor_cores,
                           const Driver& driver);

Launches plan_launches(const graph::AttentionTask& task, Method method, const Driver& driver);

}  // namespace treefold::gpu::attention
