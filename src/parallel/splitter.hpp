#pragma once

#include "ir/listing.hpp"
#include "treefold/group.hpp"

namespace treefold::parallel {

/// See `split_program`.
ir::Listing split(const ir::Listing& listing, int chips, FoldOrder order);

}  // namespace treefold::parallel
