// A task is what one kernel, or a few that belong together, must compute, and where its operands
// lie. It is all that a back end is asked to run.
//
// Only back ends tell the kinds apart, through graph/task_kinds.hpp.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <utility>

#include "graph/task_info.hpp"

namespace treefold::graph {

/// A kind of task is a struct with the two methods of `Task`.
template <typename Kind>
concept TaskKind = requires(const Kind& kind, Dims shape, std::span<const TensorView> operands) {
  { kind.info() } -> std::same_as<TaskInfo>;
  { kind.with_operands(shape, AxisSet{}, operands) } -> std::same_as<Kind>;
};

/// A task of any kind. It never changes, so copies share it.
class Task {
 public:
  Task() = default;
  template <typename Kind>
    requires(!std::same_as<Kind, Task> && TaskKind<Kind>)
  Task(Kind kind)  // NOLINT(google-explicit-constructor)
      : held_(std::make_shared<const Held<Kind>>(std::move(kind))) {}

  TaskInfo info() const { return held_->info(); }

  /// The same computation on other tensors, which have the axes of those in `info()` but may be
  /// shorter along any. The tuner times such a stand-in in bounded memory.
  Task with_operands(const Dims& shape, AxisSet reduced,
                     std::span<const TensorView> operands) const {
    return held_->with_operands(shape, reduced, operands);
  }

  /// Null if it is of another kind.
  template <TaskKind Kind>
  const Kind* as() const {
    const auto* held = dynamic_cast<const Held<Kind>*>(held_.get());
    return held != nullptr ? &held->kind : nullptr;
  }

 private:
  struct Holder {
    virtual ~Holder() = default;
    virtual TaskInfo info() const = 0;
    virtual Task with_operands(const Dims& shape, AxisSet reduced,
                               std::span<const TensorView> operands) const = 0;
  };

  template <typename Kind>
  struct Held final : Holder {
    explicit Held(Kind given) : kind(std::move(given)) {}
    TaskInfo info() const override { return kind.info(); }
    Task with_operands(const Dims& shape, AxisSet reduced,
                       std::span<const TensorView> operands) const override {
      return kind.with_operands(shape, reduced, operands);
    }
    Kind kind;
  };

  std::shared_ptr<const Holder> held_;
};

}  // namespace treefold::graph
