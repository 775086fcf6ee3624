#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/partial/state_form.hpp"
#include "treefold/partial.hpp"

namespace treefold {

struct Partial::Impl {
  std::shared_ptr<const runtime::StateForm> form;
  std::int64_t offset;
  std::int64_t length;
  /// On `execution.device`: a block for each subtree of the range, or one of exact states.
  std::shared_ptr<void> blocks;
  runtime::ExecutionOptions execution;
  Device result_device;           ///< That of the input, wherever the fold runs.
  std::vector<Tensor> earlier{};  ///< The finished states of earlier rounds.
  backend::Fence made{};          ///< Makes a stream wait for the work that fills the state.

  /// A state for the caller to keep, once all the work that fills it is queued.
  Partial share() &&;

  /// How to work on the state: on `stream`, if that is given, after the work that made it.
  runtime::ExecutionOptions on(std::optional<Stream> stream) const;

  /// Keeps the memory until the work queued on `stream` so far has ended, whatever becomes of that.
  backend::Fence detach(Stream stream) const;
};

}  // namespace treefold
