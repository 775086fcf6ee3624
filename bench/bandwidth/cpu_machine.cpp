#include <array>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <thread>

#include "eigen_peer.hpp"
#include "machine.hpp"

namespace bench {

namespace {

using Clock = std::chrono::steady_clock;

// The compiler splits this into the widest loads that the target has.
using Line = std::uint64_t __attribute__((vector_size(64)));

constexpr std::int64_t lines_per_piece = (1 << 20) / sizeof(Line);

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

// Reads a piece as several interleaved runs, which keeps more hardware prefetchers at work.
template <int Runs, int PrefetchLines>
std::uint64_t read_piece(const Line* piece) {
  constexpr std::int64_t run_length = lines_per_piece / Runs;
  Line bits{};
  for (std::int64_t step = 0; step < run_length; ++step) {
    for (int run = 0; run < Runs; ++run) {
      const Line* line = piece + run * run_length + step;
      if (PrefetchLines > 0 && step + PrefetchLines < run_length) {
        __builtin_prefetch(line + PrefetchLines, 0, 2);
      }
      bits ^= *line;
    }
  }
  std::uint64_t word = 0;
  for (std::size_t lane = 0; lane < sizeof(Line) / sizeof(word); ++lane) word ^= bits[lane];
  return word;
}

using Reader = std::uint64_t (*)(const Line*);
constexpr std::array<Reader, 5> readers{read_piece<1, 0>, read_piece<1, 64>, read_piece<4, 0>,
                                        read_piece<4, 32>, read_piece<8, 0>};

class CpuMachine final : public Machine {
 public:
  explicit CpuMachine(int threads) : threads_(threads) {}

  treefold::Stream stream() const override { return {}; }

  double seconds(const std::function<void()>& work) override {
    return median_of([&] {
      const auto start = Clock::now();
      work();
      return seconds_between(start, Clock::now());
    });
  }

  double read_ceiling(const treefold::TensorView& buffer) override {
    const std::int64_t pieces = buffer.spec().bytes() / (lines_per_piece * sizeof(Line));
    double best = 0;
    for (const Reader reader : readers) {
      const double time =
          median_of([&] { return read(reader, static_cast<const Line*>(buffer.data), pieces); });
      best = std::max(best, static_cast<double>(pieces * lines_per_piece * sizeof(Line)) / time);
    }
    return best;
  }

  std::string_view peer_name() const override { return "Eigen"; }
  Kernel peer(const Workload& workload) override { return eigen_kernel(workload, threads_); }

 private:
  // Starting and joining the threads is left out of the time.
  double read(Reader reader, const Line* lines, std::int64_t pieces) {
    Clock::time_point start;
    Clock::time_point end;
    std::barrier ready(threads_, [&]() noexcept { start = Clock::now(); });
    std::barrier done(threads_, [&]() noexcept { end = Clock::now(); });
    std::atomic<std::int64_t> next = 0;
    const auto read_pieces = [&] {
      ready.arrive_and_wait();
      std::uint64_t bits = 0;
      for (auto piece = next++; piece < pieces; piece = next++) {
        bits ^= reader(lines + piece * lines_per_piece);
      }
      sink_ ^= bits;
      done.arrive_and_wait();
    };
    std::vector<std::jthread> team(threads_);
    for (std::jthread& thread : team) thread = std::jthread(read_pieces);
    team.clear();
    return seconds_between(start, end);
  }

  int threads_;
  std::atomic<std::uint64_t> sink_ = 0;  ///< Keeps the compiler from dropping the loads.
};

}  // namespace

std::unique_ptr<Machine> make_cpu_machine(int threads) {
  return std::make_unique<CpuMachine>(threads);
}

}  // namespace bench
