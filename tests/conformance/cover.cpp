#include "cover.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string>

#include "ops/call.hpp"
#include "support/op_traits.hpp"

namespace treefold::test {
namespace {

/// The names of the things that a trial exercises.
using Features = std::set<std::string>;

Features pairs_of(const Trial& trial) {
  const std::string_view op = to_string(trial.problem->op);
  const std::string_view type = to_string(trial.problem->x.dtype());
  const std::string schedule = schedule_name(trial).value_or("none");
  return {fmt::format("{} {}", op, type), fmt::format("{} {}", op, schedule),
          fmt::format("{} {}", type, schedule)};
}

Features kernel_parts_of(const Trial& trial) {
  const Problem& problem = *trial.problem;
  // All scans are one kernel, around the same maps as their reductions have.
  if (takes(problem.op, "reverse")) {
    return {std::string(to_string(problem.op)),
            fmt::format("scan of {} bytes", size_of(problem.x.dtype())),
            fmt::format("scan as {}", schedule_name(trial).value_or("none"))};
  }
  const graph::Graph graph = ops::check_call(problem.op, problem.x, problem.options).graph;
  if (graph.size() == 0) return pairs_of(trial);  // The op has a kernel of its own.

  const std::string schedule = schedule_name(trial).value_or("none");
  Features parts{fmt::format("{} of {} bytes", schedule, size_of(problem.x.dtype())),
                 fmt::format("{} in {} passes", schedule, graph.passes())};
  for (graph::Value value = 0; value < graph.size(); ++value) {
    const graph::Node& node = graph[value];
    const bool is_fold = node.op == graph::Op::Fold;
    const std::string_view name = is_fold ? to_string(node.combiner()) : to_string(node.op);
    const DType from = node.args[0] == graph::no_value ? node.type : graph[node.args[0]].type;
    parts.insert(fmt::format("{}{} {} to {}", is_fold ? "fold " : "", name, to_string(from),
                             to_string(node.type)));
    if (is_fold) parts.insert(fmt::format("{} folding {}", schedule, name));
  }
  return parts;
}

/// A greedy set cover: while any feature is missing, it takes the first of the trials that add the
/// most new ones.
std::vector<Trial> cover(const std::vector<Trial>& trials, Features (*features_of)(const Trial&)) {
  std::vector<Features> uncovered;
  for (const Trial& trial : trials) uncovered.push_back(features_of(trial));
  std::vector<Trial> chosen;
  while (true) {
    const auto best = std::ranges::max_element(uncovered, {}, &Features::size);
    if (best == uncovered.end() || best->empty()) return chosen;
    chosen.push_back(trials[best - uncovered.begin()]);
    for (const std::string& feature : Features(*best)) {
      for (Features& features : uncovered) features.erase(feature);
    }
  }
}

}  // namespace

std::vector<Trial> cover_pairs(const std::vector<Trial>& trials) { return cover(trials, pairs_of); }

std::vector<Trial> cover_kernel_parts(std::vector<Trial> trials) {
  // PoCL takes from 0.3 to 10 s a kernel, and small problems have small kernels.
  std::ranges::stable_sort(trials, {},
                           [](const Trial& trial) { return trial.problem->x.view().size(); });
  return cover(trials, kernel_parts_of);
}

}  // namespace treefold::test
