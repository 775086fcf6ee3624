// `ExactSum`: the host's accumulator, fed with the states of calls on any device.
#include "runtime/partial/exact_sum.hpp"

#include <array>

#include "core/fail.hpp"
#include "runtime/partial/exact_states.hpp"
#include "runtime/transfer.hpp"

namespace treefold {
namespace {

using AnyState = std::array<std::byte, numerics::widest_exact_format.state_bytes()>;

void check_room(std::int64_t count, std::int64_t more) {
  runtime::total_terms("ExactSum", count, more);
}

}  // namespace

ExactSum::ExactSum() : impl_(std::make_unique<Impl>()) {}
ExactSum::ExactSum(const ExactSum& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}
ExactSum::~ExactSum() = default;

ExactSum& ExactSum::operator=(const ExactSum& other) {
  if (this != &other) *impl_ = *other.impl_;
  return *this;
}

void ExactSum::add(double term) {
  check_room(count(), 1);
  impl_->add(term);
  impl_->count_terms(1);
}

void ExactSum::add_product(double a, double b) {
  check_room(count(), 1);
  impl_->add_product(a, b);
  impl_->count_terms(1);
}

void ExactSum::add(const TensorView& x, const ReduceOptions& options) {
  if (options.axes.list() || options.dtype) {
    fail(ErrorKind::InvalidArgument,
         "ExactSum: `{}` does not apply; it adds every element, and is rounded when it is read",
         options.dtype ? "dtype" : "axis");
  }
  ReduceOptions whole = options;
  whole.exact = true;
  if (options.other)
    whole.axes = runtime::axes_of(every_axis(std::max(x.rank(), options.other->rank())));
  const auto shard =
      runtime::remembered_shard(options.other ? Reduction::Dot : Reduction::Sum, x, whole);
  check_room(count(), shard->length);

  const runtime::BoundShard terms(*shard, x, whole);
  const std::shared_ptr<void> state = runtime::exact_states_of(terms);
  const numerics::ExactFormat format = shard->exact->format();
  AnyState on_host;
  runtime::copy_bytes(on_host.data(), {}, state.get(), terms.execution.device, format.state_bytes(),
                      options.stream);
  impl_->add_state(on_host.data(), format);
}

void ExactSum::merge(const ExactSum& other) {
  check_room(count(), other.count());
  AnyState state;
  Impl(*other.impl_).take_state(state.data(), numerics::widest_exact_format);
  impl_->add_state(state.data(), numerics::widest_exact_format);
}

std::int64_t ExactSum::count() const { return impl_->count(); }

void ExactSum::round_to(void* result, DType type, bool divides) const {
  Impl(*impl_).take_result(static_cast<std::byte*>(result), numerics::exact_target(type, divides));
}

}  // namespace treefold
