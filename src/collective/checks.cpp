#include "collective/checks.hpp"

#include <algorithm>

#include "collective/rank_reducer.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "records/op_checks.hpp"

namespace treefold::collective {
namespace {

// A result that overlaps another tensor of the call would be reduced twice, or overwritten. Results
// are sorted by address to find such a pair quickly. Views with gaps are not checked, since their
// address ranges may interleave though they share no element.
void check_tensors_are_apart(std::span<const TensorView> xs, std::span<const TensorView> outs) {
  struct Result {
    const void* end;
    std::size_t index;
  };
  std::vector<Result> results;
  for (std::size_t index = 0; const TensorView& out : outs) {
    if (has_no_gaps(out)) results.push_back({advance(out.data, byte_range(out).end), index});
    ++index;
  }
  std::ranges::sort(results, {}, &Result::end);
  const auto check = [&](const TensorView& view, std::size_t index) {
    if (!has_no_gaps(view)) return;
    const void* const begin = advance(view.data, byte_range(view).begin);
    for (auto result = std::ranges::upper_bound(results, begin, {}, &Result::end);
         result != results.end() && may_overlap(view, outs[result->index]); ++result) {
      if (result->index == index) continue;
      fail(ErrorKind::InvalidArgument, "all_reduce: result {} overlaps tensor {}", result->index,
           index);
    }
  };
  for (std::size_t index = 0; index < xs.size(); ++index) {
    check(xs[index], index);
    check(outs[index], index);
  }
}

}  // namespace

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
  const bool divides = whole.rank() == 0 || whole.shape[0] % ranks == 0;
  fail(ErrorKind::InvalidArgument, "{}: shape {} is not {} parts of shape {}{}", caller,
       to_string(whole.shape), ranks, to_string(part.shape),
       divides ? "" : "; its first axis is no multiple of the number of ranks");
}

void check_all_reduce(std::span<const TensorView> xs, std::span<const TensorView> outs,
                      const CollectiveOptions& options) {
  if (xs.size() != outs.size()) {
    fail(ErrorKind::InvalidArgument, "all_reduce: there are {} inputs but {} results", xs.size(),
         outs.size());
  }
  for (std::size_t index = 0; index < xs.size(); ++index) {
    arithmetic_for("all_reduce", xs[index].dtype, options);
    check_result("all_reduce", xs[index], outs[index]);
    if (outs[index].shape != xs[index].shape) {
      fail(ErrorKind::InvalidArgument, "all_reduce: out has shape {}, but the input has {}",
           to_string(outs[index].shape), to_string(xs[index].shape));
    }
  }
  if (outs.size() > 1) check_tensors_are_apart(xs, outs);
}

std::vector<int> check_op(const ir::AllReduceOpIr& op, const TensorView& x,
                          std::span<const ir::DeviceIdIr> known) {
  ir::check(op);
  if (x.spec() != op.tensor.spec()) {
    fail(ErrorKind::InvalidArgument, "all_reduce: the op takes {} {}, but the input is {} {}",
         to_string(op.tensor.spec().dtype), to_string(op.tensor.shape), to_string(x.dtype),
         to_string(x.shape));
  }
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

}  // namespace treefold::collective
