// `reduce_many`. The dense tensors of each type go into a table, and become the segments of one
// task. Every other tensor is a step of its own: the plain op, which writes one element of each
// result. A plan depends only on how many tensors and elements a table has, so finding it is quick.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/fail.hpp"
#include "ops/checks.hpp"
#include "ops/segments.hpp"
#include "runtime/plan.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/segments.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

using graph::TensorTable;
using List = std::span<const TensorView>;

/// The lists that were given, in the order of a graph's inputs.
std::vector<List> given_lists(const TensorLists& tensors) {
  std::vector lists{tensors.x};
  for (const List list : {tensors.where, tensors.other}) {
    if (!list.empty()) lists.push_back(list);
  }
  return lists;
}

void check_lists(const TensorLists& tensors, const ReduceOptions& options) {
  if (options.axes.list()) {
    fail(ErrorKind::InvalidArgument, "`axis` does not apply: every axis of each tensor is reduced");
  }
  for_each_tensor_option(options, [](const OptionInfo& option, const TensorView& /*view*/) {
    fail(ErrorKind::InvalidArgument, "`{}` cannot be one tensor for all", option.name);
  });
  for (const auto& [name, list] : {std::pair("where", tensors.where), {"other", tensors.other}}) {
    if (list.empty() || list.size() == tensors.x.size()) continue;
    fail(ErrorKind::InvalidArgument, "there are {} tensors, but `{}` has {}", tensors.x.size(),
         name, list.size());
  }
}

/// Names the tensor in any error that `work` throws.
auto for_tensor(std::int64_t place, const auto& work) try {
  return work();
} catch (const Error& error) {
  fail(error.kind(), "tensor {}: {}", place, error.what());
}

/// The dense tensors of one type.
struct DenseTensors {
  DType type;
  std::vector<std::int64_t> places{};  ///< In the caller's list.
  std::vector<std::int64_t> offsets{0};
  std::int64_t longest = 0;
  std::int64_t first_empty = -1;  ///< A place.

  std::vector<std::int64_t> table(std::span<const List> lists) const {
    std::vector<std::int64_t> words((TensorTable::addresses + lists.size()) * offsets.size());
    const auto line = [&](std::size_t number) { return &words[number * offsets.size()]; };
    std::ranges::copy(offsets, line(TensorTable::offsets));
    std::ranges::copy(places, line(TensorTable::places));
    for (std::size_t i = 0; i < lists.size(); ++i) {
      std::ranges::transform(places, line(TensorTable::addresses + i), [&](std::int64_t place) {
        return std::bit_cast<std::int64_t>(lists[i][place].data);
      });
    }
    return words;
  }
};

/// A call whose tensors are all on `device`.
class ManyCall {
 public:
  ManyCall(Reduction op, const TensorLists& tensors, const ReduceOptions& options, Device device)
      : op_(op),
        tensors_(tensors),
        lists_(given_lists(tensors)),
        options_(options),
        device_(device) {
    for (std::int64_t place = 0; place < std::ssize(tensors.x); ++place) {
      fits_table(place) ? add_to_table(place) : others_.push_back(place);
    }
    if (tensors.x.empty()) dense_.push_back({DType::Float32});
  }

  std::vector<Tensor> run(const runtime::Destination& destination) const {
    const auto steps = runtime::PlanCache::of_this_thread().get(
        [&](runtime::PlanKey& key) { write_key(key); }, [&] { return make_steps(); });
    if (destination.needs_copies) ops::check_out(steps->results(), destination.out);
    std::vector<std::vector<std::int64_t>> tables;
    std::vector<const void*> inputs;
    for (const DenseTensors& dense : dense_) {
      inputs.push_back(tables.emplace_back(dense.table(lists_)).data());
    }
    for (const std::int64_t place : others_) {
      for (const List list : lists_) inputs.push_back(list[place].data);
    }
    return allocate_and_run(*steps, inputs, destination, options_.stream);
  }

 private:
  /// An OpenCL kernel can reach only the buffers that are its arguments, and so takes no table.
  bool fits_table(std::int64_t place) const {
    const TensorView& x = tensors_.x[place];
    const auto is_dense = [&](List list, DType type) {
      if (list.empty()) return true;
      const TensorView& view = list[place];
      return view.dtype == type && view.shape == x.shape && view.is_contiguous() &&
             !view.byte_swapped && alignment_of(view.data) >= size_of(type) &&
             (view.data != nullptr || view.size() == 0);
    };
    return device_.kind != DeviceKind::OpenCl && is_dense(tensors_.x, x.dtype) &&
           is_dense(tensors_.where, DType::Bool) && is_dense(tensors_.other, x.dtype);
  }

  void add_to_table(std::int64_t place) {
    const TensorView& x = tensors_.x[place];
    auto found = std::ranges::find(dense_, x.dtype, &DenseTensors::type);
    if (found == dense_.end()) found = dense_.insert(found, {x.dtype});
    const std::int64_t length = x.size();
    found->places.push_back(place);
    found->offsets.push_back(found->offsets.back() + length);
    found->longest = std::max(found->longest, length);
    if (length == 0 && found->first_empty < 0) found->first_empty = place;
  }

  void write_key(runtime::PlanKey& key) const {
    key.add(runtime::PlanOf::Many);
    key.add(tensors_.where.empty());
    key.add(tensors_.other.empty());
    key.add(dense_.size());
    for (const DenseTensors& dense : dense_) {
      key.add(dense.type);
      key.add(dense.places.size());
      key.add(dense.offsets.back());
      key.add(dense.longest);
      key.add(dense.first_empty < 0);
    }
    key.add(others_.size());
    for (const std::int64_t place : others_) {
      key.add(place);
      for (const List list : lists_) key.add(list[place]);
    }
    runtime::add_call(key, op_, {.device = device_}, options_);
  }

  /// The call of a table, as if its tensors lay end to end.
  ops::Call check_dense(const DenseTensors& dense) const {
    const Dims shape{dense.offsets.back()};
    const TensorView x = TensorView::contiguous(nullptr, dense.type, shape);
    ReduceOptions options = options_;
    if (!tensors_.where.empty())
      options.where = TensorView::contiguous(nullptr, DType::Bool, shape);
    if (!tensors_.other.empty() || (tensors_.x.empty() && op_ == Reduction::Dot)) options.other = x;
    return ops::check_one_pass(op_, x, options, dense.longest);
  }

  ReduceOptions options_of(std::int64_t place) const {
    ReduceOptions options = options_;
    if (!tensors_.where.empty()) options.where = tensors_.where[place];
    if (!tensors_.other.empty()) options.other = tensors_.other[place];
    const int rank = std::max(tensors_.x[place].rank(), options.other ? options.other->rank() : 0);
    Dims axes = Dims::filled(rank, 0);
    std::iota(axes.begin(), axes.end(), 0);
    options.axes = axes;
    options.out.clear();
    return options;
  }

  ops::Call check_other(std::int64_t place) const {
    const ReduceOptions options = options_of(place);
    ops::check_one_pass(op_, tensors_.x[place], options);
    return ops::check_call(op_, tensors_.x[place], options);
  }

  /// One element for each tensor, of the type on which all the calls must agree.
  std::vector<TensorSpec> results_of(std::span<const ops::Call> calls) const {
    std::vector<TensorSpec> results = calls[0].results;
    for (const ops::Call& call : calls) {
      if (call.results == results) continue;
      fail(ErrorKind::InvalidType, "{} and {} give results of different types; set `dtype`",
           to_string(calls[0].inputs[0].dtype), to_string(call.inputs[0].dtype));
    }
    for (TensorSpec& result : results) result.shape = {std::ssize(tensors_.x)};
    if (!options_.out.empty()) ops::check_out(results, options_.out);
    return results;
  }

  /// Its inputs are the tables, and then the views of each other tensor.
  std::shared_ptr<const runtime::Steps> make_steps() const {
    std::vector<ops::Call> calls;
    std::vector<TensorView> inputs;
    for (const DenseTensors& dense : dense_) {
      calls.push_back(check_dense(dense));
      const Dims shape{TensorTable::addresses + std::ssize(lists_), std::ssize(dense.offsets)};
      inputs.push_back(TensorView::contiguous(nullptr, DType::Int64, shape));
    }
    for (const std::int64_t place : others_) {
      calls.push_back(for_tensor(place, [&] { return check_other(place); }));
      for (const List list : lists_) inputs.push_back(list[place]);
    }
    const std::vector<TensorSpec> results = results_of(calls);
    std::vector<TensorView> out = options_.out;
    for (const auto& [type, shape] : std::span(results).subspan(out.size())) {
      out.push_back(TensorView::contiguous(nullptr, type, shape));
    }

    auto steps =
        std::make_shared<runtime::Steps>(device_, inputs, results, runtime::Steps::Alignment::Any);
    const auto add = [&](runtime::PreparedTask task, std::vector<runtime::Address> operands,
                         std::int64_t place) {
      for (int i = 0; i < std::ssize(out); ++i) {
        operands.push_back({static_cast<int>(inputs.size()) + i, place * out[i].byte_strides[0]});
      }
      steps->add(std::move(task), std::move(operands));
    };
    int input = 0;
    for (std::size_t i = 0; i < dense_.size(); ++i) {
      calls[i].results = results;
      calls[i].inputs.push_back(inputs[i]);
      // The task's own inputs are unused, and so are given the table too.
      const std::vector<runtime::Address> operands(calls[i].inputs.size(), {input++});
      add(prepare_dense(dense_[i], calls[i], out), operands, 0);
    }
    for (std::size_t i = 0; i < others_.size(); ++i) {
      std::vector<runtime::Address> operands;
      while (operands.size() < lists_.size()) operands.push_back({input++});
      add(prepare_other(others_[i], calls[dense_.size() + i], out), operands, others_[i]);
    }
    return steps;
  }

  runtime::PreparedTask prepare_dense(const DenseTensors& dense, const ops::Call& call,
                                      std::span<const TensorView> out) const {
    graph::SegmentTask task =
        ops::make_segment_task(call, graph::Grouping::Table, std::ssize(dense.places), out);
    task.empty_results.resize(out.size());
    if (dense.first_empty >= 0) {
      task.empty_results = for_tensor(dense.first_empty, [&] {
        return runtime::results_of_nothing(op_, dense.type, options_of(dense.first_empty), 0);
      });
    }
    return runtime::prepare_segment_task(std::move(task), runtime::execution_of(options_, device_));
  }

  runtime::PreparedTask prepare_other(std::int64_t place, const ops::Call& call,
                                      std::span<const TensorView> out) const {
    ReduceOptions options = options_of(place);
    for (const TensorView& view : out) options.out.push_back(view.slice(0, place, 1).reshape({}));
    runtime::ExecutionOptions execution = runtime::execution_of(options, device_);
    execution.op = to_string(op_);
    return {ops::make_task(call, options), execution};
  }

  Reduction op_;
  TensorLists tensors_;
  std::vector<List> lists_;
  const ReduceOptions& options_;
  Device device_;
  std::vector<DenseTensors> dense_;
  std::vector<std::int64_t> others_;  ///< The places of the tensors that fit no table.
};

/// Whether a tensor is not on `device`, or an `out` may overlap another tensor.
bool lists_need_copies(const TensorLists& tensors, const ReduceOptions& options, Device device) {
  std::vector<List> lists = given_lists(tensors);
  lists.emplace_back(options.out);
  bool copies = false;
  for (const List list : lists) {
    for (const TensorView& view : list) {
      if (view.device != device && !options.device) {
        fail(ErrorKind::InvalidArgument, "tensors are on both {} and {}; move them to one device",
             to_string(device), to_string(view.device));
      }
      copies |= view.device != device;
      for (const TensorView& out : options.out) copies |= &out != &view && may_overlap(view, out);
    }
  }
  return copies;
}

}  // namespace

std::vector<Tensor> reduce_many(Reduction op, const TensorLists& tensors,
                                const ReduceOptions& options, const Allocator& allocator) try {
  check_lists(tensors, options);
  const List first = tensors.x.empty() ? List(options.out) : tensors.x;
  const Device home = first.empty() ? Device{} : first[0].device;
  const Device device = options.device.value_or(home);
  if (!lists_need_copies(tensors, options, device)) {
    return ManyCall(op, tensors, options, device).run({home, allocator, options.out});
  }

  std::vector<Tensor> moved;
  const auto bring = [&](List list) {
    std::vector<TensorView> views;
    for (const TensorView& view : list) {
      views.push_back(moved.emplace_back(runtime::bring_to(view, device, options.stream)));
    }
    return views;
  };
  const std::array views{bring(tensors.x), bring(tensors.where), bring(tensors.other)};
  ReduceOptions there = options;
  there.out.clear();
  return ManyCall(op, {views[0], views[1], views[2]}, there, device)
      .run({home, allocator, options.out, !options.out.empty()});
} catch (const Error& error) {
  fail(error.kind(), "reduce_many of {}: {}", to_string(op), error.what());
}

}  // namespace treefold
