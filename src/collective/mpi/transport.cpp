// The MPI component: a library of its own, and the only code that links MPI.
#include <array>
#include <atomic>
#include <cstdlib>

#include "collective/backoff.hpp"
#include "collective/mpi/component.hpp"
#include "core/fail.hpp"
#include "treefold/mpi.hpp"

namespace treefold {
namespace {

// Counts the transports that are open or have failed. While there is one, other ranks may be
// waiting for this one in a call, and `MPI_Finalize` would wait for them forever. The process then
// exits without finalising, which makes the launcher end the job.
std::atomic<int> unclosed{0};

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(ErrorKind::Backend, "{} failed: {}", call, text.data());
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

void initialize_once() {
  if (ask(MPI_Initialized)) return;
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  std::atexit([] {
    if (unclosed == 0 && !ask(MPI_Finalized)) MPI_Finalize();
  });
}

void check_communicator(MPI_Comm communicator) {
  if (!ask(MPI_Initialized) || ask(MPI_Finalized)) {
    fail(ErrorKind::Unavailable, "make a group after MPI_Init and before MPI_Finalize");
  }
  int is_inter = 0;
  if (communicator != MPI_COMM_NULL) MPI_Comm_test_inter(communicator, &is_inter);
  if (communicator == MPI_COMM_NULL || is_inter != 0) {
    fail(ErrorKind::InvalidArgument, "a group needs an intracommunicator that this rank is in");
  }
}

// Freeing a communicator or a window is collective, so `close` does it and the destructor cannot.
class MpiTransport final : public Transport {
 public:
  MpiTransport(MPI_Comm communicator, const GroupOptions& options) : options_(options) {
    collective::check_timeout(options.timeout);
    check_communicator(communicator);
    MPI_Comm_rank(communicator, &rank_);
    MPI_Comm_size(communicator, &size_);
    ++unclosed;
    // After a timeout MPI may yet write the handle, so it is then left allocated.
    auto* const duplicate = new MPI_Comm;
    complete("MPI_Comm_idup", MPI_Comm_idup, communicator, duplicate);
    communicator_ = *std::unique_ptr<MPI_Comm>(duplicate);
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(std::span<const std::byte> send, std::span<std::byte> receive) override {
    const int count = static_cast<int>(send.size());
    complete("MPI_Iallgather", MPI_Iallgather, send.data(), count, MPI_BYTE, receive.data(), count,
             MPI_BYTE, communicator_);
  }

  void all_to_all(std::span<const std::byte> send, std::span<std::byte> receive) override {
    const int count = static_cast<int>(send.size() / size_);
    complete("MPI_Ialltoall", MPI_Ialltoall, send.data(), count, MPI_BYTE, receive.data(), count,
             MPI_BYTE, communicator_);
  }

  // These calls block with no deadline, but every rank has just answered the group's greeting.
  void* share_memory(std::size_t bytes) override {
    if (ranks_on_this_node() < size_) return nullptr;
    void* memory = nullptr;
    auto size = static_cast<MPI_Aint>(rank_ == 0 ? bytes : 0);
    int unit = 1;
    // Not every MPI offers shared windows: Open MPI needs its `sm` component for them.
    if (MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, communicator_,
                                static_cast<void*>(&memory), &window_) != MPI_SUCCESS) {
      window_ = MPI_WIN_NULL;
      return nullptr;
    }
    MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN);
    const int status = MPI_Win_shared_query(window_, 0, &size, &unit, static_cast<void*>(&memory));
    return status == MPI_SUCCESS ? memory : nullptr;
  }

  // MPI moves messages only inside its own calls. The rank that this one waits for may be blocked
  // on a message that the application posted here earlier, so give MPI a chance to send it.
  void make_progress() override {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator_, &found, MPI_STATUS_IGNORE);
  }

  bool is_open() const noexcept override { return !ask(MPI_Finalized); }

  void close() noexcept override {
    if (!is_open()) return;
    try {
      complete("MPI_Ibarrier", MPI_Ibarrier, communicator_);
    } catch (...) {
      return;  // A rank is missing, so the handles can never be freed.
    }
    if (window_ != MPI_WIN_NULL) MPI_Win_free(&window_);
    MPI_Comm_free(&communicator_);
    --unclosed;
  }

 private:
  template <typename Start, typename... Args>
  void complete(const char* call, Start start, Args... args) const {
    MPI_Request request = MPI_REQUEST_NULL;
    check(start(args..., &request), call);
    collective::Backoff backoff(options_);
    for (int done = 0;;) {
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), call);
      if (done != 0) return;
      if (!backoff.wait()) {
        fail(ErrorKind::Timeout, "a rank did not arrive at {} within {} s", call,
             options_.timeout.count());
      }
    }
  }

  int ranks_on_this_node() const {
    MPI_Comm node = MPI_COMM_NULL;
    check(MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
          "MPI_Comm_split_type");
    int size = 0;
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size;
  }

  GroupOptions options_;
  int rank_ = 0;
  int size_ = 0;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  MPI_Win window_ = MPI_WIN_NULL;
};

}  // namespace

Group group_from_mpi(MPI_Comm communicator, const GroupOptions& options) {
  return Group::from_transport(std::make_unique<MpiTransport>(communicator, options), options);
}

}  // namespace treefold

treefold::Transport* treefold_mpi_world(const treefold::GroupOptions& options) {
  treefold::initialize_once();
  return new treefold::MpiTransport(MPI_COMM_WORLD, options);
}
