// The calls of a group: each checks its arguments, then hands them to an algorithm.
#include <algorithm>

#include "collective/algorithms.hpp"
#include "collective/checks.hpp"

namespace treefold {
namespace {

using namespace collective;  // NOLINT(google-build-using-namespace)

void announce_options(Announcement& announcement, const CollectiveOptions& options) {
  announcement.op = options.op;
  announcement.order = options.order;
  announcement.accumulator = options.accumulator;
  announcement.algorithm = options.algorithm;
  announcement.numerics = options.numerics;
}

// Only a result that takes the very place of its input can be written as the input is read. Any
// other overlap costs a copy of the input.
TensorView readable(const TensorView& x, const TensorView& out, bool in_place,
                    std::vector<Tensor>& copies, Stream stream) {
  if (in_place || !may_overlap(x, out)) return x;
  return copies.emplace_back(copy_to(x, x.device, stream));
}

bool is_in_place(const TensorView& x, const TensorView& out) {
  return x.data == out.data && x.byte_strides == out.byte_strides;
}

bool is_own_part(const TensorView& part, const TensorView& whole, int rank) {
  return part.is_contiguous() && whole.is_contiguous() &&
         part.data == advance(whole.data, rank * part.spec().bytes());
}

// Neighbours of one type travel as one message.
void all_reduce_runs(Meeting& meeting, std::span<const TensorView> xs,
                     std::span<const TensorView> outs, std::span<const int> ranks,
                     const CollectiveOptions& options) {
  const Device device = meeting.info().device;
  while (!xs.empty()) {
    const DType type = xs.front().dtype;
    const std::size_t count =
        std::ranges::find_if(xs, [&](const TensorView& x) { return x.dtype != type; }) - xs.begin();
    all_reduce(meeting, Message(xs.first(count), device, options.stream),
               Message(outs.first(count), device, options.stream),
               {arithmetic_for("all_reduce", type, options), ranks}, options.algorithm);
    xs = xs.subspan(count);
    outs = outs.subspan(count);
  }
}

void run_all_reduce(Meeting& meeting, std::span<const TensorView> xs,
                    std::span<const TensorView> outs, std::span<const int> ranks,
                    const CollectiveOptions& options) {
  const auto is_safe = [](const TensorView& x, const TensorView& out) {
    return is_in_place(x, out) || !may_overlap(x, out);
  };
  std::vector<Tensor> copies;
  std::vector<TensorView> inputs;
  if (!std::ranges::equal(xs, outs, is_safe)) {
    for (const TensorView& x : xs) {
      const TensorView& out = outs[inputs.size()];
      inputs.push_back(readable(x, out, is_in_place(x, out), copies, options.stream));
    }
    xs = inputs;
  }
  all_reduce_runs(meeting, xs, outs, ranks, options);
  meeting.finish();
}

}  // namespace

Group::Group(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Group::Group(Group&&) noexcept = default;
Group& Group::operator=(Group&&) noexcept = default;
Group::~Group() = default;

int Group::rank() const { return impl_->channel->info().rank; }
int Group::size() const { return impl_->channel->info().size; }
Device Group::device() const { return impl_->channel->info().device; }
std::span<const ir::DeviceIdIr> Group::device_ids() const { return impl_->device_ids; }
std::string_view Group::transport() const { return impl_->channel->info().name; }
void Group::abort() noexcept { impl_->abort(); }

void Group::all_reduce(const TensorView& x, const TensorView& out,
                       const CollectiveOptions& options) {
  all_reduce(std::span(&x, 1), std::span(&out, 1), options);
}

void Group::all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                       const CollectiveOptions& options) {
  Meeting meeting(*impl_, Collective::AllReduce, options.stream);
  meeting.prepare([&](Announcement& announcement) {
    announce_options(announcement, options);
    for (const TensorView& x : xs) announcement.add(x);
    for (const int rank : impl_->ranks) announcement.add_rank(rank);
    check_all_reduce(xs, outs, options);
  });
  run_all_reduce(meeting, xs, outs, impl_->ranks, options);
}

void Group::all_reduce(const ir::AllReduceOpIr& op, const TensorView& x, const TensorView& out,
                       CollectiveOptions options) {
  Meeting meeting(*impl_, Collective::AllReduce, options.stream);
  const std::vector<int> ranks = meeting.prepare([&](Announcement& announcement) {
    options.op = ir::to_reduction(op.op);
    announce_options(announcement, options);
    announcement.add(x);
    for (const ir::DeviceIdIr& id : op.device_ids) announcement.add_rank(id.index_id);
    check_all_reduce(std::span(&x, 1), std::span(&out, 1), options);
    return check_op(op, x, device_ids());
  });
  run_all_reduce(meeting, std::span(&x, 1), std::span(&out, 1), ranks, options);
}

void Group::reduce_scatter(const TensorView& x, const TensorView& out,
                           const CollectiveOptions& options) {
  Meeting meeting(*impl_, Collective::ReduceScatter, options.stream);
  const Arithmetic arithmetic = meeting.prepare([&](Announcement& announcement) {
    announce_options(announcement, options);
    announcement.add(x);
    check_result("reduce_scatter", x, out);
    check_part("reduce_scatter", out, x, size());
    return arithmetic_for("reduce_scatter", x.dtype, options);
  });
  std::vector<Tensor> copies;
  const TensorView input = readable(x, out, is_own_part(out, x, rank()), copies, options.stream);
  collective::reduce_scatter(meeting, Message({&input, 1}, device(), options.stream),
                             Message({&out, 1}, device(), options.stream),
                             {arithmetic, impl_->ranks});
  meeting.finish();
}

void Group::all_gather(const TensorView& x, const TensorView& out, Stream stream) {
  Meeting meeting(*impl_, Collective::AllGather, stream);
  meeting.prepare([&](Announcement& announcement) {
    announcement.add(x);
    check_result("all_gather", x, out);
    check_part("all_gather", x, out, size());
  });
  std::vector<Tensor> copies;
  collective::all_gather(meeting, readable(x, out, is_own_part(x, out, rank()), copies, stream),
                         out);
  meeting.finish();
}

std::vector<Tensor> Group::reduce_sharded(Reduction op, const TensorView& shard,
                                          const ReduceOptions& options) {
  Meeting meeting(*impl_, Collective::ReduceSharded, options.stream);
  return collective::reduce_sharded(meeting, op, shard, options);
}

}  // namespace treefold
