// How an exact sum is divided among threads. terms.cl and states.cl explain the words.
#pragma once

#include <cstdint>
#include <string>

#include "backend/gpu/driver.hpp"
#include "graph/exact_sum_task.hpp"

namespace treefold::gpu::exact {

struct TermsSchedule {
  int threads = 1;
  int resident_blocks = 1;      ///< On one compute unit.
  int pack = 1;                 ///< Terms in a pack.
  int loads = 1;                ///< Packs that a thread has in flight.
  bool has_many_terms = false;  ///< For each thread, in each row.
  int lanes = 1;
  std::int64_t pieces = 1;
  std::int64_t row_blocks = 1;  ///< The grid has so many blocks for each piece.

  std::int64_t workers() const { return lanes * pieces; }
};

struct StatesSchedule {
  int threads = 1;
  int slices = 1;  ///< How many states of a row a block reads at once.
  std::int64_t blocks = 1;
};

TermsSchedule schedule_terms(const Driver& driver, const graph::ExactSumTask& task,
                             const backend::TuningConfig& config);
StatesSchedule schedule_states(const Driver& driver, const graph::ExactSumTask& task);

std::string to_string(const TermsSchedule& schedule);

}  // namespace treefold::gpu::exact
