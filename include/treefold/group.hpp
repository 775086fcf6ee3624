// Reductions across threads, processes and devices, whose bits do not depend on how
// those are connected.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "treefold/error.hpp"
#include "treefold/exact.hpp"
#include "treefold/gradient.hpp"
#include "treefold/ir.hpp"
#include "treefold/options.hpp"
#include "treefold/tensor.hpp"
#include "treefold/transport.hpp"

namespace treefold {

/// How the values of the ranks are grouped.
enum class FoldOrder : std::uint8_t {
  Tree,   ///< (p0 + p1) + (p2 + p3): the order of every local reduction.
  Chain,  ///< ((p0 + p1) + p2) + p3.
};

/// The type that the values of the ranks are combined in.
enum class Accumulator : std::uint8_t {
  Wide,     ///< That of a local reduction, with one rounding at the end.
  Own,      ///< The tensor's type, with a rounding at each step.
  Float64,  ///< For floats only.
};

/// How an all-reduce moves its bytes. It changes speed and never bits.
enum class Algorithm : std::uint8_t {
  Auto,      ///< By the size of the message.
  Gather,    ///< One step: every rank receives and folds everything.
  Exchange,  ///< Two steps: every rank folds one slice, and the slices are gathered.
};

/// The enumerator's name in lower case.
std::string_view to_string(FoldOrder order);
std::string_view to_string(Accumulator accumulator);
std::string_view to_string(Algorithm algorithm);

FoldOrder parse_fold_order(std::string_view name);
Algorithm parse_algorithm(std::string_view name);

struct CollectiveOptions {
  Reduction op = Reduction::Sum;  ///< `Sum`, `Mean`, `Prod`, `Min` or `Max`.
  FoldOrder order = FoldOrder::Tree;
  Accumulator accumulator = Accumulator::Wide;
  Algorithm algorithm = Algorithm::Auto;
  Stream stream{};
  int numerics = 1;
};

struct GroupOptions {
  /// How long a rank waits for the others at any one step.
  std::chrono::duration<double> timeout = std::chrono::minutes(5);

  /// Whether processes on one node may use shared memory rather than messages.
  bool shared_memory = true;

  /// Whether ranks compare their arguments before each call. Every transport but NCCL always does.
  /// Without it, calls never wait for the stream and can be captured in a graph, but they do not
  /// keep the deadline, and a rank whose own arguments are wrong aborts the group.
  bool check = true;

  /// Called about 20 times a second by a thread that waits for other ranks, unless it waits inside
  /// a `Transport` of your own. If it throws, so does the call, and the group has failed.
  std::function<void()> on_wait{};
};

/// An `ncclUniqueId`.
using NcclId = std::array<std::byte, 128>;

/// One rank's end of a group. Every rank must make the same calls in the same order, one at a time.
///
/// If the ranks' arguments disagree, or one rank's are wrong, every rank throws before it writes
/// anything and the group stays usable. After a `Timeout` or any other failure, every call throws.
///
/// Tensors may have any strides and lie on any device. Those that are not on `device()` are staged
/// through it. Scratch memory does not grow with the message.
class Group {
 public:
  struct Impl;

  /// The ranks of a group within this process; give each to a thread. Devices may repeat.
  static std::vector<Group> threads(int size, const GroupOptions& options = {});
  static std::vector<Group> threads(std::span<const Device> devices,
                                    const GroupOptions& options = {});

  /// The processes that `mpirun` started. It loads the MPI component at run time, or throws
  /// `Unavailable`. If MPI is not initialised it does that, and finalises it at exit. For another
  /// communicator, see <treefold/mpi.hpp>.
  static Group mpi_world(const GroupOptions& options = {});

  /// One rank makes an id and sends it to the others by any means; all then call `from_nccl`.
  static NcclId nccl_id();
  static Group from_nccl(const NcclId& id, int rank, int size, Device device,
                         const GroupOptions& options = {});

  static Group from_transport(std::unique_ptr<Transport> transport,
                              const GroupOptions& options = {});

  Group(Group&&) noexcept;
  Group& operator=(Group&&) noexcept;

  /// Threads that wait for this rank throw. Over MPI it is collective, like `MPI_Comm_free`, unless
  /// the group has failed, an exception is in flight or MPI is finalised.
  ~Group();

  int rank() const;
  int size() const;

  /// Where this rank folds.
  Device device() const;

  /// How ops name the ranks, in rank order: `type_id` is the `DeviceKind` that a rank folds on, and
  /// `index_id` is the rank, since several may share a device.
  std::span<const ir::DeviceIdIr> device_ids() const;

  /// "threads", "shared memory", "messages" or "nccl".
  std::string_view transport() const;

  /// Gives up: later calls throw, and so do the ranks that wait for this one in shared memory.
  /// Except on NCCL, any thread may call it at any time.
  void abort() noexcept;

  /// Takes the place of a call that this rank cannot make, because the caller failed while getting
  /// its arguments ready. It waits for the other ranks, whose call throws `Mismatch`, and the group
  /// stays usable. Simply leaving the call out would pair this rank's next call with theirs.
  void refuse(Stream stream = {});

  /// How many calls this rank has made, failed ones included. If an exception leaves it unchanged,
  /// the call never started, and the caller should `refuse` in its place.
  std::uint64_t calls() const;

  /// Combines `x` across the ranks, element by element. `out` has its type and shape, and may be
  /// `x`. Integers keep their type: a sum wraps and a mean truncates.
  void all_reduce(const TensorView& x, const TensorView& out,
                  const CollectiveOptions& options = {});

  /// The same for several tensors. Neighbours of one type travel as one message. No result may
  /// overlap another tensor's input or result.
  void all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                  const CollectiveOptions& options = {});

  /// Runs this rank's op, which overrules `options.op`. Its `device_ids` must name every rank once,
  /// and the ranks' values are folded in that order.
  void all_reduce(const ir::AllReduceOpIr& op, const TensorView& x, const TensorView& out,
                  CollectiveOptions options = {});

  /// Replaces each sum by the merge of every rank's sum in that place. They travel as one message.
  void all_reduce(std::span<ExactSum> sums, Stream stream = {});

  /// Cuts the all-reduce of `x`, in row-major order, into `size()` equal parts. The `out` of rank r
  /// receives part r.
  void reduce_scatter(const TensorView& x, const TensorView& out,
                      const CollectiveOptions& options = {});

  /// Part r of `out`, in row-major order, becomes the `x` of rank r.
  void all_gather(const TensorView& x, const TensorView& out, Stream stream = {});

  /// The results of `reduce` on the tensor that the ranks' shards make when joined, in rank order,
  /// along the outermost reduced axis. Shards may have any lengths. Indices and `options.ids` count
  /// in the whole tensor; `options.where` and `options.other` are cut like the shard.
  ///
  /// With `options.exact`, the ranks may share out the elements of each result in any way.
  std::vector<Tensor> reduce_sharded(Reduction op, const TensorView& shard,
                                     const ReduceOptions& options = {});

  /// The backward pass of that call: this rank's part of what `gradients` gives for the whole
  /// tensor, with the same bits. Every rank has the same `backward.incoming`.
  std::vector<Tensor> sharded_gradients(Reduction op, const TensorView& shard,
                                        const ReduceOptions& options, const Backward& backward);

  Impl& impl() { return *impl_; }

 private:
  explicit Group(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace treefold
