// Gathers and scatters, as graph/index_task.hpp defines them.
#include "backend/cpu/index.hpp"

#include <algorithm>
#include <cstring>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/platform/pool.hpp"
#include "core/integers.hpp"

namespace treefold::cpu {
namespace {

using graph::Indexing;

class IndexCopy final : public backend::Executable {
 public:
  IndexCopy(const graph::IndexTask& task, int threads) : task_(task), threads_(threads) {}

  backend::Schedule schedule() const override { return {.description = "index"}; }
  std::string source() const override { return {}; }
  std::size_t workspace_bytes() const override { return 0; }

  void run(std::span<void* const> operands, void* /*workspace*/, Stream /*stream*/) const override {
    constexpr std::int64_t batch_bytes = 64 << 10;
    const std::int64_t lines = task_.count() / task_.inner;
    const std::int64_t batch = ceil_div(batch_bytes, task_.inner * task_.unit);
    parallel_for(ceil_div(lines, batch), threads_ > 0 ? threads_ : thread_limit(),
                 [&](std::int64_t number) {
                   const std::int64_t end = std::min(lines, (number + 1) * batch);
                   for (std::int64_t line = number * batch; line < end; ++line) {
                     copy_line(static_cast<const char*>(operands[0]),
                               static_cast<const std::int64_t*>(operands[1]),
                               static_cast<char*>(operands[2]), line);
                   }
                 });
  }

 private:
  /// A line is the `inner` elements of one pair (o, i).
  void copy_line(const char* from, const std::int64_t* index, char* to, std::int64_t line) const {
    const auto [indexing, outer, from_length, to_length, inner, unit] = task_;
    const std::int64_t bytes = inner * unit;
    if (indexing == Indexing::Locate) {
      const std::int64_t after = std::upper_bound(index, index + from_length, line) - index;
      const std::int64_t segment = after < from_length ? after - 1 : -1;
      std::memcpy(to + line * bytes, &segment, sizeof segment);
    } else if (indexing == Indexing::Scatter) {
      for (std::int64_t c = 0; c < inner; ++c) {
        const std::int64_t place = index[line * inner + c];
        if (place < 0 || place >= to_length) continue;
        std::memcpy(to + (line / from_length * to_length + place) * bytes + c * unit,
                    from + line * bytes + c * unit, unit);
      }
    } else if (const std::int64_t place = index[line % to_length];
               place >= 0 && place < from_length) {
      std::memcpy(to + line * bytes, from + (line / to_length * from_length + place) * bytes,
                  bytes);
    } else {
      std::memset(to + line * bytes, 0, bytes);
    }
  }

  graph::IndexTask task_;
  int threads_;
};

}  // namespace

std::unique_ptr<backend::Executable> executable_for(const graph::IndexTask& task,
                                                    const backend::TuningConfig& config,
                                                    const InstructionSet& /*isa*/) {
  return std::make_unique<IndexCopy>(task, config.threads);
}

}  // namespace treefold::cpu
