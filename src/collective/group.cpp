// The calls of a group: each checks its arguments, then hands them to an algorithm.
#include <algorithm>

#include "collective/algorithms.hpp"
#include "core/fail.hpp"
#include "ir/op_checks.hpp"

namespace treefold {
namespace {

using collective::Announcement;
using collective::Collective;
using collective::Meeting;
using collective::Message;

void announce_options(Announcement& announcement, const CollectiveOptions& options) {
  announcement.op = options.op;
  announcement.order = options.order;
  announcement.accumulator = options.accumulator;
  announcement.algorithm = options.algorithm;
  announcement.numerics = options.numerics;
}

void check_result(std::string_view caller, const TensorView& x, const TensorView& out) {
  for (const TensorView* view : {&x, &out}) {
    if (byte_range(*view).size() > 0 && view->data == nullptr) {
      fail(ErrorKind::InvalidArgument, "{}: a tensor of shape {} has a null address", caller,
           to_string(view->shape));
    }
  }
  if (out.dtype != x.dtype) {
    fail(ErrorKind::InvalidType, "{}: out is {}, but the input is {}", caller, to_string(out.dtype),
         to_string(x.dtype));
  }
  if (out.byte_swapped || (!out.is_contiguous() && may_overlap_itself(out))) {
    fail(ErrorKind::InvalidArgument, "{}: out must have native byte order and distinct elements",
         caller);
  }
}

void check_part(std::string_view caller, const TensorView& part, const TensorView& whole,
                int ranks) {
  if (whole.size() % ranks == 0 && whole.size() / ranks == part.size()) return;
  fail(ErrorKind::InvalidArgument, "{}: shape {} is not {} parts of shape {}", caller,
       to_string(whole.shape), ranks, to_string(part.shape));
}

// Only a result that takes the very place of its input can be written as the input is read. Any
// other overlap costs a copy of the input.
TensorView readable(const TensorView& x, const TensorView& out, bool is_in_place,
                    std::vector<Tensor>& copies, Stream stream) {
  if (is_in_place || !may_overlap(x, out)) return x;
  return copies.emplace_back(copy_to(x, x.device, stream));
}

bool is_own_part(const TensorView& part, const TensorView& whole, int rank) {
  return part.is_contiguous() && whole.is_contiguous() &&
         part.data == advance(whole.data, rank * part.spec().bytes());
}

// The same tensor given twice would be reduced twice.
void check_results_are_apart(std::span<const TensorView> outs) {
  std::vector<const TensorView*> dense;
  for (const TensorView& out : outs) {
    if (out.size() > 0 && out.is_contiguous()) dense.push_back(&out);
  }
  std::ranges::sort(dense, {}, &TensorView::data);
  const auto meet = [](const TensorView* a, const TensorView* b) { return may_overlap(*a, *b); };
  if (const auto pair = std::ranges::adjacent_find(dense, meet); pair != dense.end()) {
    fail(ErrorKind::InvalidArgument, "all_reduce: results {} and {} overlap", pair[0] - outs.data(),
         pair[1] - outs.data());
  }
}

void check_all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                      const CollectiveOptions& options) {
  if (xs.size() != outs.size()) {
    fail(ErrorKind::InvalidArgument, "all_reduce: there are {} inputs but {} results", xs.size(),
         outs.size());
  }
  for (std::size_t index = 0; index < xs.size(); ++index) {
    collective::arithmetic_for("all_reduce", xs[index].dtype, options);
    check_result("all_reduce", xs[index], outs[index]);
    if (outs[index].shape != xs[index].shape) {
      fail(ErrorKind::InvalidArgument, "all_reduce: out has shape {}, but the input has {}",
           to_string(outs[index].shape), to_string(xs[index].shape));
    }
  }
  if (outs.size() > 1) check_results_are_apart(outs);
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
               {collective::arithmetic_for("all_reduce", type, options), ranks}, options.algorithm);
    xs = xs.subspan(count);
    outs = outs.subspan(count);
  }
}

void run_all_reduce(Meeting& meeting, std::span<const TensorView> xs,
                    std::span<const TensorView> outs, std::span<const int> ranks,
                    const CollectiveOptions& options) {
  std::vector<Tensor> copies;
  std::vector<TensorView> inputs;
  inputs.reserve(xs.size());
  for (const TensorView& x : xs) {
    const TensorView& out = outs[inputs.size()];
    const bool is_in_place = x.data == out.data && x.byte_strides == out.byte_strides;
    inputs.push_back(readable(x, out, is_in_place, copies, options.stream));
  }
  all_reduce_runs(meeting, inputs, outs, ranks, options);
  meeting.finish();
}

// The ranks of a group, in the order in which an op names them.
std::vector<int> ranks_of(const ir::AllReduceOpIr& op, std::span<const ir::DeviceIdIr> known) {
  std::vector<int> ranks;
  for (const ir::DeviceIdIr& id : op.device_ids) {
    if (id.index_id >= known.size() || known[id.index_id] != id) {
      fail(ErrorKind::InvalidArgument, "all_reduce: unknown device {}; the group has {} to {}",
           ir::to_json(id), ir::to_json(known.front()), ir::to_json(known.back()));
    }
    ranks.push_back(static_cast<int>(id.index_id));
  }
  if (ranks.size() != known.size()) {
    fail(ErrorKind::InvalidArgument, "all_reduce: device_ids names {} of the group's {} ranks",
         ranks.size(), known.size());
  }
  return ranks;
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
    ir::check(op);
    check_all_reduce(std::span(&x, 1), std::span(&out, 1), options);
    if (x.spec() != op.tensor.spec()) {
      fail(ErrorKind::InvalidArgument, "all_reduce: the op takes {} {}, but the input is {} {}",
           to_string(op.tensor.spec().dtype), to_string(op.tensor.shape), to_string(x.dtype),
           to_string(x.shape));
    }
    return ranks_of(op, device_ids());
  });
  run_all_reduce(meeting, std::span(&x, 1), std::span(&out, 1), ranks, options);
}

void Group::reduce_scatter(const TensorView& x, const TensorView& out,
                           const CollectiveOptions& options) {
  Meeting meeting(*impl_, Collective::ReduceScatter, options.stream);
  const collective::Arithmetic arithmetic = meeting.prepare([&](Announcement& announcement) {
    announce_options(announcement, options);
    announcement.add(x);
    check_result("reduce_scatter", x, out);
    check_part("reduce_scatter", out, x, size());
    return collective::arithmetic_for("reduce_scatter", x.dtype, options);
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
