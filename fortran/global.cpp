// What the module `treefold_mpi` calls.
#include "c/mpi/global.hpp"

#include <algorithm>

#include "c/status.hpp"
#include "core/fail.hpp"
#include "descriptors.hpp"
#include "treefold/treefold_mpi.h"

namespace treefold::fortran {
namespace {

MPI_Comm communicator_of(MPI_Fint handle) {
  c::require_mpi();
  return MPI_Comm_f2c(handle);
}

/// The part of `view` at an index of its first axes, which have the lengths `counts`.
TensorView part_at(TensorView view, const Dims& counts, std::int64_t index) {
  for (int axis = counts.size() - 1; axis >= 0; --axis) {
    view = view.slice(axis, index % counts[axis], 1);
    index /= counts[axis];
  }
  return view;
}

std::vector<ExactSum> sum_each(const c::Field& fields, const TensorView& sums) {
  if (!is_float(sums.dtype)) fail(ErrorKind::InvalidType, "`sums` must be real");
  if (sums.rank() > fields.x.rank() ||
      !std::equal(sums.shape.begin(), sums.shape.end(), fields.x.shape.begin())) {
    fail(ErrorKind::InvalidArgument,
         "`sums` has shape {}, which is not that of the last dimensions of the fields, {}",
         shape_text(sums.shape), shape_text(fields.x.shape));
  }
  std::vector<ExactSum> each(sums.size());
  for (std::int64_t i = 0; i < sums.size(); ++i) {
    ReduceOptions options = fields.options();
    for_each_tensor_option(options, [&](const OptionInfo& /*option*/, TensorView& view) {
      view = part_at(view, sums.shape, i);
    });
    each[i].add(part_at(fields.x, sums.shape, i), options);
  }
  return each;
}

void store(std::span<const ExactSum> totals, const TensorView& sums) {
  for (std::int64_t i = 0; i < sums.size(); ++i) {
    void* const place = part_at(sums, sums.shape, i).data;
    if (sums.dtype == DType::Float64) {
      *static_cast<double*>(place) = totals[i].sum<double>();
    } else {
      *static_cast<float*>(place) = totals[i].sum<float>();
    }
  }
}

}  // namespace

extern "C" treefold_status treefold_fortran_global_sum(const CFI_cdesc_t* fields,
                                                       const CFI_cdesc_t* sums, MPI_Fint handle,
                                                       const CFI_cdesc_t* mask,
                                                       const CFI_cdesc_t* weights, bool skip_nan) {
  return c::guarded([&] {
    const std::vector<ExactSum> totals = c::sum_over_ranks(communicator_of(handle), [&] {
      return sum_each(field_of(*fields, mask, weights, skip_nan), view_of(*sums, "sums"));
    });
    store(totals, view_of(*sums, "sums"));
  });
}

extern "C" treefold_status treefold_fortran_global_merge(treefold_accumulator* accumulators,
                                                         int count, MPI_Fint handle) {
  const treefold_status status = c::guarded(c::require_mpi);
  if (status != TREEFOLD_OK) return status;
  return treefold_global_merge(MPI_Comm_f2c(handle), count, accumulators);
}

}  // namespace treefold::fortran
