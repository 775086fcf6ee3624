// The C interface over MPI. It is part of the MPI component.
#include "c/mpi/global.hpp"

#include <limits>
#include <memory>

#include "c/accumulator.hpp"
#include "c/fields.hpp"
#include "c/status.hpp"
#include "core/fail.hpp"
#include "treefold/mpi.hpp"
#include "treefold/treefold_mpi.h"

namespace treefold::c {
namespace {

/// Making a group is slow, so each communicator keeps its own as an attribute.
Group& group_of(MPI_Comm communicator) {
  require_mpi();
  if (communicator == MPI_COMM_NULL) {
    fail(ErrorKind::InvalidArgument, "the communicator is MPI_COMM_NULL");
  }
  static const int key = [] {
    const auto destroy = [](MPI_Comm, int, void* group, void*) {
      delete static_cast<Group*>(group);
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, destroy, &made, nullptr);
    return made;
  }();

  Group* group = nullptr;
  int found = 0;
  MPI_Comm_get_attr(communicator, key, static_cast<void*>(&group), &found);
  if (found != 0) return *group;
  // A model's ranks may wait for any length of time, as while one of them writes a restart file.
  const std::chrono::duration<double> forever(std::numeric_limits<double>::infinity());
  group = new Group(group_from_mpi(communicator, {.timeout = forever}));
  MPI_Comm_set_attr(communicator, key, group);
  return *group;
}

void require_items(const void* items, int count, std::string_view name) {
  if (count < 0) fail(ErrorKind::InvalidArgument, "`count` is {}, which is negative", count);
  if (count > 0) require(items, name);
}

}  // namespace

void require_mpi() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started != 0 && ended == 0) return;
  fail(ErrorKind::Unavailable, "sum over ranks after MPI_Init and before MPI_Finalize");
}

std::vector<ExactSum> sum_over_ranks(MPI_Comm communicator,
                                     const std::function<std::vector<ExactSum>()>& own) {
  Group& group = group_of(communicator);
  std::vector<ExactSum> sums;
  try {
    sums = own();
  } catch (...) {
    group.refuse();
    throw;
  }
  group.all_reduce(sums);
  return sums;
}

}  // namespace treefold::c

treefold_status treefold_global_sum(MPI_Comm communicator, int count, const treefold_field* fields,
                                    double* sums) {
  namespace c = treefold::c;
  return c::guarded([&] {
    const std::vector<treefold::ExactSum> totals = c::sum_over_ranks(communicator, [&] {
      c::require_items(fields, count, "fields");
      c::require_items(sums, count, "sums");
      std::vector<treefold::ExactSum> own(count);
      for (int i = 0; i < count; ++i) {
        try {
          const c::Field field = c::field_of(fields[i]);
          own[i].add(field.x, field.options());
        } catch (const treefold::Error& error) {
          treefold::fail(error.kind(), "fields[{}]: {}", i, error.what());
        }
      }
      return own;
    });
    for (int i = 0; i < count; ++i) sums[i] = totals[i].sum();
  });
}

treefold_status treefold_global_merge(MPI_Comm communicator, int count,
                                      treefold_accumulator* accumulators) {
  namespace c = treefold::c;
  return c::guarded([&] {
    std::vector<treefold::ExactSum> totals = c::sum_over_ranks(communicator, [&] {
      c::require_items(accumulators, count, "accumulators");
      std::vector<treefold::ExactSum> own;
      for (int i = 0; i < count; ++i) own.push_back(c::load(accumulators[i]));
      return own;
    });
    for (int i = 0; i < count; ++i) c::store(totals[i], accumulators[i]);
  });
}
