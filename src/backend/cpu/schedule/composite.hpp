// Executables that are made of others, which they run in turn.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"

namespace treefold::cpu {

/// What a task may spend on arrays that pass values from one executable to the next.
std::int64_t workspace_budget(const graph::FoldTask& task);

/// One array of `count` elements for each type, in the workspace.
struct Arrays {
  Arrays(std::span<const DType> types, std::int64_t count);

  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// `first` goes from a task's inputs to the arrays, and `second` from both to its outputs. The
/// schedule is that of `first`, after `prefix`.
std::unique_ptr<backend::Executable> in_sequence(const graph::FoldTask& task,
                                                 std::string_view prefix,
                                                 std::unique_ptr<backend::Executable> first,
                                                 Arrays arrays,
                                                 std::unique_ptr<backend::Executable> second);

/// `count` parts of a task that each have `length` indices of a kept axis.
struct Slices {
  std::unique_ptr<backend::Executable> executable;
  std::int64_t length;
  std::int64_t count;
};

/// Takes a task's rows a slice at a time, so that one workspace serves them all.
std::unique_ptr<backend::Executable> in_slices(const graph::FoldTask& task, int axis,
                                               std::vector<Slices> slices);

}  // namespace treefold::cpu
