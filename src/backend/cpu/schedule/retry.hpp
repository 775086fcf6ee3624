// Runs a task's usual graph, and its full one only after an alarm. graph/rare_rows.hpp explains
// both.
#pragma once

#include <functional>
#include <memory>

#include "backend/backend.hpp"

namespace treefold::cpu {

using CompileFold = std::function<std::unique_ptr<backend::Executable>(const graph::FoldTask&)>;

/// Just `compile(task)` if the task has no rare rows.
std::unique_ptr<backend::Executable> with_retry(const graph::FoldTask& task,
                                                const CompileFold& compile);

}  // namespace treefold::cpu
