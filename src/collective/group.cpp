// The calls of a group: each checks its arguments, then hands them to an algorithm.
#include <algorithm>

#include "collective/algorithms.hpp"
#include "collective/checks.hpp"
#include "collective/exact_sums.hpp"

namespace treefold {
namespace {

using namespace collective;  // NOLINT(google-build-using-namespace)

void describe_options(CallHeader& header, const CollectiveOptions& options) {
  header.op = options.op;
  header.order = options.order;
  header.accumulator = options.accumulator;
  header.algorithm = options.algorithm;
  header.numerics = options.numerics;
}

// Returns `x`, or a copy of it if writing `out` could overwrite elements that are not yet read. A
// result that is exactly in the place of its input is safe: each block is read before it is
// written.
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

// Consecutive tensors of one type are joined into one message, which saves steps.
void all_reduce_runs(Exchange& exchange, std::span<const TensorView> xs,
                     std::span<const TensorView> outs, std::span<const int> ranks,
                     const CollectiveOptions& options) {
  const Device device = exchange.info().device;
  while (!xs.empty()) {
    const DType type = xs.front().dtype;
    const std::size_t count =
        std::ranges::find_if(xs, [&](const TensorView& x) { return x.dtype != type; }) - xs.begin();
    all_reduce(exchange, Message(xs.first(count), device, options.stream),
               Message(outs.first(count), device, options.stream),
               {arithmetic_for("all_reduce", type, options), ranks}, options.algorithm);
    xs = xs.subspan(count);
    outs = outs.subspan(count);
  }
}

void run_all_reduce(Exchange& exchange, std::span<const TensorView> xs,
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
  all_reduce_runs(exchange, xs, outs, ranks, options);
  exchange.finish();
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
std::uint64_t Group::calls() const { return impl_->calls.load(std::memory_order_relaxed); }
void Group::abort() noexcept { impl_->abort(); }

void Group::refuse(Stream stream) {
  try {
    Exchange::run(*impl_, Collective::Unknown, stream,
                  [](Exchange& exchange) { exchange.refuse(); });
  } catch (const Error&) {
    // Ignore it: the group has failed, which its next call will say, and the caller has an error of
    // its own to report.
  }
}

void Group::all_reduce(const TensorView& x, const TensorView& out,
                       const CollectiveOptions& options) {
  all_reduce(std::span(&x, 1), std::span(&out, 1), options);
}

void Group::all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                       const CollectiveOptions& options) {
  Exchange::run(*impl_, Collective::AllReduce, options.stream, [&](Exchange& exchange) {
    CallHeader& header = exchange.header();
    describe_options(header, options);
    for (const TensorView& x : xs) header.add(x);
    for (const int rank : impl_->ranks) header.add_rank(rank);
    check_all_reduce(xs, outs, options);
    run_all_reduce(exchange, xs, outs, impl_->ranks, options);
  });
}

void Group::all_reduce(const ir::AllReduceOpIr& op, const TensorView& x, const TensorView& out,
                       CollectiveOptions options) {
  Exchange::run(*impl_, Collective::AllReduce, options.stream, [&](Exchange& exchange) {
    CallHeader& header = exchange.header();
    options.op = ir::to_reduction(op.op);
    describe_options(header, options);
    header.add(x);
    for (const ir::DeviceIdIr& id : op.device_ids) header.add_rank(id.index_id);
    check_all_reduce({&x, 1}, {&out, 1}, options);
    run_all_reduce(exchange, {&x, 1}, {&out, 1}, check_op(op, x, device_ids()), options);
  });
}

void Group::all_reduce(std::span<ExactSum> sums, Stream stream) {
  Exchange::run(*impl_, Collective::AllReduceExactSums, stream,
                [&](Exchange& exchange) { all_reduce_exact_sums(exchange, sums); });
}

void Group::reduce_scatter(const TensorView& x, const TensorView& out,
                           const CollectiveOptions& options) {
  Exchange::run(*impl_, Collective::ReduceScatter, options.stream, [&](Exchange& exchange) {
    describe_options(exchange.header(), options);
    exchange.header().add(x);
    check_result("reduce_scatter", x, out);
    check_part("reduce_scatter", out, x, size());
    const Arithmetic arithmetic = arithmetic_for("reduce_scatter", x.dtype, options);
    std::vector<Tensor> copies;
    const TensorView input = readable(x, out, is_own_part(out, x, rank()), copies, options.stream);
    collective::reduce_scatter(exchange, Message({&input, 1}, device(), options.stream),
                               Message({&out, 1}, device(), options.stream),
                               {arithmetic, impl_->ranks});
    exchange.finish();
  });
}

void Group::all_gather(const TensorView& x, const TensorView& out, Stream stream) {
  Exchange::run(*impl_, Collective::AllGather, stream, [&](Exchange& exchange) {
    exchange.header().add(x);
    check_result("all_gather", x, out);
    check_part("all_gather", x, out, size());
    std::vector<Tensor> copies;
    const TensorView input = readable(x, out, is_own_part(x, out, rank()), copies, stream);
    collective::all_gather(exchange, input, out);
    exchange.finish();
  });
}

std::vector<Tensor> Group::sharded_gradients(Reduction op, const TensorView& shard,
                                             const ReduceOptions& options,
                                             const Backward& backward) {
  const auto body = [&](Exchange& exchange) {
    return collective::sharded_gradients(exchange, op, shard, options, backward);
  };
  return Exchange::run(*impl_, Collective::ShardedGradients, options.stream, body);
}

std::vector<Tensor> Group::reduce_sharded(Reduction op, const TensorView& shard,
                                          const ReduceOptions& options) {
  return Exchange::run(*impl_, Collective::ReduceSharded, options.stream, [&](Exchange& exchange) {
    return collective::reduce_sharded(exchange, op, shard, options);
  });
}

}  // namespace treefold
